-- Prints its own backtrace, and waits there for its input.
function report()
  for level = 2, 4 do
    local frame = debug.getinfo(level, "l")
    io.write(":", frame.currentline, " ")
  end
  io.write("\n")
  io.flush()
  return 1
end

function inner()
  io.read(report())
end

function outer()
  inner()
end

outer()
