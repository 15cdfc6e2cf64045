-- The handlers of nginx.conf.
local probe = require("probe")
local cache = require("resty.lrucache").new(50)
local site = {}

function site.report()
  probe.report()
end

function site.report_and_wait()
  site.report()
  ngx.sleep(0.001)
  pcall(site.report)
  ngx.say("done")
end

function site.admit()
  local user = ngx.req.get_uri_args().user
  ngx.shared.counts:incr(user, 1, 0)
  ngx.ctx.token = ngx.encode_base64(ngx.hmac_sha1("key", user))
end

local function render_row(user, number)
  local text = ("%s wrote to user%d@example.org about item %d. "):format(user, number, number * 7)
  local address = ngx.re.match(text:rep(3), [[(\w+)@(\w+)\.org(?!.*@)]], "jo")
  return { address[1], ngx.md5(text), (text:gsub("%d+", tonumber)) }
end

local function render(user)
  local rows = {}
  for number = 1, 100 do rows[number] = render_row(user, number) end
  table.sort(rows, function(a, b) return a[2] < b[2] end)
  for number, row in ipairs(rows) do rows[number] = table.concat(row, "\t") end
  return table.concat(rows, "\n")
end

function site.serve()
  local user = ngx.var.arg_user
  local page = cache:get(user) or render(user)
  cache:set(user, page)
  ngx.sleep(0)
  ngx.print(ngx.ctx.token, page)
end

return site
