package descriptors

import "envoy-rls/jwtclaims"

// The entries that only the generated filter chain sends.
const (
	// EntryChain carries Chain.Fingerprint on the limit filter's call.
	EntryChain = "chain"
	// EntryStage names every other call, with one of the Stage values.
	EntryStage = "stage"
	// EntryAuthError is present, on the limit filter's call, when Envoy has found a JWT wanting.
	EntryAuthError = "auth_error"
	// EntryHasAuthorization is "true" when the request has that header.
	EntryHasAuthorization = "has_authorization"
	// EntryOddAuthorization is present when more words follow a JWT in that header.
	EntryOddAuthorization = "odd_authorization"
	// EntryStatus is the response's status, on a StageCharge call.
	EntryStatus = "status"
)

// HeaderMaxBody gives the largest body in bytes, on the body stage's call.
const HeaderMaxBody = "x-envoy-rls-max-body"

// TokenParameter is the query parameter that may hold a JWT, by RFC 6750.
const TokenParameter = "access_token"

// Stage is the step of the filter chain that asks.
type Stage string

const (
	// StageLimit is the decision before the request. Its call has no stage entry.
	StageLimit Stage = ""
	// StageGuard looks at the anonymous bucket before a credential is verified.
	StageGuard Stage = "guard"
	// StageBody decides the limits that need the body.
	StageBody Stage = "body"
	// StageRelease gives back the slots of the ticket under KeyLease.
	StageRelease Stage = "release"
	// StageRejected charges the buckets that guard looked at, by the ticket under KeyGuarded.
	StageRejected Stage = "rejected"
	// StageCharge makes the charges of the ticket under KeyCharge.
	StageCharge Stage = "charge"
	// StageExplain plans the buckets of all stages at once. No filter can ask for it.
	StageExplain Stage = "explain"
	// StageInspect reads every bucket of a caller, and changes nothing. No filter can ask for it.
	StageInspect Stage = "inspect"
	// StageReset clears the buckets that are the caller's alone. No filter can ask for it.
	StageReset Stage = "reset"
)

// TicketNamespace is the dynamic metadata in which Envoy keeps what the rate-limit filters were told.
const TicketNamespace = "envoy.filters.http.ratelimit"

// The keys of the dynamic metadata through which one stage reaches a later one.
// Settle sends a ticket back in an entry with the name of its key.
const (
	KeyLease   = "lease"
	KeyGuarded = "guarded"
	KeyCharge  = "charge"
	// KeyDecided is true once limit has answered, under a policy with a guard.
	KeyDecided = "decided"
	// KeyBody is true when the body stage must run, and KeyTicket is then its ticket.
	KeyBody   = "body"
	KeyTicket = "ticket"
	// KeyBodyFacts is the Body in JSON, in the body stage's own metadata, for the access log.
	KeyBodyFacts = "envoy-rls.body"
)

// Chain is the part of a policy that Envoy's configuration depends on.
type Chain struct {
	Domain   string
	Identity Identity
	// Guard says whether any class has a guard.
	Guard bool
	// CostSources are the places that `charge` reads costs from, sorted and distinct.
	CostSources []CostSource
	// BodyHeaders are those of Identity that a limit needs together with the body.
	BodyHeaders []HeaderSource
}

// Identity says how Envoy establishes who calls.
type Identity struct {
	// Issuers is sorted by name.
	Issuers       []jwtclaims.Issuer
	RejectInvalid bool
	// Claims has every claim entry, iss and the defaults included, sorted by entry.
	Claims []jwtclaims.Source
	// Metadata holds claims from the operator's own filter, unless its Namespace is empty.
	// For each entry, a verified JWT's claim comes first.
	Metadata MetadataKey
	// Headers is sorted by entry.
	Headers []HeaderSource
	IP      IPSource
}

// MetadataKey is a place in Envoy's dynamic metadata. An empty Key is the whole namespace.
type MetadataKey struct {
	Namespace, Key string
}

// HeaderSource fills an entry from a request header, whose name is in lower case.
type HeaderSource struct {
	Entry, Header string
}

// IPSource says where the caller's address comes from. The zero value is the direct TCP peer.
type IPSource struct {
	// Resolved makes EntryRemoteAddress the address that Envoy resolves behind TrustedHops proxies.
	Resolved    bool
	TrustedHops int
	// Header is sent as EntryForwardedIP, with repeats joined, and alone gives the address.
	Header string
}

// CostSource is where a response's cost is found: a response header in lower case, or else dynamic metadata.
type CostSource struct {
	Header   string
	Metadata MetadataKey
}

// Entry names the entry that carries the cost on a StageCharge call.
func (s CostSource) Entry() string {
	if s.Header != "" {
		return "cost.header." + s.Header
	}
	return "cost.metadata." + s.Metadata.Namespace + ":" + s.Metadata.Key
}

// byOperator reports whether the stage is about a caller's buckets, not about a request.
func (s Stage) byOperator() bool { return s == StageInspect || s == StageReset }
