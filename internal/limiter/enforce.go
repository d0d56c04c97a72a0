package limiter

import (
	"context"
	"slices"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// Envoy settles a request while its client is already sending the next. These pauses let the settling win.
var (
	releasePauses = []time.Duration{10 * time.Millisecond, 60 * time.Millisecond}
	chargePause   = 25 * time.Millisecond
)

// enforce asks the store about the plan's buckets, and completes the decision.
func (l *Limiter) enforce(ctx context.Context, d *Decision, deadline time.Time) {
	if len(d.Plan.Buckets) == 0 {
		return
	}
	op := store.Op{Buckets: d.Plan.Buckets, Fallback: fallbacks[d.Plan.Class.OnStoreFailure], Deadline: deadline}
	if d.Stage == descriptors.StageLimit {
		if slices.ContainsFunc(d.Plan.Uses, func(use descriptors.Use) bool { return use.Limit.InFlight() }) {
			d.lease = store.NewLease()
		}
		if d.Plan.ChargesLater && l.nearsStatusLimit(ctx, d, op) {
			l.pause(ctx, chargePause, deadline)
		}
	}
	op.Lease = d.lease
	result, err := l.options.Store.Decide(ctx, op)
	if err != nil {
		d.failWithoutStore(err)
		l.recordResponseCosts(ctx, d, op)
		return
	}
	d.judge(result)
	l.awaitSlot(ctx, d, op)
	if result.Admitted && !d.Reason.Passes() {
		l.refundExactRules(ctx, d, op)
	}
}

var fallbacks = map[descriptors.FailureMode]store.Fallback{
	descriptors.FailLocal:  store.LocalAlways,
	descriptors.FailOpen:   store.LocalInOverload,
	descriptors.FailClosed: store.NoFallback,
}

// awaitSlot looks again for a request that lacks only a slot.
func (l *Limiter) awaitSlot(ctx context.Context, d *Decision, op store.Op) {
	if d.Reason != TooManyInFlight {
		return
	}
	// What is charged even on a refusal has been charged.
	op.Buckets = slices.Clone(op.Buckets)
	for i := range op.Buckets {
		if b := &op.Buckets[i]; b.Mode == store.Tally || b.Mode == store.Record {
			b.Cost = 0
		}
	}
	// The store's refusal stands unless the store itself lifts it.
	if d.StoreError == nil {
		op.Fallback = store.NoFallback
	}
	for _, pause := range releasePauses {
		if d.Reason != TooManyInFlight || !l.pause(ctx, pause, op.Deadline) {
			return
		}
		result, err := l.options.Store.Decide(ctx, op)
		if err != nil {
			return
		}
		d.judge(result)
	}
}

// nearsStatusLimit reports whether one or two responses that are not settled yet could fill a bucket.
// It looks at the other windows too, so that the store can answer for a spent caller from memory.
func (l *Limiter) nearsStatusLimit(ctx context.Context, d *Decision, op store.Op) bool {
	const unsettled = 2
	var byStatus []int
	op.Buckets = nil
	for i, b := range d.Plan.Buckets {
		limit := d.Plan.Uses[i].Limit
		if b.Mode != store.Take || limit.InFlight() {
			continue
		}
		if limit.Charge != nil && len(limit.Charge.Statuses) > 0 {
			byStatus = append(byStatus, len(op.Buckets))
		}
		b.Cost = 0
		op.Buckets = append(op.Buckets, b)
	}
	if len(byStatus) == 0 {
		return false
	}
	result, _ := l.options.Store.Decide(ctx, op) // The decision itself meets any failure.
	nearsLimit := func(i int) bool { return op.Buckets[i].Capacity()-result.States[i].Used <= unsettled }
	return result.Admitted && slices.ContainsFunc(byStatus, nearsLimit)
}

// pause reports whether it has waited, which it does only if that leaves time to ask the store.
func (l *Limiter) pause(ctx context.Context, length time.Duration, deadline time.Time) bool {
	if l.options.Clock != nil || time.Until(deadline) < 2*length {
		return false
	}
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *Decision) failWithoutStore(err error) {
	d.StoreError = err
	switch {
	case !slices.ContainsFunc(d.Plan.Uses, func(use descriptors.Use) bool { return !use.Limit.Shadow }):
	case d.Plan.Class.OnStoreFailure == descriptors.FailClosed:
		d.Reason = StoreUnavailable
		d.retryAfter(0)
	default:
		d.Reason = FailedOpen
	}
}

// recordResponseCosts keeps the costs that another gateway reports after a response, when the store has not decided.
// They are spent whatever the answer, and the store takes a Record even while it is away.
func (l *Limiter) recordResponseCosts(ctx context.Context, d *Decision, op store.Op) {
	op.Buckets = nil
	for i, b := range d.Plan.Buckets {
		if b.Mode == store.Tally && d.Plan.Uses[i].Limit.Charge != nil {
			b.Mode = store.Record
			op.Buckets = append(op.Buckets, b)
		}
	}
	if len(op.Buckets) > 0 {
		_, _ = l.options.Store.Decide(ctx, op)
	}
}

// refundExactRules covers the one refusal that the store cannot see coming: that of all quota rules together.
func (l *Limiter) refundExactRules(ctx context.Context, d *Decision, op store.Op) {
	op.Buckets = nil
	for i, b := range d.Plan.Buckets {
		if b.Mode == store.Take {
			b.Mode = store.Refund
			op.Buckets = append(op.Buckets, b)
			d.States[i].Used -= b.Cost
		}
	}
	if len(op.Buckets) > 0 {
		_, _ = l.options.Store.Decide(ctx, op) // After an error the store owes the refund.
	}
}
