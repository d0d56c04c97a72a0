// Package limiter decides requests: it plans with the policy, asks the store, and applies `on_store_failure`.
// Every outcome is a Decision, never an error.
package limiter

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/jwtclaims"
	"envoy-rls/store"
)

const (
	// decisionTime is all that a decision may take. The generated filters let a request pass after twice as long.
	decisionTime = 2500 * time.Millisecond
	// keysShare is the part of that time for which a decision waits for an issuer's keys.
	keysShare = 0.6
	// gatewayShare is the part of a gateway's own timeout that a decision may take, where that is less.
	gatewayShare = 0.75
)

// Observer hears of every decision. It must not block, or keep the decision.
type Observer interface {
	Decided(*Decision)
}

// ObserverFunc makes an Observer of a function.
type ObserverFunc func(*Decision)

// Decided implements Observer.
func (f ObserverFunc) Decided(d *Decision) { f(d) }

// Options needs only a store.
type Options struct {
	Store     store.Store
	Observers []Observer
	// Clock replaces time.Now, and on such simulated time the limiter never waits.
	Clock func() time.Time
}

// Limiter is safe for concurrent use.
type Limiter struct {
	options Options
	current atomic.Pointer[policies]
}

type policies struct {
	set       *descriptors.Set
	verifiers map[string]*jwtclaims.Verifier
}

// New returns a limiter that enforces set.
func New(set *descriptors.Set, options Options) *Limiter {
	l := &Limiter{options: options}
	l.SetPolicies(set)
	return l
}

// SetPolicies takes effect with the next decision. A domain whose identity is unchanged keeps its fetched keys.
func (l *Limiter) SetPolicies(set *descriptors.Set) {
	next, previous := &policies{set, map[string]*jwtclaims.Verifier{}}, l.current.Load()
	for _, policy := range set.Policies {
		identity := policy.Chain.Identity
		if len(identity.Issuers) == 0 {
			continue
		}
		if previous != nil && previous.verifiers[policy.Domain] != nil &&
			reflect.DeepEqual(identity, previous.set.Domain(policy.Domain).Chain.Identity) {
			next.verifiers[policy.Domain] = previous.verifiers[policy.Domain]
		} else {
			next.verifiers[policy.Domain] = jwtclaims.NewVerifier(identity.Issuers, identity.Claims)
		}
	}
	l.current.Store(next)
}

// Policies returns the set in force.
func (l *Limiter) Policies() *descriptors.Set { return l.current.Load().set }

func (l *Limiter) now() time.Time {
	if l.options.Clock != nil {
		return l.options.Clock()
	}
	return time.Now()
}

func (l *Limiter) observe(d *Decision) *Decision {
	for _, observer := range l.options.Observers {
		observer.Decided(d)
	}
	return d
}

// deadlineOf is the one deadline of a decision, over all its round trips and pauses.
func deadlineOf(ctx context.Context) time.Time {
	deadline := time.Now().Add(decisionTime)
	gateway, waits := ctx.Deadline()
	if !waits {
		return deadline
	}
	return slices.MinFunc([]time.Time{deadline, partWayTo(gateway, gatewayShare)}, time.Time.Compare)
}

func partWayTo(deadline time.Time, share float64) time.Time {
	now := time.Now()
	return now.Add(time.Duration(float64(deadline.Sub(now)) * share))
}

// Decide answers a gateway's call, whichever stage its entries name.
func (l *Limiter) Decide(ctx context.Context, r *descriptors.Request) *Decision {
	d := l.DecideInProcess(ctx, r)
	if d.Handover != nil {
		d.Ticket = d.Handover.encode(l.options.Store)
	}
	return d
}

// DecideInProcess is Decide for a caller that runs the later stages itself, and so needs no ticket as text.
func (l *Limiter) DecideInProcess(ctx context.Context, r *descriptors.Request) *Decision {
	current, deadline := l.current.Load(), deadlineOf(ctx)
	policy := current.set.Domain(r.Domain)
	if policy == nil || policy.HasRules() {
		return l.observe(l.decide(ctx, policy, r, deadline))
	}
	merged := r.Merged()
	switch stage := descriptors.Stage(merged.Entries.Get(descriptors.EntryStage)); stage {
	case descriptors.StageRelease, descriptors.StageRejected, descriptors.StageCharge:
		return l.settleCall(ctx, policy, r, deadline)
	case descriptors.StageGuard:
		return l.observe(l.guard(ctx, policy, r, deadline))
	}

	authFailed := isRejectedJWT(merged.Entries.Get(descriptors.EntryAuthError))
	if credential := merged.Entries.Get(descriptors.EntryAuthorization); credential != "" && current.verifiers[r.Domain] != nil {
		if policy.Chain.Guard {
			if d := l.guard(ctx, policy, r, deadline); !d.Reason.Passes() {
				return l.observe(d)
			}
		}
		keysCtx, cancel := context.WithDeadline(ctx, partWayTo(deadline, keysShare))
		caller, err := current.verifiers[r.Domain].Verify(keysCtx, l.now(), credential)
		cancel()
		authFailed = errors.Is(err, jwtclaims.ErrInvalid)
		if errors.Is(err, jwtclaims.ErrSeveral) {
			caller = jwtclaims.Caller{descriptors.EntryOddAuthorization: "true"}
		}
		r = withEntries(r, caller)
	}
	d := l.decide(ctx, policy, r, deadline)
	d.AuthFailed = authFailed && !d.Plan.Caller.Verified
	if chain := merged.Entries.Get(descriptors.EntryChain); chain != "" {
		d.StaleChain = chain != policy.Fingerprint()
	}
	l.handOn(ctx, d)
	return l.observe(d)
}

// withEntries returns a copy of the request that has one more descriptor.
func withEntries(r *descriptors.Request, values map[string]string) *descriptors.Request {
	var added descriptors.Descriptor
	for key, value := range values {
		added.Entries = append(added.Entries, descriptors.Entry{Key: key, Value: value})
	}
	return &descriptors.Request{Domain: r.Domain, Cost: r.Cost, Descriptors: append(slices.Clip(r.Descriptors), added)}
}

// isRejectedJWT reads Envoy's message, which it also sets when there is no credential or another kind of one.
func isRejectedJWT(message string) bool {
	return message != "" && message != "Jwt is missing" && !strings.HasPrefix(message, "Jwt is not in the form")
}

// Refuse answers a call that was not read whole.
func (l *Limiter) Refuse(domain string, reason Reason) *Decision {
	d := newDecision(l.Policies().Domain(domain), domain, descriptors.StageLimit)
	d.Reason = reason
	if reason == TooManyBodies {
		d.retryAfter(0)
	}
	return l.observe(d)
}

// Inspect reads the buckets that a request would touch, or with StageReset clears them. Nobody observes it.
func (l *Limiter) Inspect(ctx context.Context, r *descriptors.Request) *Decision {
	return l.inspect(ctx, r, time.Time{})
}

func (l *Limiter) inspect(ctx context.Context, r *descriptors.Request, deadline time.Time) *Decision {
	d := newDecision(l.Policies().Domain(r.Domain), r.Domain, r.Stage)
	if d.Policy == nil {
		return d
	}
	if d.Policy.Plan(r, &d.Plan); len(d.Plan.Buckets) > 0 {
		var result store.Result
		result, d.StoreError = l.options.Store.Decide(ctx, store.Op{Buckets: d.Plan.Buckets, Deadline: deadline})
		d.States, d.Now = result.States, result.Now
	}
	return d
}

func (l *Limiter) decide(
	ctx context.Context, policy *descriptors.Policy, r *descriptors.Request, deadline time.Time,
) *Decision {
	d := plan(policy, r)
	l.enforce(ctx, d, deadline)
	return d
}

// plan decides whatever needs no store.
func plan(policy *descriptors.Policy, r *descriptors.Request) *Decision {
	d := newDecision(policy, r.Domain, r.Stage)
	if policy == nil {
		return d
	}
	switch policy.Plan(r, &d.Plan); {
	case d.Plan.Caller.Standing == descriptors.Suspended:
		d.Reason = Suspended
	case d.Plan.Ambiguous:
		d.Reason = Ambiguous
	case d.Plan.Class == nil:
		d.Reason = Unmatched
	case d.Plan.Caller.Standing == descriptors.Exempt:
		d.Reason = Exempt
	}
	return d
}

// guard refuses only for a full bucket. All else is for the limit stage to say, once it knows the caller.
func (l *Limiter) guard(
	ctx context.Context, policy *descriptors.Policy, r *descriptors.Request, deadline time.Time,
) *Decision {
	look := &descriptors.Request{Domain: r.Domain, Descriptors: r.Descriptors, Stage: descriptors.StageGuard}
	d := l.decide(ctx, policy, look, deadline)
	if d.Reason == OverLimit {
		return d
	}
	d.Reason, d.Quota, d.Refusing, d.RetryAfter = Allowed, Quota{}, None, 0
	if d.Next.Rejected = len(d.Plan.Buckets) > 0; d.Next.Rejected {
		d.Handover = ticketOf(d)
	}
	return d
}
