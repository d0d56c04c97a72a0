-- Twin: store/verdict.go. A verdict only ever grows: from ALL_FIT, through SHADOWS_REFUSED, to REFUSED.

-- verdictIfUnfit is the least that the verdict becomes when a bucket in this mode does not fit.
local function verdictIfUnfit(mode)
  if mode == TAKE or mode == TALLY then
    return REFUSED
  elseif mode == SHADOW then
    return SHADOWS_REFUSED
  end
  return ALL_FIT
end

-- unchargedFrom is the least verdict under which a bucket that waits for it is not charged.
local function unchargedFrom(mode, cost)
  if cost == 0 or mode == PEEK then
    return ALL_FIT
  elseif mode == SHADOW then
    return SHADOWS_REFUSED
  end
  return REFUSED
end

