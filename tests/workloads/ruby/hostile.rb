# Probes while each word of the structures that name a frame has a bad value.
require_relative "probe"

class Victim
  def run(address, word) = [1].each { Probe.scribbled(address, word) }
  alias again run # so that its frames are read each time, and not remembered
end

# The wrapper of an iseq points to it, and that to its body.
iseq_of = lambda do |wrapper|
  words = Array.new(3) { |index| Probe.peek(Probe.address_of(wrapper) + 16 + 8 * index) }
  words.reverse.find { |word| word > 4096 }
end
code = RubyVM::InstructionSequence.of(Victim.instance_method(:run))
iseq = iseq_of.call(code)
iseq = Probe.peek(iseq) if Probe.peek(iseq) & 0x1f != 0x1a
areas = { iseq => 40, Probe.peek(iseq + 16) => 200 }
[Victim, Victim.name, code.label, code.path].each { |it| areas[Probe.address_of(it)] = 40 }

Probe.hit
chance = Random.new(1)
areas.each do |start, size|
  (start...start + size).step(8) do |address|
    [0, 2**64 - 1, 2**31, start, iseq, chance.rand(2**64)].each do |word|
      Victim.new.run(address, word)
    end
  end
end
Probe.hit
