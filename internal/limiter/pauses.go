package limiter

import (
	"context"
	"slices"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// Envoy settles a request while its client is already sending the next. These pauses let the settling come first,
// so that a client who waits for each response finds its slot free and its last response charged.
var releasePauses = []time.Duration{10 * time.Millisecond, 60 * time.Millisecond}

const (
	chargePause = 25 * time.Millisecond
	// unsettledResponses is how many of one client's responses may be on their way to the store.
	unsettledResponses = 2
)

// retryForSlot asks again for a request that lacks only a slot.
func (l *Limiter) retryForSlot(ctx context.Context, d *Decision, op store.Op) {
	if d.Reason != TooManyInFlight {
		return
	}
	again := slices.Clone(d.Buckets)
	for i := range again {
		if again[i].Mode.AlwaysCharges() {
			// The first try has charged it.
			again[i].Cost = 0
		}
	}
	// A refusal by the shared store stands unless that store lifts it.
	if d.StoreError == nil {
		op.Fallback = store.NoFallback
	}
	for _, length := range releasePauses {
		if d.Reason != TooManyInFlight || !l.pause(ctx, length, op.Deadline) {
			return
		}
		result, err := l.ask(ctx, op, again)
		if err != nil {
			return
		}
		d.judge(result)
	}
}

// pauseForCharges pauses when the responses that are not settled yet could fill a limit on statuses.
func (l *Limiter) pauseForCharges(ctx context.Context, d *Decision, op store.Op) {
	if !d.Needs.Charge {
		return
	}
	// The look includes the other windows, so that a remembered refusal on any of them spares this call to Redis.
	var look []descriptors.Bucket
	for _, b := range d.Buckets {
		if b.Mode == store.Take && !b.Limit.InFlight() {
			b.Cost = 0
			look = append(look, b)
		}
	}
	if !slices.ContainsFunc(look, countsStatuses) {
		return
	}
	op.Fallback = fallbacks[d.Class.OnStoreFailure]
	result, err := l.ask(ctx, op, look)
	if err != nil || !result.Admitted {
		return
	}
	for i, b := range look {
		if countsStatuses(b) && b.Capacity()-result.States[i].Used <= unsettledResponses {
			l.pause(ctx, chargePause, op.Deadline)
			return
		}
	}
}

func countsStatuses(b descriptors.Bucket) bool {
	return b.Limit.Charge != nil && b.Limit.Charge.ByStatus()
}

// pause reports whether it has waited, which it does only if that leaves as much time again to ask the store.
func (l *Limiter) pause(ctx context.Context, length time.Duration, deadline time.Time) bool {
	isSimulated := l.options.Clock != nil
	if isSimulated || time.Until(deadline) < length+length {
		return false
	}
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
