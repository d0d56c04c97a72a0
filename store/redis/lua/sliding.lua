-- A sliding bucket is a log of slots, oldest first, and then a trailer:
--   slot     stamp (7), running total (6)
--   trailer  slots (2), first live slot (2), its stamp (7), running total before it (6)
-- One read of the end gives the newest slot and the trailer, and one write renews both.
-- Dead slots are cut off once they are a quarter of the live ones. No slot is empty.
--
-- The state has:
--   count, first     the numbers of the newest and of the first live slot
--   newest, oldest   their stamps. The newest slot lives in the state alone, and is never read from the key.
--   base             the running total before the first live slot
--   tail             the end of the key as it was read, or false when the key must be written whole
--   moved            true once the trailer in `tail` is out of date
--   renewed          true once the key needs a longer life
--   log              once a change has reached behind the newest slot: the slots, in place of those in the key
meters[SLIDING] = function()
  local SLOT, TRAILER, WRAP = INSTANT_BYTES + AMOUNT_BYTES, 17, 2 ^ 48
  local TAIL = SLOT + TRAILER
  local packedStamp = packInstant(stamp)

  local function emptyState()
    return { used = 0, count = 0, first = 1, oldest = 0, newest = 0, base = 0, changed = false, tail = false }
  end

  -- The server is slow to turn a number into an argument, so each offset is written out once a call.
  local offsets = {}
  local function offsetOf(slot)
    offsets[slot] = offsets[slot] or format('%d', (slot - 1) * SLOT)
    return offsets[slot]
  end

  -- The text has the full length even if the key has been cut short.
  local function slots(s, key, first, last)
    local length = (last - first + 1) * SLOT
    if length <= 0 then
      return ''
    elseif s.log then
      return sub(s.log, (first - 1) * SLOT + 1, last * SLOT)
    end
    local text = call('GETRANGE', key, offsetOf(first), offsetOf(last + 1))
    return #text >= length and sub(text, 1, length) or string.rep('\0', length)
  end

  local function totalAt(text, position)
    return amountAt(text, position + INSTANT_BYTES)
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
  -- It returns false when the slots contradict the trailer.
  local function dropDead(s, key, horizon)
    local NEAR, FEW = 4, 8
    local dead, live = s.first, s.count
    local text = slots(s, key, dead, min(dead + NEAR, live))
    if instantAt(text, #text - SLOT + 1) <= horizon then
      dead = min(dead + NEAR, live)
      while live - dead > FEW do
        local middle = floor((dead + live) / 2)
        if instantAt(slots(s, key, middle, middle), 1) <= horizon then dead = middle else live = middle end
      end
      text = slots(s, key, dead, live)
    end
    for position = 1 + SLOT, #text, SLOT do
      local oldest = instantAt(text, position)
      if oldest > horizon then
        local base = totalAt(text, position - SLOT)
        s.first, s.oldest, s.moved = dead + (position - 1) / SLOT, oldest, true
        s.used, s.base = s.used - (base - s.base) % WRAP, base
        return s.used > 0
      end
    end
    return false
  end

  -- This and save are where the server's time goes, so they unpack and pack in line.
  local function load(key, t)
    local tail, horizon = try('GETRANGE', key, '-30', '-1'), now - t.window
    if tail == '' then
      return emptyState()
    elseif #tail ~= TAIL then
      discard(key, tail)
      return emptyState()
    end
    local n1, n2, n3, n4, n5, n6, n7, t1, t2, t3, t4, t5, t6, c1, c2, f1, f2,
      o1, o2, o3, o4, o5, o6, o7, b1, b2, b3, b4, b5, b6 = byte(tail, 1, TAIL)
    local newest = (((((n1 * 256 + n2) * 256 + n3) * 256 + n4) * 256 + n5) * 256 + n6) * 256 + n7
    if newest <= horizon then
      return emptyState()
    end
    local base = ((((b1 * 256 + b2) * 256 + b3) * 256 + b4) * 256 + b5) * 256 + b6
    local used = (((((t1 * 256 + t2) * 256 + t3) * 256 + t4) * 256 + t5) * 256 + t6 - base) % WRAP
    local oldest = (((((o1 * 256 + o2) * 256 + o3) * 256 + o4) * 256 + o5) * 256 + o6) * 256 + o7
    local count, first = c1 * 256 + c2, f1 * 256 + f2
    local s = {
      used = used, count = count, first = first, oldest = oldest, newest = newest, base = base,
      changed = false, tail = tail,
    }
    local timesAreSound = oldest <= newest and newest <= LAST_INSTANT
    local countsAreSound = 1 <= first and first <= count and 0 < used and used <= LARGEST_AMOUNT
    if timesAreSound and countsAreSound and (oldest > horizon or dropDead(s, key, horizon)) then
      return s
    end
    discard(key, tail)
    return emptyState()
  end

  local function add(s, t, cost)
    local newest = s.newest
    if stamp > newest then
      if t.cellStart > newest then
        s.count = s.count + 1
      end
      if s.tail and t.eighthStart > newest then
        s.renewed = true
      end
      if s.count == s.first then
        s.oldest, s.moved = stamp, true
      end
      s.newest = stamp
    end
    s.used, s.changed = s.used + cost, t
  end

  local function returnOf(s, t, amount, key)
    if amount == 1 then
      return s.oldest + t.window
    end
    local low, high, found = s.first, min(s.count, s.first + amount - 1), nil
    while low < high do
      local middle = floor((low + high) / 2)
      local slot = slots(s, key, middle, middle)
      if (totalAt(slot, 1) - s.base) % WRAP >= amount then high, found = middle, slot else low = middle + 1 end
    end
    if high == s.count then
      return s.newest + t.window
    end
    return instantAt(found or slots(s, key, high, high), 1) + t.window
  end

  local function liveSlots(s, key)
    if s.used == 0 then
      return ''
    end
    return slots(s, key, s.first, s.count - 1) .. packInstant(s.newest) .. packAmount((s.base + s.used) % WRAP)
  end

  local function save(s, t, key)
    local SPARE_DEAD_SLOTS = 8
    local count, first, newest, tail = s.count, s.first, s.newest, s.tail
    if s.used == 0 then
      call('DEL', key)
      return
    elseif not tail or first > SPARE_DEAD_SLOTS + (count - first) / 4 then
      call('SET', key, liveSlots(s, key) .. trailer(s, count - first + 1, 1), 'PX', life(newest, t))
      return
    end
    local offset, total = offsets[count] or offsetOf(count), s.base + s.used
    local when = newest == stamp and packedStamp or packInstant(newest)
    if s.moved or total >= 256 * 256 then
      call('SETRANGE', key, offset, when .. packAmount(total % WRAP) .. trailer(s, count, first))
    else
      local t6, c2 = total % 256, count % 256
      local totalAndCount = char(0, 0, 0, 0, (total - t6) / 256, t6, (count - c2) / 256, c2)
      call('SETRANGE', key, offset, when .. totalAndCount .. sub(tail, INSTANT_BYTES + #totalAndCount + 1))
    end
    -- This comes after the write, since a full server would take any write that follows it.
    if s.renewed then
      call('PEXPIRE', key, life(newest, t))
    end
  end

  -- An edit takes hits off the end of the log, changes them, and puts them back. A hit is a stamp and an amount.
  local function beginEdit(s, key)
    local text = liveSlots(s, key)
    return { text = text, length = #text, base = s.base, hits = {} }
  end

  local function totalOf(edit)
    return edit.length > 0 and totalAt(edit.text, edit.length - SLOT + 1) or edit.base
  end

  -- The stamp of the last slot that is still in the text, or 0 when there is none.
  local function lastStamp(edit)
    return edit.length > 0 and instantAt(edit.text, edit.length - SLOT + 1) or 0
  end

  local function takeHit(edit)
    local hit, total = { stamp = lastStamp(edit) }, totalOf(edit)
    edit.length = edit.length - SLOT
    hit.amount = (total - totalOf(edit)) % WRAP
    edit.hits[#edit.hits + 1] = hit
    return hit
  end

  local function endEdit(edit, s, t)
    local parts, total = { sub(edit.text, 1, edit.length) }, totalOf(edit)
    for i = #edit.hits, 1, -1 do
      local hit = edit.hits[i]
      if hit.amount > 0 then
        total = (total + hit.amount) % WRAP
        parts[#parts + 1] = packInstant(hit.stamp) .. packAmount(total)
      end
    end
    local log = table.concat(parts)
    s.log, s.tail, s.changed = log, false, t
    s.first, s.count, s.used = 1, #log / SLOT, (total - s.base) % WRAP
    if s.used == 0 then
      s.count, s.oldest, s.newest = 0, 0, 0
    else
      s.oldest, s.newest = instantAt(log, 1), instantAt(log, #log - SLOT + 1)
    end
  end

  local function addPast(s, t, cost, key)
    if t.at + t.window <= now then
      return
    end
    local cellStart = t.at - t.at % t.cell
    local edit = beginEdit(s, key)
    while lastStamp(edit) >= cellStart + t.cell do
      takeHit(edit)
    end
    if lastStamp(edit) >= cellStart then
      local hit = takeHit(edit)
      hit.stamp, hit.amount = max(hit.stamp, t.at), hit.amount + cost
    else
      edit.hits[#edit.hits + 1] = { stamp = t.at, amount = cost }
    end
    endEdit(edit, s, t)
  end

  -- Takes the cost from the slot that holds the instant t.at, or else the newest, and then from older ones.
  local function refund(s, t, key)
    if s.used == 0 or t.at + t.window <= now then
      return
    end
    local edit, left = beginEdit(s, key), t.cost
    while edit.length > 0 and left > 0 do
      local hit = takeHit(edit)
      if lastStamp(edit) < t.at then
        local part = min(left, hit.amount)
        hit.amount, left = hit.amount - part, left - part
      end
    end
    endEdit(edit, s, t)
  end

  return { load = load, add = add, addPast = addPast, refund = refund, returnOf = returnOf, save = save }
end
