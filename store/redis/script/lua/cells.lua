-- The cells of a sliding log, as they are stored. Each is a stamp, and then the running total of usage.
local CELL_BYTES <const> = INSTANT_BYTES + AMOUNT_BYTES
local TOTAL_OFFSET <const> = INSTANT_BYTES
-- Running totals wrap around at this number. Their differences do not.
local TOTAL_WRAP <const> = BYTE ^ AMOUNT_BYTES

-- A change to an older cell moves the totals of all that follow. So an edit takes cells off the end as hits,
-- each a stamp and an amount, and packs them anew when it is done. It has:
--
--   cells    the packed cells
--   base     the running total before the first
--   length   how many of their bytes are still untouched
--   hits     what follows those, newest first
--
-- Few calls need these functions, so they are made on first use.
local function newEditor()
  local function begin(cells, base)
    return { cells = cells, base = base, length = #cells, hits = {} }
  end

  local function lastTotal(edit)
    if edit.length == 0 then
      return edit.base
    end
    return amountAt(edit.cells, edit.length - CELL_BYTES + 1 + TOTAL_OFFSET)
  end

  -- lastStamp is that of the newest untouched cell, or 0 when there is none.
  local function lastStamp(edit)
    if edit.length == 0 then
      return 0
    end
    return instantAt(edit.cells, edit.length - CELL_BYTES + 1)
  end

  -- takeHit turns the newest untouched cell into a hit, which the caller may change.
  local function takeHit(edit)
    local hitStamp = lastStamp(edit)
    local total = lastTotal(edit)
    edit.length = edit.length - CELL_BYTES
    local hit = { stamp = hitStamp, amount = (total - lastTotal(edit)) % TOTAL_WRAP }
    edit.hits[#edit.hits + 1] = hit
    return hit
  end

  -- pack returns the packed cells and their usage. A hit with no amount left gets no cell.
  local function pack(edit)
    local parts = { sub(edit.cells, 1, edit.length) }
    local total = lastTotal(edit)
    for i = #edit.hits, 1, -1 do
      local hit = edit.hits[i]
      if hit.amount > 0 then
        total = (total + hit.amount) % TOTAL_WRAP
        parts[#parts + 1] = packInstant(hit.stamp) .. packAmount(total)
      end
    end
    return table.concat(parts), (total - edit.base) % TOTAL_WRAP
  end

  return { begin = begin, lastStamp = lastStamp, takeHit = takeHit, pack = pack }
end

