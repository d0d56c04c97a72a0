-- Twin: store/memory/leases.go.
--
-- Leases are the slots of requests in flight. The key is a sorted set of their names, scored by when each expires.
-- Every change is written at once, so there is nothing to save.

-- This is where the score is in the reply to ZRANGE WITHSCORES for one member.
local SCORE <const> = 2

local function leasesMethods()
  -- The algorithm.

  -- A full Redis stops a script only at its first write, and never stops a deletion. So this deletes only when a
  -- lease has expired, or every call would get past maxmemory.
  local function advance(key, firstExpiry)
    if firstExpiry <= now then
      call('ZREMRANGEBYSCORE', key, '-inf', decimal(now))
    end
  end

  local function returnOf(leases, _, key, amount)
    local rank = min(amount, leases.used) - 1
    local lease = call('ZRANGE', key, rank, rank, 'WITHSCORES')
    return min(lastInstant, tonumber(lease[SCORE]))
  end

  local function add(leases, term, key)
    local added = call('ZADD', key, decimal(stamp + term.window), term.lease)
    leases.used = leases.used + added
    local lastExpiry = returnOf(leases, term, key, leases.used)
    call('PEXPIRE', key, lifeUntil(lastExpiry))
  end

  local function refund(leases, term, key)
    local removed = call('ZREM', key, term.lease)
    leases.used = leases.used - removed
  end

  -- Loading.

  local function load(_, key)
    local first = try('ZRANGE', key, '0', '0', 'WITHSCORES')
    if first.err then
      discard(key, first)
    end
    if not first[SCORE] then
      return { used = 0 }
    end
    advance(key, tonumber(first[SCORE]))
    return { used = call('ZCARD', key) }
  end

  return { returnOf = returnOf, add = add, addPast = add, refund = refund, load = load }
end

