-- Stays busy in one of these ways, after a stop.
local probe = require("probe")
local ffi = require("ffi")
local ways = {}

local function classify(n)
  if n % 3 == 0 then return n * 2 end
  if n % 5 == 0 then return math.sin(n) end
  return n
end

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function garbage(n)
  local list = {}
  for i = 1, n do list[i] = { tostring(i) .. "x", function() return i end } end
  table.sort(list, function(a, b) return a[1] < b[1] end)
  ffi.gc(ffi.new("int[1]"), function() classify(n) end)
end

local function fail(n)
  for i = 1, n do pcall(error, i) end
end

local function produce(n)
  local generate = coroutine.wrap(function()
    for i = 1, n do coroutine.yield(classify(i)) end
  end)
  for _ = 1, n do generate() end
end

local function mixed()
  local sum = 0
  for i = 1, 20000 do sum = sum + classify(i) end
  fibonacci(20)
  garbage(300)
  fail(5)
  produce(1000)
end

function ways.mixed() mixed() end

function ways.flushing()
  mixed()
  jit.flush()
end

-- Each chunk's name says what its function is called, and its traces take the place of others.
local number = 0
function ways.reloading()
  number = number + 1
  local name = ("f%03d"):format(number % 1000)
  loadstring(([[
    local function NAME() local sum = 0 for i = 1, 1e5 do sum = sum + i % 7 end end
    NAME()]]):gsub("NAME", name), "=" .. name)()
  jit.flush()
  collectgarbage()
end

probe.stop()
local way = ways[...]
while true do way() end
