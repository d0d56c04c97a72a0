package descriptors

import "envoy-rls/store"

// The steps after Admit match nothing again. They plan from the buckets that were deferred, so a request ends in the
// buckets in which it began, whatever has happened to the policy since.

// PlanBody adds the deferred buckets that waited for the body, to a plan that has its caller and its cost.
func (e *ClassEngine) PlanBody(deferred []Bucket, body *BodyFacts, plan *Plan) {
	for _, b := range deferred {
		cost := plan.Cost
		if b.Limit.Counts != "" {
			cost = body.Costs[b.Limit.Counts]
		}
		hasNothingToCount := b.Limit.Counts != "" && cost <= 0
		switch {
		case !b.Limit.ReadsBody() || hasNothingToCount:
		case b.Owner.IsKnown():
			plan.Add(b, cost, b.Limit.ModeBefore())
		default:
			e.addRegistration(b, cost, body, plan)
		}
	}
}

// addRegistration adds a bucket for each redirect host, or one where the registration has none.
func (e *ClassEngine) addRegistration(b Bucket, cost int64, body *BodyFacts, plan *Plan) {
	hosts := body.RedirectHosts
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	for _, host := range hosts {
		b.Owner = e.ownerOf(b.Limit.Per, &plan.Caller, registration{software: body.Software, redirectHost: host})
		if b.Owner.IsKnown() {
			plan.Add(b, cost, b.Limit.ModeBefore())
		}
	}
}

// PlanUsage adds a look at each deferred bucket, to a plan that has its caller.
func (e *ClassEngine) PlanUsage(deferred []Bucket, plan *Plan) {
	for _, b := range deferred {
		if !b.Owner.IsKnown() {
			b.Owner = e.namedOwnerOf(b.Limit.Per, &plan.Caller)
		}
		if b.Owner.IsKnown() {
			plan.Add(b, 0, store.Peek)
		}
	}
}

// Outcome is how a request ended. The zero value is a request that got no response.
type Outcome struct {
	Response *Response
	// CredentialRejected is for a request that passed a guard, and was then turned away for its credential.
	CredentialRejected bool
}

// PlanSettle adds what a request's end does to the deferred buckets. Slots are released whatever the outcome.
func PlanSettle(deferred []Bucket, outcome Outcome, plan *Plan) {
	for _, b := range deferred {
		switch {
		case b.Limit.InFlight():
			plan.Add(b, 1, store.Refund)
		case outcome.CredentialRejected && b.Limit.IsGuarded():
			plan.Add(b, 1, store.Record)
		case outcome.Response != nil && b.Limit.Charge != nil:
			if cost := b.Limit.Charge.CostOf(outcome.Response); cost > 0 {
				plan.Add(b, cost, store.Record)
			}
		}
	}
}

// HighestPrices is for a request whose class was renamed or removed after it was admitted.
// Each tool costs the most that any class asks for it.
func (e *ClassEngine) HighestPrices() map[string]int64 {
	prices := map[string]int64{}
	for _, class := range e.Classes {
		for tool, price := range class.Tools {
			prices[tool] = max(prices[tool], price)
		}
	}
	return prices
}
