-- A term is what an operation wants of a bucket. Most operations of a call share theirs.
local terms, built = {}, {}
for i = 3, #ARGV do
  local algorithm, mode, window, limit, capacity, cost, at, lease =
    string.match(ARGV[i], '(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%x*)')
  algorithm = algorithm + 0
  built[algorithm] = built[algorithm] or meters[algorithm]()
  terms[i - 3] = {
    meter = built[algorithm], algorithm = algorithm, mode = mode + 0, cell = window + 0, window = window * 1000,
    limit = limit + 0, capacity = capacity + 0, cost = cost + 0, at = at == '0' and math.huge or at + 0, lease = lease,
    followsCalendar = algorithm >= ALIGNED and algorithm <= YEAR,
  }
end

-- The reply is `now`, and then for each bucket what is used, the time to a reset, and the wait.
-- The wait is 0 for a bucket that fits, and -1 when waiting cannot help.
local reply, replied = { now }, 1
local states, claimed = {}, {}

local function describe(at, s, t, key, fits, demand)
  local used, reset, wait = s.used, 0, 0
  if used > 0 or t.followsCalendar then
    reset = t.meter.returnOf(s, t, 1, key) - now
  end
  if not fits then
    wait = demand > t.capacity and -1 or min(t.meter.returnOf(s, t, used + demand - t.capacity, key) - now, MAX_WINDOW)
  end
  reply[at + 1], reply[at + 2], reply[at + 3] = used, reset < MAX_WINDOW and reset or MAX_WINDOW, wait
end

-- An operation is its count of buckets, one digit for the verdict so far, then a key and a term for each bucket.
-- A number is two digits of base 64.
local program, cursor = ARGV[2], 1
local keyOf, termOf, demandOf, fitOf = {}, {}, {}, {}
while cursor < #program do
  local high, low, verdict = byte(program, cursor, cursor + 2)
  local count, admitted, shadowsFit = high * 64 + low - 48 * 65, verdict < 50, verdict == 48
  cursor = cursor + 3

  for i = 1, count do
    local a, b, c, d = byte(program, cursor, cursor + 3)
    local k, t = a * 64 + b - 48 * 65, terms[c * 64 + d - 48 * 65]
    cursor = cursor + 4
    local key, s, meter, mode, cost = KEYS[k], states[k], t.meter, t.mode, t.cost
    if not s then
      s = meter.load(key, t)
      states[k] = s
    end
    if meter.follow then
      meter.follow(s, t)
    end

    local fits, demand = true, false
    if mode <= SHADOW or mode == PEEK then
      local earlier = count > 1 and claimed[k] or 0
      demand = earlier + (cost > 0 and cost or 1)
      fits = s.used + demand <= t.capacity
      if i < count then
        claimed[k] = earlier + cost
      end
    else
      if mode <= RECORD then
        local counted = min(cost, MAX_USED - s.used)
        if counted > 0 then
          meter.add(s, t, counted, key)
        end
        fits = s.used <= t.capacity
      elseif mode == REFUND then
        s = meter.refund(s, t, key) or s
      else
        call('DEL', key)
        s = meter.load(key, t)
      end
      states[k] = s
      describe(replied + 3 * (i - 1), s, t, key, fits, cost)
    end
    if not fits then
      admitted = admitted and mode ~= TAKE and mode ~= TALLY
      shadowsFit = shadowsFit and mode ~= SHADOW
    end
    keyOf[i], termOf[i], demandOf[i], fitOf[i] = k, t, demand, fits
  end

  for i = 1, count do
    if demandOf[i] then
      local k, t = keyOf[i], termOf[i]
      local s, key = states[k], KEYS[k]
      if admitted and t.cost > 0 and (t.mode == TAKE or t.mode == SHADOW and shadowsFit) then
        t.meter.add(s, t, t.cost, key)
      end
      if i < count then
        claimed[k] = 0
      end
      describe(replied, s, t, key, fitOf[i], demandOf[i])
    end
    replied = replied + 3
  end
end

for k = 2, #KEYS do
  local s = states[k]
  local t = s.changed
  if t then
    t.meter.save(s, t, KEYS[k])
  end
end
return reply
