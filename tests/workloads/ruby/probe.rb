# What the Ruby workloads share. Their first argument is ruby_probe.c as a library.
require "json"
require ARGV.shift

module Probe
  # Prints the frames as a line of JSON, and returns a number for them.
  def self.report(locations)
    number = Random.rand(1 << 60)
    frames = locations.map { |frame| [frame.label, frame.path, frame.lineno] }
    $stdout.syswrite("#{JSON.generate([Process.pid, number, frames])}\n")
    number
  end

  def self.wait_for_test
    Process.kill(:STOP, Process.pid)
  end
end

Probe.wait_for_test
