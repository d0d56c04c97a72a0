-- Leases are a sorted set of names, by the instant when each expires.
meters[IN_FLIGHT] = function()
  local function returnOf(s, _, amount, key)
    local rank = min(amount, s.used) - 1
    return min(LAST_INSTANT, tonumber(call('ZRANGE', key, rank, rank, 'WITHSCORES')[2]))
  end

  local function add(s, t, _, key)
    s.used = s.used + call('ZADD', key, digits(stamp + t.window), t.lease)
    call('PEXPIRE', key, lifeUntil(returnOf(s, t, s.used, key)))
  end

  return {
    load = function(key)
      local expired = try('ZREMRANGEBYSCORE', key, '-inf', digits(now))
      if type(expired) ~= 'number' then
        discard(key, expired)
      end
      return { used = call('ZCARD', key), changed = false }
    end,
    add = add,
    addPast = add,
    refund = function(s, t, key)
      s.used = s.used - call('ZREM', key, t.lease)
    end,
    returnOf = returnOf,
  }
end
