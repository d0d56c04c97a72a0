-- The time of the call. It is read once, so all of a batch is decided at one instant.
--
-- The true time is between `now` and `stamp`, which differ only on a server that denies TIME.
-- Usage is stamped with the later and aged by the earlier, so it never returns too soon.
local now
local stamp
-- A key outlives its usage by this long.
local grace = SECOND

local CALLER_CLOCK_GRACE <const> = 600 * SECOND
local SCRATCH_KEY_MILLISECONDS <const> = '1000'

if ARGV[TIME_ARGUMENT] ~= '' then
  now = tonumber(ARGV[TIME_ARGUMENT])
  stamp = now
  -- The caller's clock says nothing about when the server expires keys.
  grace = CALLER_CLOCK_GRACE
else
  local seconds, microseconds = unpack(try('TIME'))
  if seconds then
    now = seconds * SECOND + microseconds
    stamp = now
  else
    -- When a key expires, less how long it has left, is the time to the millisecond.
    local key = KEYS[SCRATCH_KEY]
    call('SET', key, '', 'PX', SCRATCH_KEY_MILLISECONDS)
    local expiresAt = call('PEXPIRETIME', key)
    local timeLeft = call('PTTL', key)
    now = (expiresAt - timeLeft) * MILLISECOND
    stamp = now + MILLISECOND - 1
  end
end

-- lifeUntil is the PX argument for a key whose usage has all returned at the instant.
local function lifeUntil(instant)
  local life = min(instant - now, MAX_WINDOW) + grace
  return decimal(ceil(life / MILLISECOND))
end

