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
	// byValue has a map for each scope, so that a long list does not repeat its entry and issuer in every key.
	byValue   map[callerScope]map[string]callerRule
	byNetwork map[netip.Prefix]callerRule
	// prefixLengths is ascending.
	prefixLengths []int
}

type callerScope struct {
	entry, issuer string
}

// add reports false when the match has another tier already.
func (index *callerIndex) add(match callerMatch, rule callerRule) bool {
	if index.byValue == nil {
		index.byValue = map[callerScope]map[string]callerRule{}
		index.byNetwork = map[netip.Prefix]callerRule{}
	}
	if match.entry == "" {
		at, known := slices.BinarySearch(index.prefixLengths, match.network.Bits())
		if match.network.IsValid() && !known {
			index.prefixLengths = slices.Insert(index.prefixLengths, at, match.network.Bits())
		}
		return mergeCallerRule(index.byNetwork, match.network, rule)
	}
	scope := callerScope{match.entry, match.issuer}
	if index.byValue[scope] == nil {
		index.byValue[scope] = map[string]callerRule{}
	}
	return mergeCallerRule(index.byValue[scope], match.value, rule)
}

func mergeCallerRule[K comparable](rules map[K]callerRule, key K, rule callerRule) (sameTier bool) {
	earlier := rules[key]
	tier := cmp.Or(rule.tier, earlier.tier)
	rules[key] = callerRule{max(rule.standing, earlier.standing), tier}
	return earlier.tier == "" || earlier.tier == tier
}

// apply goes from the widest match to the narrowest, so the narrowest tier stands.
func (index *callerIndex) apply(c *Caller) {
	for _, bits := range index.prefixLengths {
		if network, _ := c.Address.Prefix(bits); network.IsValid() {
			index.byNetwork[network].apply(c)
		}
	}
	if len(index.byValue) == 0 {
		return
	}
	for _, entry := range slices.Backward(callerEntries) {
		value := c.Entries.Get(entry)
		if value == "" {
			continue
		}
		for _, issuer := range [...]string{"", cmp.Or(c.Issuer, noIssuer)} {
			rule, found := index.byValue[callerScope{entry, issuer}][value]
			rule.apply(c)
			if found && entry == EntryClientID {
				c.NamedClient = value
			}
		}
	}
}

func (rule callerRule) apply(c *Caller) {
	c.Standing = max(c.Standing, rule.standing)
	if rule.tier != "" {
		c.Tier, c.TierSource = rule.tier, TierByCallers
	}
}
