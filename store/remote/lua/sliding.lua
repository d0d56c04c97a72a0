-- A sliding bucket is a log of slots, oldest first, and then a trailer:
--   slot     stamp (7), running total (6)
--   trailer  slots (2), first live slot (2), its stamp (7), running total before it (6)
-- One read of the end gives the newest slot and the trailer, and one write renews both.
-- Dead slots are cut off once they are a quarter of the live ones. No slot is empty.
meters[SLIDING] = function()
  local SLOT, WRAP = 13, 2 ^ 48
  -- A state's `tail` is the text that was read, or this once its trailer is out of date, or false for a new log.
  local MOVED = true
  local packedStamp = packInstant(stamp)

  -- The server is slow to turn a number into an argument, so each offset is written out once a call.
  local offsets = {}
  local function offsetOf(slot)
    offsets[slot] = offsets[slot] or format('%d', (slot - 1) * SLOT)
    return offsets[slot]
  end

  -- The text has one byte more than the slots, which no reader minds.
  local function slots(key, first, last)
    return call('GETRANGE', key, offsetOf(first), offsetOf(last + 1))
  end

  local function trailer(s, count, first)
    local c, f = count % 256, first % 256
    return char((count - c) / 256, c, (first - f) / 256, f) .. packInstant(s.oldest) .. packAmount(s.base)
  end

  -- A key's life is renewed once in each eighth of a window, and covers all the stamps of that eighth.
  local function life(newest, t)
    if newest ~= stamp then
      return lifeUntil(newest + t.window * 9 / 8)
    end
    t.life = t.life or lifeUntil(stamp + t.window * 9 / 8)
    return t.life
  end

  -- The first slot is dead and the newest is not. Usually few have died, so the nearest are read first.
  local function dropDead(s, key, horizon)
    local dead, live = s.first, s.count
    local text = slots(key, dead, min(dead + 4, live))
    if instantAt(text, #text - SLOT) <= horizon then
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
    s.first, s.used, s.base, s.tail = dead, s.used - (base - s.base) % WRAP, base, MOVED
  end

  -- This and save are where the server's time goes, so they unpack and pack in line.
  local function load(key, t)
    local tail, horizon = call('GETRANGE', key, '-30', '-1'), now - t.window
    local n1, n2, n3, n4, n5, n6, n7, t1, t2, t3, t4, t5, t6, c1, c2, f1, f2,
      o1, o2, o3, o4, o5, o6, o7, b1, b2, b3, b4, b5, b6 = byte(tail, 1, 30)
    local newest = n1 and (((((n1 * 256 + n2) * 256 + n3) * 256 + n4) * 256 + n5) * 256 + n6) * 256 + n7 or 0
    if newest <= horizon then
      return { used = 0, count = 0, first = 1, oldest = 0, newest = 0, base = 0, changed = false, tail = false }
    end
    local base = ((((b1 * 256 + b2) * 256 + b3) * 256 + b4) * 256 + b5) * 256 + b6
    local used = ((((t1 * 256 + t2) * 256 + t3) * 256 + t4) * 256 + t5) * 256 + t6 - base
    local oldest = (((((o1 * 256 + o2) * 256 + o3) * 256 + o4) * 256 + o5) * 256 + o6) * 256 + o7
    local s = {
      used = used < 0 and used + WRAP or used, count = c1 * 256 + c2, first = f1 * 256 + f2,
      oldest = oldest, newest = newest, base = base, changed = false, tail = tail,
    }
    if oldest <= horizon then
      dropDead(s, key, horizon)
    end
    return s
  end

  local function add(s, t, cost, key)
    local newest = s.newest
    if stamp > newest then
      if t.cellStart > newest then
        s.count = s.count + 1
      end
      if s.count == s.first then
        s.oldest, s.tail = stamp, s.tail and MOVED
      end
      if s.tail and t.eighthStart > newest then
        call('PEXPIRE', key, life(stamp, t))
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
    local when, total = newest == stamp and packedStamp or packInstant(newest), s.base + s.used
    if not tail or first > 8 + (count - first) / 4 then
      local older = first < count and sub(slots(key, first, count - 1), 1, -2) or ''
      call('SET', key, older .. when .. packAmount(total % WRAP) .. trailer(s, count - first + 1, 1), 'PX', life(newest, t))
      return
    end
    local offset = offsets[count] or offsetOf(count)
    if tail == MOVED or total > 65535 then
      call('SETRANGE', key, offset, when .. packAmount(total % WRAP) .. trailer(s, count, first))
    else
      local t6, c2 = total % 256, count % 256
      call('SETRANGE', key, offset, when .. char(0, 0, 0, 0, (total - t6) / 256, t6, (count - c2) / 256, c2) .. sub(tail, 16))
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
    local text = sub(slots(key, s.first, s.count), 1, -2)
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
      s.oldest = instantAt(text, 1)
      call('SET', key, text .. trailer(s, #text / SLOT, 1), 'PX', life(s.newest, t))
    end
    return load(key, t)
  end

  return { load = load, add = add, refund = refund, returnOf = returnOf, save = save }
end
