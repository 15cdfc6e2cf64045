# Prints its own backtrace, and waits there for its input.
def report
  puts caller_locations(1).map { |frame| "#{frame.label}:#{frame.lineno}" }.join(" ").gsub(/block in /, "")
  $stdout.flush
  1
end

def inner
  $stdin.sysread(report)
end

def outer
  [0].each { inner }
end

outer
