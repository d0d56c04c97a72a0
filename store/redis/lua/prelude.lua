-- The parts of the script are joined in the order that script.go gives, and share these locals.
--
-- KEYS[1] is a scratch key, and the rest are buckets.
-- ARGV[1] is the caller's time, or empty for the server's.
-- ARGV[2] is 'full' when the server is known to be out of memory.
-- ARGV[3] lists the operations, and the rest are terms.
-- Instants are Unix microseconds, which a Lua number holds exactly.
local SCRATCH_KEY, CALLER_TIME, SERVER_IS_FULL, OPERATIONS = KEYS[1], ARGV[1], ARGV[2] == 'full', ARGV[3]
local FIRST_BUCKET_KEY, FIRST_TERM = 2, 4

local call, try = redis.call, redis.pcall
local byte, char, sub, format = string.byte, string.char, string.sub, string.format
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local MILLISECOND, SECOND, DAY = 1e3, 1e6, 86400e6
local MAX_USED, MAX_WINDOW = 2e12, 10 * 366 * DAY
-- These follow store.Algorithm and store.Mode.
local SLIDING, FIXED, ALIGNED, WEEK, MONTH, YEAR, TOKEN_BUCKET, IN_FLIGHT = 0, 1, 2, 3, 4, 5, 6, 7
local TAKE, SHADOW, TALLY, RECORD, PEEK, REFUND, CLEAR = 0, 1, 2, 3, 4, 5, 6

-- A full server lets a script write once it has deleted something. Such a call only looks and gives back,
-- so it takes no more memory.
if SERVER_IS_FULL then
  call('DEL', SCRATCH_KEY)
end

-- The true time is from `now` to `now + blur`. Usage is stamped with the later and aged by the earlier.
local now, blur = nil, 0
-- A key outlives its usage by this long.
local grace = SECOND
if CALLER_TIME ~= '' then
  -- The caller's clock says nothing about when the server expires keys.
  now, grace = tonumber(CALLER_TIME), 600 * SECOND
else
  local time = try('TIME')
  if time[1] then
    now = time[1] * SECOND + time[2]
  else
    call('SET', SCRATCH_KEY, '', 'PX', '1000')
    now = (call('PEXPIRETIME', SCRATCH_KEY) - call('PTTL', SCRATCH_KEY)) * MILLISECOND
    blur = MILLISECOND - 1
  end
end
local stamp = now + blur

-- Lua's own conversion keeps 14 digits.
local function digits(n)
  return format('%.0f', n)
end

local function lifeUntil(instant)
  return digits(ceil((min(instant - now, MAX_WINDOW) + grace) / MILLISECOND))
end

-- Stored numbers are big-endian.
local AMOUNT_BYTES, INSTANT_BYTES = 6, 7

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

-- No bucket holds a later instant or a larger amount. A value that does was written by something else.
local LAST_INSTANT, LARGEST_AMOUNT = now + MAX_WINDOW + DAY, 2 * MAX_USED

-- The keys that held something else than a bucket.
local discarded = {}

-- Deletes a key whose content makes no sense. `reply` is what reading it gave.
local function discard(key, reply)
  local failed = type(reply) == 'table'
  if failed and not string.find(reply.err, 'WRONGTYPE', 1, true) then
    error(reply)
  end
  call('DEL', key)
  discarded[key] = true
end

-- meters[algorithm]() builds the functions of one algorithm, so that a call pays only for those it uses.
-- They work on a state `s` with the field `used`, and take the term `t` that names the bucket:
--   load(key, t)                 the state at `now`
--   follow(s, t)                 optional: hears of each term before it is judged
--   add(s, t, cost, key)
--   addPast(s, t, cost, key)     a charge that was due at `t.at`, and returns when it would have
--   refund(s, t, key)            of usage from `t.at` or before
--   returnOf(s, t, n, key)       the instant by which n of the usage has returned
--   save(s, t, key)              called once, at the end, if `s.changed` holds a term
local meters = {}
