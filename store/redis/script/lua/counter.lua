-- Twin: store/memory/counter.go.
--
-- A counter is usage that all returns at the end of one window. The key holds:
--
--   7 bytes   endsAt, the window's end
--   6 bytes   used
local COUNTER_BYTES <const> = INSTANT_BYTES + AMOUNT_BYTES
local USED_POSITION <const> = 1 + INSTANT_BYTES

-- Redis gives scripts no calendar. Days are numbered from the Unix epoch, which was a Thursday.
local EPOCH_YEAR <const> = 1970
local DAYS_FROM_YEAR_1_TO_EPOCH <const> = 719162
local DAYS_FROM_MONDAY_TO_EPOCH <const> = 3
local DAYS_IN_WEEK <const> = 7
local DAYS_IN_COMMON_YEAR <const> = 365
local DAYS_IN_LEAP_YEAR <const> = 366
local DAYS_OUTSIDE_FEBRUARY <const> = 337

local function counterMethods()
  -- The calendar.

  -- Every fourth year is a leap year, but of the centuries only every fourth.
  local function firstDayOf(year)
    local CENTURY <const> = 100
    local LEAP_CYCLE <const> = 4
    local past = year - 1
    local leapDays = floor(past / LEAP_CYCLE) - floor(past / CENTURY) + floor(past / (LEAP_CYCLE * CENTURY))
    return past * DAYS_IN_COMMON_YEAR + leapDays - DAYS_FROM_YEAR_1_TO_EPOCH
  end

  -- nextPeriod is the day on which the next week, month or year starts.
  local function nextPeriod(algorithm, today)
    if algorithm == WEEK then
      local daysSinceMonday = (today + DAYS_FROM_MONDAY_TO_EPOCH) % DAYS_IN_WEEK
      return today + DAYS_IN_WEEK - daysSinceMonday
    end
    local year = EPOCH_YEAR + floor(today / DAYS_IN_LEAP_YEAR)
    local nextYear = firstDayOf(year + 1)
    while nextYear <= today do
      year = year + 1
      nextYear = firstDayOf(year + 1)
    end
    if algorithm == YEAR then
      return nextYear
    end
    local day = firstDayOf(year)
    local february = nextYear - day - DAYS_OUTSIDE_FEBRUARY
    local daysInMonths = { 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }
    for _, days in ipairs(daysInMonths) do
      day = day + days
      if day > today then
        return day
      end
    end
  end

  -- The algorithm.

  -- windowEnd is when a charge at the instant would return from an empty counter.
  local function windowEnd(term, instant)
    if term.algorithm == FIXED then
      local clockError = stamp - now
      return instant + clockError + term.window
    end
    if term.algorithm == ALIGNED then
      return instant - instant % term.window + term.window
    end
    return nextPeriod(term.algorithm, floor(instant / DAY)) * DAY
  end

  local function advance(counter, term)
    if counter.endsAt <= now then
      counter.used = 0
      counter.endsAt = windowEnd(term, now)
    end
  end

  local function returnOf(counter)
    return counter.endsAt
  end

  local function add(counter, term, _, cost)
    counter.used = counter.used + cost
    counter.changedBy = term
  end

  local function addPast(counter, term, key, cost)
    local endsAt = windowEnd(term, term.due)
    if endsAt <= now then
      return
    end
    if counter.used == 0 then
      counter.endsAt = endsAt
    end
    add(counter, term, key, cost)
  end

  local function refund(counter, term)
    local isFromEarlierWindow = term.due < now and windowEnd(term, term.due) < counter.endsAt
    if isFromEarlierWindow then
      return
    end
    counter.used = max(0, counter.used - term.cost)
    counter.changedBy = term
    if counter.used == 0 then
      counter.endsAt = windowEnd(term, now)
    end
  end

  -- Loading and saving.

  -- unpackCounter returns nil for content that is no counter.
  local function unpackCounter(content)
    if type(content) ~= 'string' or #content ~= COUNTER_BYTES then
      return nil
    end
    local endsAt = instantAt(content, 1)
    local used = amountAt(content, USED_POSITION)
    if endsAt > lastInstant or used > LARGEST_AMOUNT then
      return nil
    end
    return { used = used, endsAt = endsAt, changedBy = nil }
  end

  local function load(term, key)
    local content = try('GET', key)
    local counter = unpackCounter(content)
    if not counter then
      if content then
        discard(key, content)
      end
      return { used = 0, endsAt = windowEnd(term, now), changedBy = nil }
    end
    advance(counter, term)
    return counter
  end

  local function save(counter, _, key)
    if counter.used == 0 then
      call('DEL', key)
      return
    end
    local content = packInstant(counter.endsAt) .. packAmount(counter.used)
    call('SET', key, content, 'PX', lifeUntil(counter.endsAt))
  end

  return { returnOf = returnOf, add = add, addPast = addPast, refund = refund, load = load, save = save }
end

