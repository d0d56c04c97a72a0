package limiter

import (
	"context"
	"errors"
	"math/rand/v2"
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
func (l *Limiter) enforce(ctx context.Context, d *Decision) {
	if len(d.Plan.Buckets) == 0 {
		return
	}
	if d.Stage == descriptors.StageLimit {
		if slices.ContainsFunc(d.Plan.Uses, func(use descriptors.Use) bool { return use.Limit.InFlight() }) {
			d.lease = store.Lease(rand.Uint64() | 1)
		}
		if d.Plan.ChargesLater && l.nearsStatusLimit(ctx, d) {
			l.pause(ctx, chargePause)
		}
	}
	l.ask(ctx, d)
	for _, pause := range releasePauses {
		if d.Reason == TooManyInFlight && l.pause(ctx, pause) {
			l.ask(ctx, d)
		}
	}
}

// nearsStatusLimit reports whether one or two responses that are not settled yet could fill a bucket.
func (l *Limiter) nearsStatusLimit(ctx context.Context, d *Decision) bool {
	var looks []store.Bucket
	for i, b := range d.Plan.Buckets {
		if charge := d.Plan.Uses[i].Limit.Charge; charge != nil && len(charge.Statuses) > 0 && b.Mode == store.Take {
			b.Mode = store.Peek
			looks = append(looks, b)
		}
	}
	if len(looks) == 0 {
		return false
	}
	result, _ := l.options.Store.Decide(ctx, store.Op{Buckets: looks}) // The decision itself meets any failure.
	for i, state := range result.States {
		if state.Fits && looks[i].Capacity()-state.Used <= 2 {
			return true
		}
	}
	return false
}

func (l *Limiter) pause(ctx context.Context, d time.Duration) bool {
	if l.options.Clock != nil {
		return false
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *Limiter) ask(ctx context.Context, d *Decision) {
	d.Reason, d.Refusing, d.ShadowRefusing, d.Quota, d.RetryAfter = Allowed, None, None, Quota{}, 0
	op := store.Op{Buckets: d.Plan.Buckets, Lease: d.lease, PassesInOutage: d.Plan.Class.OnStoreFailure == descriptors.FailOpen}
	decider := l.options.Store
	result, err := decider.Decide(ctx, op)
	if d.StoreError = err; err != nil {
		// A flood must not switch the limiter off, whatever the policy says about outages.
		if d.Plan.Class.OnStoreFailure != descriptors.FailLocal && !errors.Is(err, store.ErrOverloaded) {
			d.States = nil
			d.failWithoutStore()
			return
		}
		decider = l.local
		result, _ = decider.Decide(ctx, op) // Memory never fails.
	}
	d.States, d.Now = result.States, result.Now
	d.judge()
	if result.Admitted && !d.Reason.Passes() {
		d.refundExactRules(ctx, decider)
	}
}

func (d *Decision) failWithoutStore() {
	switch {
	case !slices.ContainsFunc(d.Plan.Uses, func(use descriptors.Use) bool { return !use.Limit.Shadow }):
	case d.Plan.Class.OnStoreFailure == descriptors.FailClosed:
		d.Reason = StoreUnavailable
		var wait time.Duration
		if down, ok := errors.AsType[*store.UnavailableError](d.StoreError); ok {
			wait = down.RetryAfter
		}
		d.retryAfter(wait)
	default:
		d.Reason = FailedOpen
	}
}

// refundExactRules covers the one refusal that the store cannot see coming: that of all quota rules together.
func (d *Decision) refundExactRules(ctx context.Context, decider store.Store) {
	var refunds []store.Bucket
	for i, b := range d.Plan.Buckets {
		if b.Mode == store.Take {
			b.Mode = store.Refund
			refunds = append(refunds, b)
			d.States[i].Used -= b.Cost
		}
	}
	if len(refunds) > 0 {
		_, d.StoreError = decider.Decide(ctx, store.Op{Buckets: refunds})
	}
}
