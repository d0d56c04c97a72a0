-- A token bucket is an instant (7), the whole tokens taken since (6), and the tokens regained in a window (6).
-- So rounding never piles up.
meters[TOKEN_BUCKET] = function()
  local function restart(s, t)
    s.since, s.regained, s.rate = max(stamp, s.since), 0, max(t.limit, 1)
  end

  local function returnOf(s, t, amount)
    return s.since + min(ceil((s.regained + amount) * t.window / s.rate), 2 * MAX_WINDOW)
  end

  return {
    load = function(key, t)
      local s, text = { used = 0, since = 0, regained = 0, rate = 0, changed = false }, call('GET', key)
      if text then
        local since, rate = instantAt(text, 1), amountAt(text, 14)
        local elapsed = max(0, now - since)
        local regained, windows = floor(elapsed * rate / t.window), floor(elapsed / t.window)
        s.used = max(0, amountAt(text, 8) - regained)
        if s.used > 0 then
          -- Folding whole windows into `since` keeps the numbers small.
          s.since, s.regained, s.rate = since + windows * t.window, regained - windows * rate, rate
        end
      end
      return s
    end,
    -- Only this algorithm stores its limit, so only it must hear of a new one.
    follow = function(s, t)
      if s.used == 0 then
        restart(s, t)
      elseif t.limit ~= s.rate and t.limit > 0 and t.mode ~= PEEK then
        restart(s, t)
        s.changed = t
      end
    end,
    add = function(s, t, cost)
      s.used, s.changed = s.used + cost, t
    end,
    refund = function(s, t)
      -- What has come back since a reservation is not given back twice.
      local back = floor(max(0, now - t.at) * s.rate / t.window)
      s.used, s.changed = max(0, s.used - max(0, t.cost - back)), t
    end,
    returnOf = returnOf,
    save = function(s, t, key)
      if s.used == 0 then
        call('DEL', key)
      else
        local text = packInstant(s.since) .. packAmount(s.regained + s.used) .. packAmount(s.rate)
        call('SET', key, text, 'PX', lifeUntil(returnOf(s, t, s.used)))
      end
    end,
  }
end
