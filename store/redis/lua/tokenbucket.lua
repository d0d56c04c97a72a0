-- A token bucket is an instant (7), the whole tokens taken since (6), and the tokens regained in a window (6).
-- So rounding never piles up.
--
-- What is earned is measured in parts: a token has as many as its window has microseconds, and so each microsecond
-- earns `rate` of them. After a change of rate, the parts that were earned before the instant follow (7).
meters[TOKEN_BUCKET] = function()
  local TAKEN_AT = 1 + INSTANT_BYTES
  local RATE_AT = TAKEN_AT + AMOUNT_BYTES
  local HEAD_START_AT = RATE_AT + AMOUNT_BYTES
  local SIZE = HEAD_START_AT - 1

  local function earned(s)
    return max(0, now - s.since) * s.rate + s.headStart
  end

  local function returnOf(s, t, amount)
    return s.since + min(ceil(((s.regained + amount) * t.window - s.headStart) / s.rate), 2 * MAX_WINDOW)
  end

  -- Returns nothing for a text that is no token bucket.
  local function parse(text, t)
    if type(text) ~= 'string' or #text ~= SIZE and #text ~= SIZE + INSTANT_BYTES then
      return
    end
    local s = {
      since = instantAt(text, 1), used = amountAt(text, TAKEN_AT), rate = amountAt(text, RATE_AT),
      headStart = #text > SIZE and instantAt(text, HEAD_START_AT) or 0, regained = 0, changed = false,
    }
    if s.since <= LAST_INSTANT and s.used <= LARGEST_AMOUNT and s.rate > 0 and s.headStart < t.window then
      return s
    end
  end

  local function load(key, t)
    local text = try('GET', key)
    local s = parse(text, t)
    if not s then
      if text then
        discard(key, text)
      end
      return { since = 0, used = 0, rate = 0, headStart = 0, regained = 0, changed = false }
    end
    local regained = floor(earned(s) / t.window)
    -- Folding whole windows into `since` keeps the numbers small.
    local windows = floor(max(0, now - s.since) / t.window)
    s.used = max(0, s.used - regained)
    s.since, s.regained = s.since + windows * t.window, regained - windows * s.rate
    return s
  end

  -- Only this algorithm stores its limit, so only it must hear of a new one.
  local function follow(s, t)
    if s.used == 0 then
      s.since, s.regained, s.rate, s.headStart = stamp, 0, max(t.limit, 1), 0
    elseif t.limit ~= s.rate and t.limit > 0 and t.mode ~= PEEK then
      s.headStart = math.fmod(earned(s), t.window)
      s.since, s.regained, s.rate, s.changed = max(now, s.since), 0, t.limit, t
    end
  end

  local function add(s, t, cost)
    s.used, s.changed = s.used + cost, t
  end

  -- What is left of a cost once the bucket has had from `t.at` until `instant` to regain it.
  local function leftOf(cost, s, t, instant)
    return max(0, cost - floor(max(0, instant - t.at) * s.rate / t.window))
  end

  return {
    load = load,
    follow = follow,
    add = add,
    -- From `since` on, all that the bucket has regained went to other usage.
    addPast = function(s, t, cost)
      add(s, t, leftOf(cost, s, t, s.since))
    end,
    -- What has come back since a reservation is not given back twice.
    refund = function(s, t)
      s.used, s.changed = max(0, s.used - leftOf(t.cost, s, t, now)), t
      follow(s, t)
    end,
    returnOf = returnOf,
    save = function(s, t, key)
      if s.used == 0 then
        call('DEL', key)
        return
      end
      local text = packInstant(s.since) .. packAmount(s.regained + s.used) .. packAmount(s.rate)
      if s.headStart > 0 then
        text = text .. packInstant(s.headStart)
      end
      call('SET', key, text, 'PX', lifeUntil(returnOf(s, t, s.used)))
    end,
  }
end
