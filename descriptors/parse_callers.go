package descriptors

import (
	"net/netip"
	"slices"
	"strings"

	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
)

// Messages here never quote what a rule matches: they reach the log, and it may be a token id or an address.
func (p *policyParser) parseCaller(node yamlread.Node) {
	fields := node.Fields(callerKeys...)
	matchKeys := append(slices.Clone(callerEntries), PerIP)
	given := slices.DeleteFunc(slices.Clone(matchKeys), func(key string) bool { return !fields.Get(key).Present() })
	if len(given) != 1 {
		node.Errorf("a caller must match on exactly one of %s", strings.Join(matchKeys, ", "))
		return
	}
	var match callerMatch
	if given[0] == PerIP {
		fields.Forbid("an address has no issuer", "iss")
		match.network = parseNetwork(fields.Get(PerIP))
	} else {
		match.entry, match.issuer = given[0], p.parseCallerIssuer(fields.Get("iss"))
		match.value, _ = fields.Get(given[0]).Required("alice").Word()
	}
	if match.entry == EntryClientID && !p.namedClients[match.value] {
		p.namedClients[match.value] = true
		p.policy.NamedClients = append(p.policy.NamedClients, match.value)
	}
	if !p.policy.callers.add(match, p.parseCallerRule(fields)) {
		node.Errorf("an earlier item gives this caller another tier: keep one")
	}
}

func (p *policyParser) parseCallerRule(fields yamlread.Fields) (rule callerRule) {
	if fields.Get("exempt").Bool(false) {
		rule.standing = Exempt
	}
	if fields.Get("suspended").Bool(false) {
		rule.standing = Suspended
	}
	tier, tiered := fields.Get("tier").Word()
	if rule.tier = tier; tiered && !slices.Contains(p.policy.Tiers, tier) {
		fields.Get("tier").Errorf("there is no tier %q: %s", tier, display.Suggest(tier, p.policy.Tiers))
	}
	if !tiered && !fields.Get("exempt").Present() && !fields.Get("suspended").Present() {
		fields.Errorf("say what holds for this caller: suspended: true, exempt: true or tier: NAME")
	}
	return rule
}

func (p *policyParser) parseCallerIssuer(node yamlread.Node) string {
	identity := p.policy.Chain.Identity
	var names []string
	for _, issuer := range identity.Issuers {
		names = append(names, issuer.Name)
	}
	name, given := node.Word()
	switch {
	case !given && len(names) > 1 && identity.Metadata.Namespace != "":
		node.Warnf("without iss this matches only callers from your own filter, and none with a JWT")
		return noIssuer
	case !given && len(names) > 1:
		node.Errorf("the policy has several issuers, whose names for callers may collide: add iss:")
	case !given || len(names) == 0 || slices.Contains(names, name):
	case identity.Metadata.Namespace != "":
		node.Warnf("identity.jwt has no issuer %q, so this matches only if your own filter sets that iss", name)
	default:
		node.Errorf("identity.jwt has no issuer %q: %s", name, display.Suggest(name, names))
	}
	return name
}

func parseNetwork(node yamlread.Node) netip.Prefix {
	text, ok := node.Word()
	if address, err := netip.ParseAddr(text); err == nil {
		// An IPv6 subscriber has a whole /64, as in buckets.
		address = address.WithZone("").Unmap()
		return netip.PrefixFrom(address, min(address.BitLen(), 64)).Masked()
	}
	network, err := netip.ParsePrefix(text)
	if ok && (err != nil || network.Addr().Is4In6()) {
		node.Errorf("ip must be an address or a network, such as 203.0.113.7 or 198.51.100.0/24")
	}
	return network.Masked()
}
