-- A key that holds something else than a bucket is deleted, so that its bucket starts afresh and the call goes on.

-- No bucket holds a later instant or a larger amount. A value that does was written by something else.
local lastInstant = now + MAX_WINDOW + DAY
local LARGEST_AMOUNT <const> = 2 * MAX_USED

-- discarded is the set of the keys that were deleted.
local discarded = {}

-- discard takes what reading the key gave. An error that is not about the key's type ends the call.
local function discard(key, content)
  local readFailed = type(content) == 'table'
  if readFailed and not string.find(content.err, 'WRONGTYPE', 1, true) then
    error(content)
  end
  call('DEL', key)
  discarded[key] = true
end

