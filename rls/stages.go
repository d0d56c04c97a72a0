package rls

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
	"envoy-rls/internal/limiter"
	"envoy-rls/rls/ticket"
)

// decide takes the step that a call is for. The ticket may be nil.
func (s *service) decide(ctx context.Context, r *request) (*limiter.Decision, *limiter.Ticket) {
	if r.err != nil {
		return s.limiter.Refuse(r.Domain, limiter.BadCall), nil
	}
	policy := s.limiter.Policy(r.Domain)
	if policy == nil || policy.Chain == nil {
		// No chain is made for this domain, so an entry called stage is an entry like any other.
		return s.limiter.Admit(ctx, &r.Request, descriptors.Capabilities{})
	}

	r.Fingerprint = r.Entry(chain.EntryChain)
	switch chain.Stage(r.Entry(chain.EntryStage)) {
	case chain.StageGuard:
		return s.limiter.Guard(ctx, &r.Request)
	case chain.StageRelease, chain.StageCharge, chain.StageRejected:
		s.settle(ctx, r.Descriptors)
		return settled(policy), nil
	default:
		r.CredentialRejected = isRejectedJWT(r.Entry(chain.EntryAuthError))
		return s.limiter.Admit(ctx, &r.Request, capabilitiesOf(&r.Request))
	}
}

// capabilitiesOf trusts only the generated chain to come back with a body or a response.
func capabilitiesOf(r *descriptors.Request) descriptors.Capabilities {
	if r.Fingerprint == "" {
		return descriptors.Capabilities{}
	}
	return descriptors.FullCapabilities
}

// Envoy's jwt_authn filter gives these messages for a request that has no JWT to reject.
const (
	envoyNoCredential    = "Jwt is missing"
	envoyOtherCredential = "Jwt is not in the form"
)

func isRejectedJWT(message string) bool {
	return message != "" && message != envoyNoCredential && !strings.HasPrefix(message, envoyOtherCredential)
}

// ending is one ticket with all that a call says of its request's end.
type ending struct {
	ticket  string
	outcome descriptors.Outcome
}

// settle takes the call at a request's end. That has a descriptor for each thing to do, so a release and a charge come
// with the same ticket twice. They are settled together, and the slot is never free before the charge is made.
func (s *service) settle(ctx context.Context, sent []descriptors.Descriptor) {
	var endings []ending
	for _, descriptor := range sent {
		next := endingOf(descriptor.Entries)
		at := slices.IndexFunc(endings, func(e ending) bool { return e.ticket == next.ticket })
		switch {
		case at < 0:
			endings = append(endings, next)
		case next.outcome != descriptors.Outcome{}:
			endings[at] = next
		}
	}
	for _, end := range endings {
		if t, err := ticket.Decode(end.ticket, s.limiter); err == nil {
			s.limiter.Settle(ctx, t, end.outcome)
		}
	}
}

// endingOf has no ticket for a descriptor of any other stage.
func endingOf(entries descriptors.Entries) ending {
	switch chain.Stage(entries.Get(chain.EntryStage)) {
	case chain.StageRelease:
		return ending{ticket: entries.Get(chain.KeyLease)}
	case chain.StageCharge:
		status, _ := strconv.Atoi(entries.Get(chain.EntryStatus)) // A request that got no response has none.
		response := &descriptors.Response{Status: status, Costs: entries}
		return ending{ticket: entries.Get(chain.KeyCharge), outcome: descriptors.Outcome{Response: response}}
	case chain.StageRejected:
		return ending{ticket: entries.Get(chain.KeyGuarded), outcome: descriptors.Outcome{CredentialRejected: true}}
	default:
		return ending{}
	}
}

// settled is the answer to that call, which Envoy drops.
func settled(policy *descriptors.Policy) *limiter.Decision {
	return &limiter.Decision{
		Step: limiter.StepSettle, Domain: policy.Domain, Policy: policy,
		Verdict: limiter.Verdict{Reason: limiter.Allowed},
	}
}
