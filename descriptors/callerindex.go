package descriptors

import (
	"cmp"
	"net/netip"
	"slices"
)

// callerEntries are what `callers` can match on besides ip. Where several give a tier, the first decides.
var callerEntries = []string{EntryTokenID, EntrySubject, EntryClientID, EntryOwnerID, EntryOrgID}

// callerMatch has either an entry and its value, or a network. An empty issuer matches any.
type callerMatch struct {
	entry, value, issuer string
	network              netip.Prefix
}

// noIssuer matches the callers who have none.
const noIssuer = "\x00"

type callerRule struct {
	standing Standing
	tier     string
}

// callerIndex finds a caller's rules in a time that does not grow with their number.
type callerIndex struct {
	rules map[callerMatch]callerRule
	// prefixLengths is ascending.
	prefixLengths []int
}

// add reports false when the match has another tier already.
func (index *callerIndex) add(match callerMatch, rule callerRule) bool {
	if index.rules == nil {
		index.rules = map[callerMatch]callerRule{}
	}
	earlier := index.rules[match]
	if rule.tier == "" {
		rule.tier = earlier.tier
	}
	index.rules[match] = callerRule{max(rule.standing, earlier.standing), rule.tier}
	if at, known := slices.BinarySearch(index.prefixLengths, match.network.Bits()); match.network.IsValid() && !known {
		index.prefixLengths = slices.Insert(index.prefixLengths, at, match.network.Bits())
	}
	return earlier.tier == "" || earlier.tier == rule.tier
}

// apply goes from the widest match to the narrowest, so the narrowest tier stands.
func (index *callerIndex) apply(c *Caller) {
	if len(index.rules) == 0 {
		return
	}
	try := func(match callerMatch) {
		rule, found := index.rules[match]
		c.Standing = max(c.Standing, rule.standing)
		if rule.tier != "" {
			c.Tier, c.TierSource = rule.tier, TierByCallers
		}
		if found && match.entry == EntryClientID {
			c.NamedClient = match.value
		}
	}
	for _, bits := range index.prefixLengths {
		if network, _ := c.Address.Prefix(bits); network.IsValid() {
			try(callerMatch{network: network})
		}
	}
	for _, entry := range slices.Backward(callerEntries) {
		if value := c.Entries.Get(entry); value != "" {
			try(callerMatch{entry: entry, value: value})
			try(callerMatch{entry: entry, value: value, issuer: cmp.Or(c.Issuer, noIssuer)})
		}
	}
}
