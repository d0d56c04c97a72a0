-- Leases are a sorted set of names, by the instant when each expires.
meters[IN_FLIGHT] = function()
  local function returnOf(s, _, amount, key)
    local rank = min(amount, s.used) - 1
    return tonumber(call('ZRANGE', key, rank, rank, 'WITHSCORES')[2])
  end

  return {
    load = function(key)
      call('ZREMRANGEBYSCORE', key, '-inf', digits(now))
      return { used = call('ZCARD', key), changed = false }
    end,
    add = function(s, t, _, key)
      s.used = s.used + call('ZADD', key, digits(stamp + t.window), t.lease)
      call('PEXPIRE', key, lifeUntil(returnOf(s, t, s.used, key)))
    end,
    refund = function(s, t, key)
      s.used = s.used - call('ZREM', key, t.lease)
    end,
    returnOf = returnOf,
  }
end
