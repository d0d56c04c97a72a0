package ticket

import (
	"slices"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

// replan gives a ticket of the first release all the buckets that its caller has in its classes today.
// Each step then takes those that are its own. As in that release, a caller who is no longer counted has none.
func (e *envelope) replan(l *limiter.Limiter) *limiter.Ticket {
	t := &e.ticket
	policy := l.Policy(t.Domain)
	if policy == nil {
		return t
	}
	matched := t.Class
	for _, name := range []string{matched.AlsoMatched, matched.Matched} {
		var plan descriptors.Plan
		request := descriptors.NewRequest(t.Domain, t.Caller.With(descriptors.EntryRouteClass, name))
		policy.Engine.PlanAdmit(request, descriptors.FullCapabilities, &plan)
		if plan.Matched != nil && plan.Matched.Name == name {
			t.Buckets = slices.Concat(plan.Deferred, plan.Buckets, t.Buckets)
			t.Class = limiter.TicketClassOf(&plan.Match)
		}
	}
	t.Class.AlsoMatched = matched.AlsoMatched
	return t
}
