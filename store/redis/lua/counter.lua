-- A counter is usage that all returns at once: the window's end (7), the count (6).
local function counter()
  local function daysBefore(year)
    local past = year - 1
    return past * 365 + floor(past / 4) - floor(past / 100) + floor(past / 400) - 719162
  end

  local function windowEnd(t, instant)
    local algorithm = t.algorithm
    if algorithm == FIXED then
      return instant + blur + t.window
    elseif algorithm == ALIGNED then
      return instant - instant % t.window + t.window
    end
    local today = floor(instant / DAY)
    if algorithm == WEEK then
      -- Day 0 was a Thursday.
      return (today + 7 - (today + 3) % 7) * DAY
    end
    local year = 1970 + floor(today / 366)
    while daysBefore(year + 1) <= today do
      year = year + 1
    end
    local day, yearEnd = daysBefore(year), daysBefore(year + 1)
    if algorithm == YEAR then
      return yearEnd * DAY
    end
    for _, length in ipairs({ 31, yearEnd - day - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
      day = day + length
      if day > today then
        return day * DAY
      end
    end
  end

  local SIZE = INSTANT_BYTES + AMOUNT_BYTES

  -- Returns the window's end and the count, or nothing for a text that is no counter.
  local function parse(text)
    if type(text) == 'string' and #text == SIZE then
      local ends, count = instantAt(text, 1), amountAt(text, 1 + INSTANT_BYTES)
      if ends <= LAST_INSTANT and count <= LARGEST_AMOUNT then
        return ends, count
      end
    end
  end

  return {
    load = function(key, t)
      local text = try('GET', key)
      local ends, count = parse(text)
      if text and not ends then
        discard(key, text)
      end
      if not ends or ends <= now then
        return { used = 0, ends = windowEnd(t, now), changed = false }
      end
      return { used = count, ends = ends, changed = false }
    end,
    add = function(s, t, cost)
      s.used, s.changed = s.used + cost, t
    end,
    addPast = function(s, t, cost)
      local ends = windowEnd(t, t.at)
      if ends > now then
        if s.used == 0 then
          s.ends = ends
        end
        s.used, s.changed = s.used + cost, t
      end
    end,
    refund = function(s, t)
      -- A reservation from an earlier window has returned already.
      if t.at >= now or windowEnd(t, t.at) >= s.ends then
        s.used, s.changed = max(0, s.used - t.cost), t
        if s.used == 0 then
          s.ends = windowEnd(t, now)
        end
      end
    end,
    returnOf = function(s)
      return s.ends
    end,
    save = function(s, _, key)
      if s.used == 0 then
        call('DEL', key)
      else
        call('SET', key, packInstant(s.ends) .. packAmount(s.used), 'PX', lifeUntil(s.ends))
      end
    end,
  }
end

for algorithm = FIXED, YEAR do
  meters[algorithm] = counter
end
