-- Runs the scenes that its arguments name. Each call of report() prints the VM's own frames.
local probe = require("probe")
local ffi = require("ffi")
local report = probe.report
local scenes = {}

ffi.cdef("int probe_relay(int (*callback)(int), int argument);")

local function leaf()
  report()
  return 1
end

function global_function()
  leaf()
end

function scenes.calls()
  local object = {}
  function object.field() global_function() end
  function object:method()
    object.field()
  end
  local function nested()
    object:method()
  end
  local alias = nested
  nested()
  alias();
  (function() leaf() end)()
  local list = { nested }
  list[1]()
  for _ in function() leaf() end do end
  table.foreach(list, function() leaf() end)
end

function scenes.varargs()
  local function spread(first, ...)
    leaf(...)
    return first
  end
  spread()
  spread(unpack({ 1, 2, 3 }))
end

function scenes.tail_calls()
  local function last() return 1 + leaf() end
  local function fixed() return last() end
  local function variable(...) return fixed(...) end
  variable(1, 2)
  local function to_c() return report() end
  to_c()
end

function scenes.protected()
  local function inner() leaf() end
  pcall(inner)
  pcall(pcall, inner)
  xpcall(function() error("x") end, function() leaf() end)
  pcall(probe.call, error, "x")
  leaf()
end

function scenes.metamethods()
  local meta = {}
  for name in ("index newindex add sub mul div mod pow unm concat eq lt le call"):gmatch("%a+") do
    meta["__" .. name] = function() return 1 + leaf() end
  end
  local a, b = setmetatable({}, meta), setmetatable({}, meta)
  a.x = a.y
  a[1] = a[b]
  local _ = { a + 1, 1 - a, a * b, a / 2, a % b, a ^ 2, -a, a .. "x" }
  _ = { a == b, a < b, a <= b, a > b, (a(1)) }
end

function scenes.callbacks()
  local function inner() leaf() end
  probe.call(function() probe.call(inner) end)
  probe.call(probe.call, inner)
  table.sort({ 2, 1 }, function(a, b) return leaf() and a < b end)
  string.gsub("a", ".", inner)
end

function scenes.ffi_callbacks()
  local library = ffi.load(package.searchpath("probe", package.cpath))
  local inner = ffi.cast("int (*)(int)", function() return 1 + leaf() end)
  local outer = ffi.cast("int (*)(int)", function(n) return 1 + library.probe_relay(inner, n) end)
  library.probe_relay(outer, 1)
end

function scenes.coroutines()
  local function body()
    leaf()
    coroutine.yield()
    probe.call(leaf)
    probe.yield()
    leaf()
  end
  local function drive(resume, subject)
    probe.set_waiting(true)
    for _ = 1, 3 do resume(subject) end
    probe.set_waiting(false)
  end
  drive(coroutine.resume, coroutine.create(body))
  drive(coroutine.wrap(body))
  drive(probe.resume, coroutine.create(body))
  local function nest(depth)
    if depth == 0 then return 1 + leaf() end
    probe.set_waiting(true)
    probe.call(coroutine.wrap(nest), depth - 1)
    probe.set_waiting(false)
  end
  nest(6)
end

function scenes.other_vm()
  probe.set_waiting(true)
  probe.other_vm("local function elsewhere() probe.report() end elsewhere()")
  probe.set_waiting(false)
end

function scenes.chunks()
  local source = "local leaf = ...\nlocal function loaded()\n leaf()\nend\nloaded()"
  for _, name in ipairs({ "=custom", "@/a/b.lua", source, ("long "):rep(20), "short" }) do
    loadstring(source, name)(leaf)
  end
  loadstring(("\n"):rep(300) .. source:gsub("leaf%(", ("\n"):rep(70000) .. "%0"), "=tall")(leaf)
  stripped_callee = leaf
  loadstring(string.dump(loadstring("local f = stripped_callee f()"), true), "=stripped")()
end

-- Chunks that differ only in a name or a line, and so come to lie at the same address.
function scenes.reuse()
  local padding = ""
  for n = 1, 100 do padding = padding .. ("local padding_number_%d "):format(n) end
  for n = 10, 29 do
    for _, form in ipairs({ "local f%d = ... f%d()", padding .. "local f%d = ... f%d()",
      "local t = { f%d = ... } t.f%d()", "local f%d = ...; (function() f%d() end)()" }) do
      loadstring(("\n"):rep(n % 3) .. form:format(n, n), "=same")(leaf)
      collectgarbage()
    end
  end
end

local function recurse(depth)
  if depth == 0 then return 1 + leaf() end
  return 1 + recurse(depth - 1)
end

function scenes.recursion() recurse(200) end
function scenes.too_deep() recurse(2000) end

-- A trace ends at a call of a C function, and another is stitched on after it.
function scenes.stitched()
  local function inlined(n)
    if n % 50 == 0 then leaf() end
    probe.call(type, n)
  end
  for n = 1, 1000 do inlined(n) end
end

function scenes.pause() probe.stop() end

probe.stop()
for _, name in ipairs({ ... }) do
  scenes[name]()
end
