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
    -- It deletes only what has expired, since a full server takes any write that follows a deletion.
    load = function(key)
      local oldest = try('ZRANGE', key, '0', '0', 'WITHSCORES')
      if oldest.err then
        discard(key, oldest)
      end
      if not oldest[1] then
        return { used = 0, changed = false }
      end
      if tonumber(oldest[2]) <= now then
        call('ZREMRANGEBYSCORE', key, '-inf', digits(now))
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
