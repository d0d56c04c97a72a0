-- The parts of the script are joined in the order that script.go gives, and share these locals.
--
-- KEYS[1] is a scratch key for the clock; the rest are buckets.
-- ARGV[1] is the caller's time, or empty for the server's. ARGV[2] lists the operations, and the rest are terms.
-- Instants are Unix microseconds, which a Lua number holds exactly.

local call, byte, char, sub, format = redis.call, string.byte, string.char, string.sub, string.format
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local MAX_USED, MAX_WINDOW = 2e12, 10 * 366 * 86400e6

-- The true time is from `now` to `now + blur`. Usage is stamped with the later and aged by the earlier.
local now, blur = nil, 0
-- A key outlives its usage by this many milliseconds.
local grace = 1000
if ARGV[1] ~= '' then
  -- The caller's clock says nothing about when the server expires keys.
  now, grace = tonumber(ARGV[1]), 600000
else
  local time = redis.pcall('TIME')
  if time[1] then
    now = time[1] * 1e6 + time[2]
  else
    call('SET', KEYS[1], '', 'PX', '1000')
    now, blur = (call('PEXPIRETIME', KEYS[1]) - call('PTTL', KEYS[1])) * 1000, 999
  end
end
local stamp = now + blur

-- Lua's own conversion keeps 14 digits.
local function digits(n)
  return format('%.0f', n)
end

local function lifeUntil(instant)
  return digits(ceil(min(instant - now, MAX_WINDOW) / 1000) + grace)
end

-- Stored numbers are big-endian: an amount takes six bytes, an instant seven.
local function amountAt(s, i)
  local a, b, c, d, e, f = byte(s, i, i + 5)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end

local function instantAt(s, i)
  local a, b, c, d, e, f, g = byte(s, i, i + 6)
  return (((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f) * 256 + g
end

local function packAmount(n)
  local f = n % 256
  n = (n - f) / 256
  local e = n % 256
  n = (n - e) / 256
  local d = n % 256
  n = (n - d) / 256
  local c = n % 256
  n = (n - c) / 256
  local b = n % 256
  return char((n - b) / 256, b, c, d, e, f)
end

local function packInstant(n)
  local low = n % 256
  return packAmount((n - low) / 256) .. char(low)
end

-- meters[algorithm]() builds the functions of one algorithm, so that a call pays only for those it uses.
-- They work on a state `s` with the field `used`, and take the term `t` that names the bucket:
--   load(key, t)              the state at `now`
--   add(s, t, cost, key)
--   refund(s, t, key)         may return a state to use from then on
--   returnOf(s, t, n, key)    the instant by which n of the usage has returned
--   save(s, t, key)           called once, at the end, if `s.changed` holds a term
local meters = {}
local SLIDING, FIXED, ALIGNED, WEEK, MONTH, YEAR, TOKEN_BUCKET, IN_FLIGHT = 0, 1, 2, 3, 4, 5, 6, 7
local TAKE, SHADOW, TALLY, RECORD, PEEK, REFUND, CLEAR = 0, 1, 2, 3, 4, 5, 6
