-- Runs one round of every kind of call between two stops, after as many as its argument says.
-- Each line has the names of what it calls, in a comment if need be.
local probe = require("probe")
local ffi = require("ffi")
local rounds = tonumber((...))

ffi.cdef("int probe_relay(int (*callback)(int), int argument); int abs(int);")
local library = ffi.load(package.searchpath("probe", package.cpath))
local C, floor, sin = ffi.C, math.floor, math.sin
local resume, yield, call = coroutine.resume, coroutine.yield, probe.call

local function leaf(n)
  if n % 3 == 0 then return n + 1 end
  return n
end

local function varargs(...)
  local n = leaf(...)
  return n, ...
end

local function recursive(n)
  if n == 0 then return 0 end
  return 1 + recursive(n - 1)
end

local function tail(...)
  return leaf(...)
end

local function meta(_, n)
  return (leaf(n))
end

local object = setmetatable({}, { __index = meta, __add = meta, __call = meta })

local function from_c(n)
  return (leaf(n)), n
end

local callback = ffi.cast("int (*)(int)", from_c)

local function foreign(n)
  return 1 + library.probe_relay(callback, n) -- __index
end
jit.off(foreign)

local function body()
  while true do
    yield()
  end
end

local thread = coroutine.create(body)

local function builtins(n)
  local list = { floor(n / 2) }
  list[2] = sin(n) % 2 ^ n
  list[3] = C.abs(n) -- __index
  for _, value in pairs(list) do n = n + value end -- (for generator)
  next(list)
  return #list .. "x"
end

local function loop(n)
  for i = 1, 4 do
    n = leaf(n + i)
  end
  return n
end

local function closure()
  return function(n) return (leaf(n)), closure end
end

local function round(n)
  varargs(n, n)
  recursive(3)
  tail(n)
  local _ = object[n] -- __index
  _ = object + n -- __add
  object(n)
  pcall(from_c, n)
  call(from_c, n)
  foreign(n)
  resume(thread)
  builtins(n)
  loop(n)
  local made = closure()
  made(n)
end

for n = 1, rounds + 1 do
  if n == rounds + 1 then probe.stop() end
  round(n)
end
probe.stop()
