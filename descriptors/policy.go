// Package descriptors is the policy. It loads and validates policy files, and plans which buckets a request touches.
//
// A loaded Policy never changes, and planning is pure.
package descriptors

import (
	"slices"
	"time"

	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

// Set is all the policies under one path.
type Set struct {
	// Policies is sorted by domain.
	Policies []*Policy
	// Warnings are about what loads, and may not do what its author meant.
	Warnings yamlread.Mistakes

	byDomain map[string]*Policy
}

// Domain returns a domain's policy, or nil.
func (s *Set) Domain(name string) *Policy { return s.byDomain[name] }

// Policy is one domain.
type Policy struct {
	Domain string
	Chain  Chain
	// Classes is sorted by name. A domain in envoyproxy/ratelimit's format has one, which holds its rules.
	Classes []*Class
	// Tiers starts with StandardTier, and goes on from the least generous to the most.
	Tiers       []string
	Headers     HeaderStyle
	AuditActors bool
	// Refusal is for a request in no class.
	Refusal Refusal
	// NamedClients are the client ids in `callers`, in the order of the file.
	NamedClients []string

	fingerprint string
	classes     map[string]*Class
	routes      router
	usage       *router
	callers     callerIndex
	// tierRank orders the tiers by generosity.
	tierRank map[string]int
	// rules is set for envoyproxy/ratelimit's format.
	rules *ruleTree
}

// HasRules reports whether the domain is in envoyproxy/ratelimit's format.
func (p *Policy) HasRules() bool { return p.rules != nil }

// Fingerprint is Chain.Fingerprint, computed once.
func (p *Policy) Fingerprint() string { return p.fingerprint }

// Class returns a class by name, or nil.
func (p *Policy) Class(name string) *Class { return p.classes[name] }

// StandardTier is the tier of every caller who has no other.
const StandardTier = "standard"

// HeaderStyle says how RateLimit-* headers are written.
type HeaderStyle string

// The header styles.
const (
	HeadersUnix    HeaderStyle = "unix"
	HeadersSeconds HeaderStyle = "seconds"
	HeadersNone    HeaderStyle = "none"
)

// Refusal is the format of a refusal's body.
type Refusal string

// The formats.
const (
	RefusalProblem Refusal = "problem"
	RefusalOAuth   Refusal = "oauth"
	RefusalJSONRPC Refusal = "jsonrpc"
	RefusalMCP     Refusal = "mcp"
	// RefusalBare has no body, as in envoyproxy/ratelimit.
	RefusalBare Refusal = ""
)

// FailureMode is what happens to a request while the store gives no answer.
type FailureMode string

// The failure modes.
const (
	FailOpen   FailureMode = "open"
	FailLocal  FailureMode = "local"
	FailClosed FailureMode = "closed"
)

// Class is a kind of route with its limits.
type Class struct {
	Name   string
	Routes []*Route
	Hosts  []string
	Limits []*Limit
	// Anonymous takes over when a request has no verified identity.
	Anonymous      *Class
	Guard          bool
	Refusal        Refusal
	OnStoreFailure FailureMode
	// Tools gives the cost of a tools/call by the tool's name in lower case.
	Tools map[string]int64
	// Counter counts the class's requests, whoever sends them.
	Counter store.Spec
}

// enforces is false for no class, and for one whose limits are all in shadow.
func (c *Class) enforces() bool {
	return c != nil && slices.ContainsFunc(c.Limits, func(l *Limit) bool { return !l.Shadow })
}

// counterWindow is the span of a class's request counter.
const counterWindow = time.Minute

// Limit is one ceiling of a class.
type Limit struct {
	Name     string
	Per      Per
	OnlyWith string
	// Counts is a JSON-RPC method, for a limit that counts messages.
	Counts string
	Charge *Charge
	// Shadow is also true for every limit of a shadow class.
	Shadow bool
	Shared string
	Spec   store.Spec
	Label  store.Label
	// Origin is set for a rule in envoyproxy/ratelimit's format.
	Origin *RuleOrigin

	amounts map[string]Amount
}

// Amount is a limit's size for one tier.
type Amount struct {
	Limit int64
	// Burst is for token buckets.
	Burst     int64
	Unlimited bool
}

// Amount returns the size for one of the policy's tiers, with all multipliers applied.
func (l *Limit) Amount(tier string) Amount { return l.amounts[tier] }

// InFlight reports whether the limit counts requests at once, not in a window.
func (l *Limit) InFlight() bool { return l.Spec.Algorithm == store.InFlight }

// ReadsRegistration reports whether the limit's buckets come from a client registration's body.
func (l *Limit) ReadsRegistration() bool {
	return slices.Contains(l.Per.Names, PerSoftware) || slices.Contains(l.Per.Names, PerRedirectHost)
}

// ReadsBody reports whether the limit waits for the body stage.
func (l *Limit) ReadsBody() bool { return l.Counts != "" || l.ReadsRegistration() }

// Charge says what a response costs: what Source holds, or else one for each of Statuses.
type Charge struct {
	Source   CostSource
	Statuses []int
}
