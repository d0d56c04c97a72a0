package descriptors

import "envoy-rls/store"

// PlanAdmit implements Engine.
func (e *ClassEngine) PlanAdmit(r *Request, gateway Capabilities, plan *Plan) {
	descriptor := r.merged()
	plan.Cost = r.CostOf(&descriptor)
	plan.Caller = e.callerOf(r, descriptor.Entries)
	query := routeOf(&plan.Caller)
	e.matchClass(query, plan)
	plan.IsUsageRoute = gateway.Answers && e.UsageRoute.match(query, query.path.resolved) != nil
	plan.Needs.Body = plan.IsUsageRoute
	if !plan.isCounted() {
		return
	}

	a := admission{
		plan: plan, gateway: gateway, isRefund: descriptor.Refund,
		statesCost: plan.Cost > 0 && (descriptor.CostStated || r.Cost > 1),
	}
	anyOwner := false
	for class := range plan.classes() {
		for _, limit := range class.Limits {
			cause := skipCause(limit, &plan.Caller, gateway)
			anyOwner = anyOwner || cause.namesOwner()
			if cause == notSkipped {
				a.add(e.bucketOf(limit, &plan.Caller))
			}
		}
	}
	plan.IdentityMissing = plan.Caller.Verified && !anyOwner && len(plan.Class.Limits) > 0
}

// admission says what one request wants of each of its buckets, now and later.
type admission struct {
	plan     *Plan
	gateway  Capabilities
	isRefund bool
	// statesCost means that the gateway gave a cost of its own, and not the usual 1.
	statesCost bool
}

func (a *admission) add(b Bucket) {
	waitsForBody := b.Limit.ReadsBody() && a.gateway.SendsBody
	waitsForResponse := b.Limit.Charge != nil && a.gateway.FollowsToEnd
	waits := waitsForBody || waitsForResponse || b.Limit.InFlight()
	// The usage route reports every bucket.
	if waits || a.plan.IsUsageRoute {
		a.plan.deferBucket(b)
	}

	switch {
	case a.isRefund && b.Limit.InFlight():
		// Only its ticket gives a slot back.
	case a.isRefund:
		a.plan.add(b, a.plan.Cost, store.Refund)
	case waitsForBody:
		a.plan.Needs.Body = true
	case waitsForResponse:
		// The cost is not known yet, so the request passes while anything is left.
		a.plan.Needs.Charge = true
		a.plan.add(b, 0, b.Limit.ModeIfItFits())
	case b.Limit.Charge != nil && a.statesCost:
		// A gateway that cannot follow a request reports, in a call of its own, what a response has cost.
		a.plan.add(b, a.plan.Cost, b.Limit.ModeAlways())
	default:
		a.plan.Needs.Release = a.plan.Needs.Release || b.Limit.InFlight()
		a.plan.add(b, a.plan.Cost, b.Limit.ModeIfItFits())
	}
}

// deferBucket leaves a bucket to the later steps. The owner of a registration's bucket waits for the body.
func (plan *Plan) deferBucket(b Bucket) {
	if b.Limit.ReadsRegistration() {
		b.Owner = Owner{}
	}
	plan.Deferred = appendOnce(plan.Deferred, b)
}
