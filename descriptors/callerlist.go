package descriptors

import (
	"cmp"
	"net/netip"
	"slices"
)

// CallerEntries are what `callers` can match on besides ip, from the narrowest to the widest.
var CallerEntries = []string{EntryTokenID, EntrySubject, EntryClientID, EntryOwnerID, EntryOrgID}

// The issuers that an item of `callers` can have besides a name.
const (
	AnyIssuer = ""
	// NoIssuer matches only the callers who have none.
	NoIssuer = "\x00"
)

// CallerTerms is what `callers` says of a caller.
type CallerTerms struct {
	Suspended, Exempt bool
	// Tier is empty when the item gives none.
	Tier string
}

// CallerList is `callers`. It finds a caller's terms in a time that does not grow with the number of items.
// The zero value is an empty list.
type CallerList struct {
	// byValue has a map for each entry and issuer, so that a long list does not repeat those in every key.
	byValue   map[entryOfIssuer]map[string]CallerTerms
	byNetwork map[netip.Prefix]CallerTerms
	// prefixLengths is ascending.
	prefixLengths []int
}

type entryOfIssuer struct {
	entry, issuer string
}

// AddEntry lists the callers who have this entry from this issuer. It reports false if they have another tier.
func (list *CallerList) AddEntry(entry Entry, issuer string, terms CallerTerms) (sameTier bool) {
	if list.byValue == nil {
		list.byValue = map[entryOfIssuer]map[string]CallerTerms{}
	}
	group := entryOfIssuer{entry: entry.Key, issuer: issuer}
	if list.byValue[group] == nil {
		list.byValue[group] = map[string]CallerTerms{}
	}
	return addTerms(list.byValue[group], entry.Value, terms)
}

// AddNetwork lists the callers in a network. It reports false if that network has another tier.
func (list *CallerList) AddNetwork(network netip.Prefix, terms CallerTerms) (sameTier bool) {
	if list.byNetwork == nil {
		list.byNetwork = map[netip.Prefix]CallerTerms{}
	}
	at, listed := slices.BinarySearch(list.prefixLengths, network.Bits())
	if network.IsValid() && !listed {
		list.prefixLengths = slices.Insert(list.prefixLengths, at, network.Bits())
	}
	return addTerms(list.byNetwork, network, terms)
}

func addTerms[Key comparable](list map[Key]CallerTerms, key Key, terms CallerTerms) (sameTier bool) {
	earlier := list[key]
	list[key] = earlier.with(terms)
	return earlier.Tier == "" || earlier.Tier == list[key].Tier
}

// with joins two items. The later one's tier stands, and a suspension or an exemption from either.
func (t CallerTerms) with(later CallerTerms) CallerTerms {
	return CallerTerms{
		Suspended: t.Suspended || later.Suspended,
		Exempt:    t.Exempt || later.Exempt,
		Tier:      cmp.Or(later.Tier, t.Tier),
	}
}

// apply goes from the widest match to the narrowest, so the narrowest tier stands.
func (list *CallerList) apply(caller *Caller) {
	terms := list.termsByNetwork(caller.Address)
	if len(list.byValue) > 0 {
		terms = terms.with(list.termsByEntries(caller))
	}
	caller.Suspended = terms.Suspended
	caller.Exempt = terms.Exempt && !terms.Suspended
	if terms.Tier != "" {
		caller.Tier = terms.Tier
		caller.TierSource = TierByCallers
	}
}

func (list *CallerList) termsByNetwork(address netip.Addr) CallerTerms {
	var terms CallerTerms
	for _, bits := range list.prefixLengths {
		if network, _ := address.Prefix(bits); network.IsValid() {
			terms = terms.with(list.byNetwork[network])
		}
	}
	return terms
}

// termsByEntries also sets the caller's NamedClient.
func (list *CallerList) termsByEntries(caller *Caller) CallerTerms {
	var terms CallerTerms
	for _, entry := range slices.Backward(CallerEntries) {
		value := caller.Entries.Get(entry)
		if value == "" {
			continue
		}
		for _, issuer := range [...]string{AnyIssuer, cmp.Or(caller.Issuer, NoIssuer)} {
			listed, found := list.byValue[entryOfIssuer{entry: entry, issuer: issuer}][value]
			terms = terms.with(listed)
			if found && entry == EntryClientID {
				caller.NamedClient = value
			}
		}
	}
	return terms
}
