-- Twin: store/memory/sliding.go.
--
-- A sliding log lists the cells of window/1000 that saw a hit, oldest first. They are numbered from 1.
-- The key holds the cells (cells.lua), and then a trailer:
--
--   2 bytes   the number of the last cell
--   2 bytes   the number of the first live cell. Those before it have expired, and are cut off now and then.
--   7 bytes   that cell's stamp
--   6 bytes   the base: the running total before that cell
--
-- The last cell and the trailer are the tail. The usual decision reads the tail and writes it anew, and no more.
--
-- Besides what every meter has, a log has:
--
--   first, last                 the numbers of the first live cell and of the last
--   oldestStamp, newestStamp    their stamps
--   base                        as in the trailer
--   tail                        the tail as it was read. Without one, the key is written whole.
--   editedCells                 the cells after an edit, which stand in for those in the key
--   firstHasChanged             true once the first live cell is not as the tail says
--   needsLongerLife             true once the key would expire before its newest hit returns
--
-- The key's last cell may be out of date during a call. The true one is newestStamp, with the total base + used.
local CELL_NUMBER_BYTES <const> = 2
local TAIL_BYTES <const> = CELL_BYTES + 2 * CELL_NUMBER_BYTES + INSTANT_BYTES + AMOUNT_BYTES
-- These are -TAIL_BYTES and -1. They are text, since the server is slow to turn a number into an argument.
local TAIL_START <const> = '-30'
local TAIL_END <const> = '-1'

-- A key's life is renewed once in each of these parts of a window, and covers all the stamps of that part.
local RENEWALS_IN_WINDOW <const> = 8
-- Expired cells are cut off once they are this many, plus this share of the live ones.
local SPARE_CELLS <const> = 8
local SPARE_SHARE <const> = 1 / 4
-- The search for the first live cell reads so many cells ahead at first, and stops halving at so many.
local NEAR_CELLS <const> = 4
local FEW_CELLS <const> = 8

local function slidingMethods()
  local packedStamp = packInstant(stamp)

  -- The stored form.

  local function emptyLog()
    return { used = 0, first = 1, last = 0, oldestStamp = 0, newestStamp = 0, base = 0, tail = nil, changedBy = nil }
  end

  -- unpackTail takes all bytes in one call. The readers in numbers.lua would add 9% to the server's work for a batch.
  local function unpackTail(tail)
    local n1, n2, n3, n4, n5, n6, n7, -- the newest stamp
      t1, t2, t3, t4, t5, t6,         -- the running total
      l1, l2,                         -- the last cell's number
      f1, f2,                         -- the first live cell's number
      o1, o2, o3, o4, o5, o6, o7,     -- the oldest stamp
      b1, b2, b3, b4, b5, b6          -- the base
      = byte(tail, 1, TAIL_BYTES)
    local newestStamp = (((((n1 * BYTE + n2) * BYTE + n3) * BYTE + n4) * BYTE + n5) * BYTE + n6) * BYTE + n7
    local total = ((((t1 * BYTE + t2) * BYTE + t3) * BYTE + t4) * BYTE + t5) * BYTE + t6
    local last = l1 * BYTE + l2
    local first = f1 * BYTE + f2
    local oldestStamp = (((((o1 * BYTE + o2) * BYTE + o3) * BYTE + o4) * BYTE + o5) * BYTE + o6) * BYTE + o7
    local base = ((((b1 * BYTE + b2) * BYTE + b3) * BYTE + b4) * BYTE + b5) * BYTE + b6
    return newestStamp, total, last, first, oldestStamp, base
  end

  local function packLastCell(log)
    local newestStamp = log.newestStamp == stamp and packedStamp or packInstant(log.newestStamp)
    return newestStamp .. packAmount((log.base + log.used) % TOTAL_WRAP)
  end

  local function packTrailer(log, first, last)
    local firstLow = first % BYTE
    local lastLow = last % BYTE
    local numbers = char((last - lastLow) / BYTE, lastLow, (first - firstLow) / BYTE, firstLow)
    return numbers .. packInstant(log.oldestStamp) .. packAmount(log.base)
  end

  -- packTail has a short cut for the usual charge, which leaves the end of the trailer as it was read,
  -- and has a total that fits in two bytes. That saves a sixth of the server's work for a batch.
  local function packTail(log)
    local SMALL_TOTAL <const> = BYTE * BYTE
    local UNCHANGED_FROM <const> = CELL_BYTES + CELL_NUMBER_BYTES + 1
    local total = log.base + log.used
    local last = log.last
    if log.firstHasChanged or total >= SMALL_TOTAL or log.newestStamp ~= stamp then
      return packLastCell(log) .. packTrailer(log, log.first, last)
    end
    local totalLow = total % BYTE
    local lastLow = last % BYTE
    -- The four zeros are the high bytes of a total that is small.
    local totalAndLast = char(0, 0, 0, 0, (total - totalLow) / BYTE, totalLow, (last - lastLow) / BYTE, lastLow)
    return packedStamp .. totalAndLast .. sub(log.tail, UNCHANGED_FROM)
  end

  -- offsetOf is where a cell starts in the key, as a command's argument. `offsets` keeps each for the rest of the call,
  -- which saves 4% of the server's work for a batch.
  local offsets = {}
  local function offsetOf(cell)
    local offset = format('%d', (cell - 1) * CELL_BYTES)
    offsets[cell] = offset
    return offset
  end

  -- readCells gives zeros for a key that has been cut short, so that the text always has its full length.
  local function readCells(log, key, from, to)
    local length = (to - from + 1) * CELL_BYTES
    if length <= 0 then
      return ''
    end
    if log.editedCells then
      return sub(log.editedCells, (from - 1) * CELL_BYTES + 1, to * CELL_BYTES)
    end
    local cells = call('GETRANGE', key, offsets[from] or offsetOf(from), offsets[to + 1] or offsetOf(to + 1))
    if #cells < length then
      return string.rep('\0', length)
    end
    return sub(cells, 1, length)
  end

  local function liveCells(log, key)
    if log.used == 0 then
      return ''
    end
    return readCells(log, key, log.first, log.last - 1) .. packLastCell(log)
  end

  local editor
  local function beginEdit(log, key)
    editor = editor or newEditor()
    return editor.begin(liveCells(log, key), log.base)
  end

  local function endEdit(log, term, edit)
    local cells, used = editor.pack(edit)
    log.editedCells = cells
    log.tail = nil
    log.used = used
    log.first = 1
    log.changedBy = term
    if used == 0 then
      log.last = 0
      log.oldestStamp = 0
      log.newestStamp = 0
    else
      log.last = #cells / CELL_BYTES
      log.oldestStamp = instantAt(cells, 1)
      log.newestStamp = instantAt(cells, #cells - CELL_BYTES + 1)
    end
  end

  -- cellsAround reads a few cells, of which the first has expired and the last has not. It also returns the number
  -- of the first. Usually few have expired, so the nearest are tried before the rest is halved.
  local function cellsAround(log, key, horizon)
    local near = min(log.first + NEAR_CELLS, log.last)
    local cells = readCells(log, key, log.first, near)
    if instantAt(cells, #cells - CELL_BYTES + 1) > horizon then
      return cells, log.first
    end
    local expired = near
    local live = log.last
    while live - expired > FEW_CELLS do
      local middle = floor((expired + live) / 2)
      if instantAt(readCells(log, key, middle, middle), 1) <= horizon then
        expired = middle
      else
        live = middle
      end
    end
    return readCells(log, key, expired, live), expired
  end

  -- The algorithm.

  -- advance drops the cells up to the horizon, from a log whose first cell has expired and whose last has not.
  -- It returns false when the cells contradict the trailer.
  local function advance(log, key, horizon)
    local cells, firstRead = cellsAround(log, key, horizon)
    for position = 1 + CELL_BYTES, #cells, CELL_BYTES do
      local cellStamp = instantAt(cells, position)
      if cellStamp > horizon then
        local base = amountAt(cells, position - CELL_BYTES + TOTAL_OFFSET)
        log.used = log.used - (base - log.base) % TOTAL_WRAP
        log.base = base
        log.first = firstRead + (position - 1) / CELL_BYTES
        log.oldestStamp = cellStamp
        log.firstHasChanged = true
        return log.used > 0
      end
    end
    return false
  end

  -- reaching is the stamp of the first cell with which the usage adds up to the amount.
  local function reaching(log, key, amount)
    local low = log.first
    -- No cell is empty, so the amount is reached within that many.
    local high = min(log.last, log.first + amount - 1)
    local highCell
    while low < high do
      local middle = floor((low + high) / 2)
      local cell = readCells(log, key, middle, middle)
      if (amountAt(cell, 1 + TOTAL_OFFSET) - log.base) % TOTAL_WRAP >= amount then
        high = middle
        highCell = cell
      else
        low = middle + 1
      end
    end
    if high == log.last then
      return log.newestStamp
    end
    return instantAt(highCell or readCells(log, key, high, high), 1)
  end

  local function returnOf(log, term, key, amount)
    if amount == 1 then
      return log.oldestStamp + term.window
    end
    return reaching(log, key, amount) + term.window
  end

  local function add(log, term, _, cost)
    log.used = log.used + cost
    log.changedBy = term
    local newestStamp = log.newestStamp
    -- Stamps never go back, even if the clock does.
    if stamp <= newestStamp then
      return
    end
    log.newestStamp = stamp
    if newestStamp < term.cellStart then
      log.last = log.last + 1
    end
    if newestStamp < term.renewalStart and log.tail then
      log.needsLongerLife = true
    end
    if log.last == log.first then
      log.oldestStamp = stamp
      log.firstHasChanged = true
    end
  end

  local function addPast(log, term, key, cost)
    if term.due + term.window <= now then
      return
    end
    local cellLength = term.window / CELLS_IN_WINDOW
    local cellStart = term.due - term.due % cellLength
    local edit = beginEdit(log, key)
    while editor.lastStamp(edit) >= cellStart + cellLength do
      editor.takeHit(edit)
    end
    if editor.lastStamp(edit) >= cellStart then
      local hit = editor.takeHit(edit)
      hit.stamp = max(hit.stamp, term.due)
      hit.amount = hit.amount + cost
    else
      edit.hits[#edit.hits + 1] = { stamp = term.due, amount = cost }
    end
    endEdit(log, term, edit)
  end

  -- refund takes the cost from the cell that holds the instant term.due, or else the last, and then from older ones.
  local function refund(log, term, key)
    if log.used == 0 or term.due + term.window <= now then
      return
    end
    local edit = beginEdit(log, key)
    local left = term.cost
    while left > 0 and edit.length > 0 do
      local hit = editor.takeHit(edit)
      if editor.lastStamp(edit) < term.due then
        local part = min(left, hit.amount)
        hit.amount = hit.amount - part
        left = left - part
      end
    end
    endEdit(log, term, edit)
  end

  -- Loading and saving.

  local function discardLog(key, tail)
    discard(key, tail)
    return emptyLog()
  end

  -- load discards a key whose tail contradicts itself.
  local function load(term, key)
    local tail = try('GETRANGE', key, TAIL_START, TAIL_END)
    if tail == '' then
      return emptyLog()
    elseif #tail ~= TAIL_BYTES then
      return discardLog(key, tail)
    end
    local newestStamp, total, last, first, oldestStamp, base = unpackTail(tail)
    local used = (total - base) % TOTAL_WRAP
    local horizon = now - term.window
    if newestStamp <= horizon then
      return emptyLog()
    elseif oldestStamp > newestStamp or newestStamp > lastInstant then
      return discardLog(key, tail)
    elseif first < 1 or first > last then
      return discardLog(key, tail)
    elseif used == 0 or used > LARGEST_AMOUNT then
      return discardLog(key, tail)
    end
    local log = {
      used = used,
      first = first,
      last = last,
      oldestStamp = oldestStamp,
      newestStamp = newestStamp,
      base = base,
      tail = tail,
      changedBy = nil,
    }
    if oldestStamp <= horizon then
      local isSound = advance(log, key, horizon)
      if not isSound then
        return discardLog(key, tail)
      end
    end
    return log
  end

  -- lifeOf is the key's PX argument. Most logs of a call were last charged in it, so theirs is worked out once.
  local livesByWindow = {}
  local function lifeOf(log, window)
    local span = window + window / RENEWALS_IN_WINDOW
    if log.newestStamp ~= stamp then
      return lifeUntil(log.newestStamp + span)
    end
    livesByWindow[window] = livesByWindow[window] or lifeUntil(stamp + span)
    return livesByWindow[window]
  end

  local function save(log, term, key)
    if log.used == 0 then
      call('DEL', key)
      return
    end
    local first = log.first
    local last = log.last
    if not log.tail or first > SPARE_CELLS + (last - first) * SPARE_SHARE then
      local whole = liveCells(log, key) .. packTrailer(log, 1, last - first + 1)
      call('SET', key, whole, 'PX', lifeOf(log, term.window))
      return
    end
    call('SETRANGE', key, offsets[last] or offsetOf(last), packTail(log))
    -- A full Redis stops a script only at its first write, and never stops PEXPIRE. If that came first, the SETRANGE
    -- would pass too, and Redis would grow past its maxmemory.
    if log.needsLongerLife then
      call('PEXPIRE', key, lifeOf(log, term.window))
    end
  end

  return { returnOf = returnOf, add = add, addPast = addPast, refund = refund, load = load, save = save }
end

