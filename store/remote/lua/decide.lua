-- A term is what an operation wants of a bucket. Most operations of a call share theirs.
local terms, built = {}, {}
for i = 3, #ARGV do
  local algorithm, mode, window, limit, capacity, cost, at, repeated, lease =
    string.match(ARGV[i], '(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d) (%x*)')
  algorithm, mode, window, cost = algorithm + 0, mode + 0, window * 1000, cost + 0
  local meter = built[algorithm] or meters[algorithm]()
  built[algorithm] = meter
  terms[i - 3] = {
    meter = meter, follow = meter.follow, algorithm = algorithm, mode = mode, window = window,
    limit = limit + 0, capacity = capacity + 0, cost = cost, demand = max(cost, 1), lease = lease,
    at = at == '0' and math.huge or at + 0, repeated = repeated == '1',
    waitsForVerdict = mode == TAKE or mode == SHADOW or mode == PEEK,
    followsCalendar = algorithm >= ALIGNED and algorithm <= YEAR,
    cellStart = stamp - stamp % (window / 1000), eighthStart = stamp - stamp % (window / 8),
  }
end

-- The reply is `now`, and then for each bucket what is used and the time to a reset. For a bucket that does not fit,
-- the first is negative and one further from 0, and the waits follow at the end: -1 when waiting cannot help.
local reply, replied, waits = { now }, 1, {}
local KEYS, states, claimed = KEYS, {}, {}

local function describe(at, s, t, key, unmet)
  local used, reset = s.used, 0
  if used > 0 or t.followsCalendar then
    reset = t.meter.returnOf(s, t, 1, key) - now
  end
  if unmet then
    waits[at] = unmet > t.capacity and -1 or t.meter.returnOf(s, t, used + unmet - t.capacity, key) - now
    used = -1 - used
  end
  reply[at], reply[at + 1] = used, reset
end

-- Applies a term whose charge does not hang on the verdict, and says whether its bucket fits.
local function apply(at, k, t)
  local s, key, meter, fits = states[k], KEYS[k], t.meter, true
  if t.mode == REFUND then
    s = meter.refund(s, t, key) or s
  elseif t.mode == CLEAR then
    call('DEL', key)
    s = meter.load(key, t)
  else
    local counted = min(t.cost, MAX_USED - s.used)
    if counted > 0 then
      meter.add(s, t, counted, key)
    end
    fits = s.used <= t.capacity
  end
  states[k] = s
  describe(at, s, t, key, not fits and t.cost)
  return fits
end

-- An operation is its count of buckets, one digit for the verdict so far, then a key and a term for each bucket.
-- A number is two digits of base 64.
local program, cursor = ARGV[2], 1
local keyOf, termOf, unmetOf = {}, {}, {}
while cursor < #program do
  local high, low, verdict, a, b, c, d = byte(program, cursor, cursor + 6)
  local count, admitted, shadowsFit = high * 64 + low - 48 * 65, verdict < 50, verdict == 48
  cursor = cursor + 3

  for i = 1, count do
    if i > 1 then
      a, b, c, d = byte(program, cursor, cursor + 3)
    end
    cursor = cursor + 4
    local k, t = a * 64 + b - 48 * 65, terms[c * 64 + d - 48 * 65]
    local s, fits = states[k], nil
    if not s then
      s = t.meter.load(KEYS[k], t)
      states[k] = s
    end
    if t.follow then
      t.follow(s, t)
    end
    if t.waitsForVerdict then
      local demand = t.demand
      if t.repeated then
        local earlier = claimed[k] or 0
        demand, claimed[k] = demand + earlier, earlier + t.cost
      end
      fits = s.used + demand <= t.capacity
      unmetOf[i] = not fits and demand
    else
      fits = apply(replied + 2 * i - 1, k, t)
    end
    if not fits then
      admitted = admitted and t.mode ~= TAKE and t.mode ~= TALLY
      shadowsFit = shadowsFit and t.mode ~= SHADOW
    end
    keyOf[i], termOf[i] = k, t
  end

  for i = 1, count do
    local t = termOf[i]
    if t.waitsForVerdict then
      local k = keyOf[i]
      local s, key = states[k], KEYS[k]
      if admitted and t.cost > 0 and (t.mode == TAKE or t.mode == SHADOW and shadowsFit) then
        t.meter.add(s, t, t.cost, key)
      end
      if t.repeated then
        claimed[k] = nil
      end
      describe(replied + 1, s, t, key, unmetOf[i])
    end
    replied = replied + 2
  end
end

for k = 2, #KEYS do
  local s = states[k]
  local t = s.changed
  if t then
    t.meter.save(s, t, KEYS[k])
  end
end
if next(waits) then
  for at = 2, replied, 2 do
    reply[#reply + 1] = waits[at]
  end
end
return reply
