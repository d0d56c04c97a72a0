package descriptors

import "envoy-rls/store"

// Outcome is how a request ended. The zero value is a request that got no response.
type Outcome struct {
	Response *Response
	// CredentialRejected is for a request that passed a guard, and was then turned away for its credential.
	CredentialRejected bool
}

// Response is what a request was answered with, as far as limits care.
type Response struct {
	Status int
	// Costs has each value as the application wrote it, under the name that CostSource.Entry gives.
	Costs Entries
}

// PlanSettle adds what a request's end does to the deferred buckets. Slots are released whatever the outcome.
func PlanSettle(deferred []Bucket, outcome Outcome, plan *Plan) {
	for _, b := range deferred {
		switch {
		case b.Limit.InFlight():
			plan.add(b, 1, store.Refund)
		case outcome.CredentialRejected && b.Limit.IsGuarded():
			plan.add(b, 1, store.Record)
		case outcome.Response != nil && b.Limit.Charge != nil:
			if cost := b.Limit.Charge.CostOf(outcome.Response); cost > 0 {
				plan.add(b, cost, store.Record)
			}
		}
	}
}
