-- A term is what an operation wants of a bucket. Most operations of a call share theirs.
local CELLS_IN_WINDOW = 1000
local terms, built = {}, {}
for i = FIRST_TERM, #ARGV do
  local algorithm, mode, window, limit, capacity, cost, at, repeated, lease =
    string.match(ARGV[i], '(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d) (%x*)')
  algorithm, mode, window, cost = algorithm + 0, mode + 0, window * MILLISECOND, cost + 0
  local meter, cell = built[algorithm] or meters[algorithm](), window / CELLS_IN_WINDOW
  built[algorithm] = meter
  terms[i - FIRST_TERM] = {
    meter = meter, follow = meter.follow, algorithm = algorithm, mode = mode, window = window,
    limit = limit + 0, capacity = capacity + 0, cost = cost, demand = max(cost, 1), lease = lease,
    at = at == '0' and math.huge or at + 0, repeated = repeated == '1',
    waitsForVerdict = mode == TAKE or mode == SHADOW or mode == PEEK,
    followsCalendar = algorithm >= ALIGNED and algorithm <= YEAR,
    cell = cell, cellStart = stamp - stamp % cell, eighthStart = stamp - stamp % (window / 8),
  }
end

-- The reply is `now`, and then for each bucket what is used and the time to a reset. For a bucket that does not fit,
-- the first is negative and one further from 0, and its wait follows after all buckets. Last come the numbers of
-- the keys that were discarded.
local NEVER = -1
local reply, replied, waits = { now }, 1, {}
local KEYS, states, claimed = KEYS, {}, {}

local function describe(at, s, t, key, unmet)
  local used, reset = s.used, 0
  if used > 0 or t.followsCalendar then
    reset = t.meter.returnOf(s, t, 1, key) - now
  end
  if unmet then
    -- A refund later in the operation may have made room for a cost that did not fit in its turn.
    local excess = used + unmet - t.capacity
    if excess <= 0 then
      waits[at] = 0
    elseif unmet > t.capacity then
      waits[at] = NEVER
    else
      waits[at] = t.meter.returnOf(s, t, excess, key) - now
    end
    used = -1 - used
  end
  reply[at], reply[at + 1] = used, reset
end

-- Applies a term whose charge does not hang on the verdict, and says whether its bucket fits.
local function apply(at, k, t)
  local s, key, meter, fits = states[k], KEYS[k], t.meter, true
  if t.mode == REFUND then
    meter.refund(s, t, key)
  elseif t.mode == CLEAR then
    call('DEL', key)
    s = meter.load(key, t)
    if t.follow then
      t.follow(s, t)
    end
  else
    local counted = min(t.cost, MAX_USED - s.used)
    if counted > 0 then
      local add = t.at < now and meter.addPast or meter.add
      add(s, t, counted, key)
    end
    fits = s.used <= t.capacity
  end
  states[k] = s
  describe(at, s, t, key, not fits and t.cost)
  return fits
end

-- An operation is its count of buckets, one digit for the verdict so far, then a key and a term for each bucket.
-- A number is two digits of base 64, counted from the character 0. They are read in line, to spare a function call.
local ZERO, BASE = byte('0'), 64
local TWO_ZEROS = ZERO * BASE + ZERO
local ALL_FIT, REFUSED = ZERO, ZERO + 2
local program, cursor = OPERATIONS, 1
local keyOf, termOf, unmetOf = {}, {}, {}
while cursor < #program do
  local high, low, verdict, a, b, c, d = byte(program, cursor, cursor + 6)
  local count, admitted, shadowsFit = high * BASE + low - TWO_ZEROS, verdict ~= REFUSED, verdict == ALL_FIT
  cursor = cursor + 3

  for i = 1, count do
    if i > 1 then
      a, b, c, d = byte(program, cursor, cursor + 3)
    end
    cursor = cursor + 4
    local k, t = a * BASE + b - TWO_ZEROS, terms[c * BASE + d - TWO_ZEROS]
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

for k = FIRST_BUCKET_KEY, #KEYS do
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
if next(discarded) then
  for k = FIRST_BUCKET_KEY, #KEYS do
    if discarded[KEYS[k]] then
      reply[#reply + 1] = k
    end
  end
end
return reply
