package ticket

import (
	"slices"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

// firstChain is what the first release's filters can do.
var firstChain = descriptors.Capabilities{SendsBody: true, Follows: descriptors.InALastCall, Answers: true}

// replan gives a ticket of the first release the buckets that its caller has in its classes today, as that release
// would have. So a caller who is no longer counted has none.
func (e *envelope) replan(issuedBy limiter.Step, l *limiter.Limiter) *limiter.Ticket {
	t := &e.ticket
	policy := l.Policy(t.Domain)
	if policy == nil {
		return t
	}
	named := t.Class
	for _, name := range []string{named.AlsoMatched, named.Matched} {
		var plan descriptors.Plan
		request := descriptors.NewRequest(t.Domain, t.Caller.With(descriptors.EntryRouteClass, name))
		policy.Engine.PlanAdmit(request, firstChain, &plan)
		if plan.Matched == nil || plan.Matched.Name != name {
			continue
		}
		buckets := allBuckets(&plan)
		if issuedBy == limiter.StepGuard {
			buckets = guardedAmong(buckets, plan.Class, named.Matched)
		}
		t.Buckets = append(buckets, t.Buckets...)
		t.Class = limiter.TicketClassOf(&plan.Match)
	}
	t.Class.AlsoMatched = named.AlsoMatched
	return t
}

// allBuckets are in the order of the class's limits. Each later step takes those that are its own.
func allBuckets(plan *descriptors.Plan) []descriptors.Bucket {
	planned := slices.Concat(plan.Deferred, plan.Buckets)
	var buckets []descriptors.Bucket
	for _, limit := range plan.Class.Limits {
		at := slices.IndexFunc(planned, func(b descriptors.Bucket) bool { return b.Limit == limit })
		if at >= 0 {
			buckets = append(buckets, planned[at])
		}
	}
	return buckets
}

// guardedAmong keeps the buckets of a class that Guard would have looked at, on a route of the matched class.
func guardedAmong(buckets []descriptors.Bucket, class *descriptors.Class, matched string) []descriptors.Bucket {
	if !class.Guard || class.Name == matched {
		return nil
	}
	return slices.DeleteFunc(buckets, func(b descriptors.Bucket) bool { return !b.Limit.IsGuarded() })
}
