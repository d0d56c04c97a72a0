package remote

import (
	"context"
	"slices"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/memory"
)

// localBytes holds about 120,000 light callers.
const localBytes = 24 << 20

// local is what this replica has admitted by itself. It is kept after it is paid to the server,
// so that a second failure within a window gives nobody a second budget.
type local struct {
	counts *memory.Store
}

func newLocal(clock func() time.Time) *local {
	return &local{counts: memory.New(memory.Options{MaxBytes: localBytes, Clock: clock})}
}

// decide judges the buckets, and charges those that the verdict so far and its own allow.
func (l *local) decide(ctx context.Context, buckets []store.Bucket, lease store.Lease, soFar verdict) []store.State {
	buckets = slices.Clone(buckets)
	for i := range buckets {
		b := &buckets[i]
		takeIsRefused := b.Mode == store.Take && soFar == refused
		shadowIsRefused := b.Mode == store.Shadow && soFar != allFit
		if takeIsRefused || shadowIsRefused {
			b.Mode = store.Peek
		}
	}
	result, _ := l.counts.Decide(ctx, store.Op{Buckets: buckets, Lease: lease}) // Memory never fails.
	return result.States
}

// release frees the job's slots here too, in case they were taken during a failure that is over.
func (l *local) release(ctx context.Context, j *job) {
	var slots []store.Bucket
	for i := range j.Buckets {
		if b := &j.Buckets[i]; b.Mode == store.Refund && freedAtAnyMoment(b) {
			slots = append(slots, *b)
		}
	}
	if len(slots) > 0 {
		l.decide(ctx, slots, j.Lease, allFit)
	}
}
