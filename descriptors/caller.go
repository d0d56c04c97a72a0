package descriptors

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"envoy-rls/internal/display"
	"envoy-rls/jwtclaims"
)

// Caller is who sends a request, as the policy sees it.
type Caller struct {
	Entries Entries
	// Verified is true when the request has any claim.
	Verified bool
	Issuer   string
	// Address is not valid when the request has none that can be trusted.
	Address netip.Addr
	Tier    string
	// TierSource says where the tier came from.
	TierSource TierSource
	Standing   Standing
	// NamedClient is the client id, if `callers` names it.
	NamedClient string
}

// TierSource is why a caller has their tier.
type TierSource string

// The sources of a tier.
const (
	TierByDefault TierSource = "default"
	TierByClaim   TierSource = "claim"
	TierByCallers TierSource = "callers"
)

// Standing is the operator's word on a caller. A later one outranks an earlier.
type Standing uint8

// The standings.
const (
	Ordinary Standing = iota
	Exempt
	Suspended
)

// UnknownAddress is the one bucket of all requests without an address.
const UnknownAddress = "unknown"

func (p *Policy) callerOf(entries Entries) Caller {
	entries = p.withPlainClaims(entries)
	c := Caller{Entries: entries, Issuer: entries.Get(EntryIssuer), Tier: StandardTier, TierSource: TierByDefault}
	c.Verified = p.HasClaims(entries)
	if issuers := p.Chain.Identity.Issuers; c.Issuer == "" && len(issuers) == 1 {
		c.Issuer = issuers[0].Name
	}
	c.Address = parseAddress(entries.Get(p.AddressEntry()))
	if claim := entries.Get(EntryTrustTier); claim != "" {
		for _, tier := range jwtclaims.Values(claim) {
			if rank, known := p.tierRank[tier]; known && (c.TierSource == TierByDefault || rank > p.tierRank[c.Tier]) {
				c.Tier, c.TierSource = tier, TierByClaim
			}
		}
	}
	p.callers.apply(&c)
	return c
}

// withPlainClaims undoes what Envoy has done to the claims' values. It changes only a copy.
func (p *Policy) withPlainClaims(entries Entries) Entries {
	fromChain, copied := entries.Get(EntryChain) != "", false
	for i, e := range entries {
		source := p.claimSource(e.Key)
		if source == nil {
			continue
		}
		value := e.Value
		if source.IsWrapped() && fromChain {
			value = jwtclaims.Unwrap(value)
		} else if !source.IsWrapped() && p.mayBeNumber(source) {
			value = jwtclaims.InDigits(value)
		}
		if value == e.Value {
			continue
		}
		if !copied {
			entries, copied = slices.Clone(entries), true
		}
		entries[i].Value = value
	}
	return entries
}

// mayBeNumber is false for an entry that only a JWT's sub or jti can fill. Envoy takes those only as text.
func (p *Policy) mayBeNumber(source *jwtclaims.Source) bool {
	isText := func(path jwtclaims.Path) bool { return len(path) == 1 && (path[0] == "sub" || path[0] == "jti") }
	return p.Chain.Identity.Metadata.Namespace != "" || len(source.Paths) != 1 || !isText(source.Paths[0])
}

// HasClaims reports whether the entries are those of a verified identity.
func (p *Policy) HasClaims(entries Entries) bool {
	return slices.ContainsFunc(entries, func(e Entry) bool { return e.Value != "" && p.IsClaim(e.Key) })
}

// TypedEntry reads an entry as a person gives it: ip stands for the entry of the address, and a name that
// no request to the domain can carry is an error.
func (p *Policy) TypedEntry(key, value string) (Entry, error) {
	if p.HasRules() {
		return Entry{key, value}, nil
	}
	if key == PerIP {
		key = p.AddressEntry()
	}
	known := append([]string{EntryMethod, EntryPath, EntryHost, EntryRouteClass, PerIP, p.AddressEntry()}, p.IdentityEntries()...)
	switch {
	case !slices.Contains(known, key):
		return Entry{}, fmt.Errorf("requests to %s have no entry %q: %s", p.Domain, key, display.Suggest(key, known))
	case key == EntryRouteClass && p.classes[value] == nil:
		return Entry{}, fmt.Errorf("there is no class %q: %s", value, display.Suggest(value, slices.Sorted(maps.Keys(p.classes))))
	}
	return Entry{key, value}, nil
}

// IdentityEntries are the claims and the headers.
func (p *Policy) IdentityEntries() (names []string) {
	for _, claim := range p.Chain.Identity.Claims {
		names = append(names, claim.Entry)
	}
	for _, header := range p.Chain.Identity.Headers {
		names = append(names, header.Entry)
	}
	return names
}

// AddressEntry names the entry that holds the trusted address.
func (p *Policy) AddressEntry() string {
	if p.Chain.Identity.IP.Header != "" {
		return EntryForwardedIP
	}
	return EntryRemoteAddress
}

// IsClaim reports whether only a verified identity can fill the entry.
func (p *Policy) IsClaim(entry string) bool { return p.claimSource(entry) != nil }

func (p *Policy) claimSource(entry string) *jwtclaims.Source {
	claims := p.Chain.Identity.Claims
	for i := range claims {
		if claims[i].Entry == entry {
			return &claims[i]
		}
	}
	return nil
}

func (p *Policy) isHeader(entry string) bool {
	return slices.ContainsFunc(p.Chain.Identity.Headers, func(h HeaderSource) bool { return h.Entry == entry })
}

// parseAddress takes one address, with or without a port, and nothing else.
func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	// A zone may be any text, and so could hide a list.
	if text == "" || strings.Contains(text, ",") {
		return netip.Addr{}
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.WithZone("").Unmap()
}

// Network is the caller's `ip`. One IPv6 subscriber has a whole /64.
func (c *Caller) Network() string {
	switch {
	case !c.Address.IsValid():
		return UnknownAddress
	case c.Address.Is4():
		return c.Address.String()
	default:
		return netip.PrefixFrom(c.Address, 64).Masked().String()
	}
}
