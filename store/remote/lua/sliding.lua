-- A sliding bucket is a log of slots, oldest first, and then a trailer:
--   slot     stamp (7), running total (6)
--   trailer  slots (2), first live slot (2), its stamp (7), running total before it (6)
-- One read of the end gives the newest slot and the trailer, and one write renews both.
-- Dead slots are cut off once they are a quarter of the live ones. No slot is empty.
meters[SLIDING] = function()
  local SLOT, WRAP = 13, 2 ^ 48
  local packedStamp

  local function slots(key, first, last)
    return call('GETRANGE', key, (first - 1) * SLOT, last * SLOT - 1)
  end

  local function trailer(count, first, oldest, base)
    return char(floor(count / 256), count % 256, floor(first / 256), first % 256) .. packInstant(oldest) .. packAmount(base)
  end

  -- The first slot is dead and the newest is not. Usually few have died, so the nearest are read first.
  local function dropDead(s, key, horizon)
    local dead, live = s.first, s.count
    local text = slots(key, dead, min(dead + 4, live))
    if instantAt(text, #text - SLOT + 1) <= horizon then
      dead = dead + 4
      while live - dead > 8 do
        local middle = floor((dead + live) / 2)
        if instantAt(slots(key, middle, middle), 1) <= horizon then dead = middle else live = middle end
      end
      text = slots(key, dead, live)
    end
    local at = 1
    repeat
      at, dead = at + SLOT, dead + 1
      s.oldest = instantAt(text, at)
    until s.oldest > horizon
    local base = amountAt(text, at - 6)
    s.first, s.used, s.base = dead, s.used - (base - s.base) % WRAP, base
  end

  local function load(key, t)
    local tail = call('GETRANGE', key, '-30', '-1')
    local horizon = now - t.window
    local newest = tail == '' and 0 or instantAt(tail, 1)
    if newest <= horizon then
      return { used = 0, count = 0, first = 1, oldest = 0, newest = 0, base = 0, changed = false, tail = false }
    end
    local a, b, c, d = byte(tail, 14, 17)
    local base = amountAt(tail, 25)
    local s = {
      used = (amountAt(tail, 8) - base) % WRAP, count = a * 256 + b, first = c * 256 + d,
      oldest = instantAt(tail, 18), newest = newest, base = base, changed = false, tail = tail,
    }
    if s.oldest <= horizon then
      dropDead(s, key, horizon)
    end
    return s
  end

  local function add(s, t, cost)
    local newest = s.newest
    if stamp > newest then
      if stamp - stamp % t.cell > newest then
        s.count = s.count + 1
      end
      if s.count == s.first then
        s.oldest = stamp
      end
      s.newest = stamp
    end
    s.used, s.changed = s.used + cost, t
  end

  local function returnOf(s, t, amount, key)
    if amount == 1 then
      return s.oldest + t.window
    end
    -- The newest slot may not be saved yet, and is never read here.
    local low, high, found = s.first, min(s.count, s.first + amount - 1), nil
    while low < high do
      local middle = floor((low + high) / 2)
      local slot = slots(key, middle, middle)
      if (amountAt(slot, 8) - s.base) % WRAP >= amount then high, found = middle, slot else low = middle + 1 end
    end
    if high == s.count then
      return s.newest + t.window
    end
    return instantAt(found or slots(key, high, high), 1) + t.window
  end

  local function save(s, t, key)
    local count, first, newest, tail = s.count, s.first, s.newest, s.tail
    packedStamp = packedStamp or packInstant(stamp)
    local slot = (newest == stamp and packedStamp or packInstant(newest)) .. packAmount((s.base + s.used) % WRAP)
    if not tail or first > 8 + (count - first) / 4 then
      local older = first < count and slots(key, first, count - 1) or ''
      call('SET', key, older .. slot .. trailer(count - first + 1, 1, s.oldest, s.base), 'PX', lifeUntil(newest + t.window))
      return
    end
    local a, b = byte(tail, 16, 17)
    if first < count and first == a * 256 + b then
      local low = count % 256
      call('SETRANGE', key, (count - 1) * SLOT, slot .. char((count - low) / 256, low) .. sub(tail, 16))
    else
      call('SETRANGE', key, (count - 1) * SLOT, slot .. trailer(count, first, s.oldest, s.base))
    end
    -- The grace covers later stamps within the same second.
    if newest - newest % 1e6 > instantAt(tail, 1) then
      call('PEXPIRE', key, lifeUntil(newest + t.window))
    end
  end

  -- Takes the cost from the slot that holds the instant t.at, or else the newest, and then from older ones.
  local function refund(s, t, key)
    if s.used == 0 or t.at + t.window <= now then
      return
    end
    if s.changed then
      save(s, t, key)
    end
    local text = slots(key, s.first, s.count)
    local at, owed, total, stamps, amounts = #text - SLOT + 1, t.cost, s.base + s.used, {}, {}
    while at > 0 and owed > 0 do
      local before = at > 1 and amountAt(text, at - 6) or s.base
      local amount = (total - before) % WRAP
      if at == 1 or instantAt(text, at - SLOT) < t.at then
        amount, owed = max(0, amount - owed), max(0, owed - amount)
      end
      if amount > 0 then
        stamps[#stamps + 1], amounts[#amounts + 1] = sub(text, at, at + 6), amount
      end
      total, at = before, at - SLOT
    end
    local kept = { sub(text, 1, at + SLOT - 1) }
    for i = #stamps, 1, -1 do
      total = (total + amounts[i]) % WRAP
      kept[#kept + 1] = stamps[i] .. packAmount(total)
    end
    text = table.concat(kept)
    if text == '' then
      call('DEL', key)
    else
      call('SET', key, text .. trailer(#text / SLOT, 1, instantAt(text, 1), s.base), 'PX', lifeUntil(s.newest + t.window))
    end
    return load(key, t)
  end

  return { load = load, add = add, refund = refund, returnOf = returnOf, save = save }
end
