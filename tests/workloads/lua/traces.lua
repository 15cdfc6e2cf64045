-- Calls the probed function from a root trace and its side traces, in calls that they inline.
-- It gives that function the line of the call in drive(). Nothing may ask the VM for frames here.
local probe = require("probe")
local ffi = require("ffi")
ffi.cdef("void lua_probe(long); void probe_generated(void);")
local library = ffi.load(package.searchpath("probe", package.cpath))
local hit, cells, closures = library.lua_probe, { 0 }, {}

-- Each test has a snapshot.
local function inner(line)
  if cells[1] < -line then error() end
  hit(line)
  cells[1] = cells[1] + 1
  if cells[1] < 0 then error() end
end

local function make()
  return function(line)
    inner(line)
    return cells
  end
end

local function bare(line)
  hit(line)
end

local function drive(from, to)
  for n = from, to do
    local closure = closures[n % 8] -- so many that a trace has none of them as a constant
    if n % 3 == 0 then
      inner(32)
    elseif n % 3 == 1 then
      closure(34)
    else
      bare(36)
    end
  end
end

for n = 0, 7 do closures[n] = make() end
drive(1, 3000)
probe.stop()
drive(1, 60)
library.probe_generated()
