package redis

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/memory"
)

const (
	// localBytes holds about 120,000 light callers.
	localBytes = 24 << 20
	// strayMemory is for how long one stray release shows that they stray.
	strayMemory = time.Minute
)

// local is what this replica has admitted by itself. It is kept after it is paid to the server,
// so that a second failure within a window gives nobody a second budget.
type local struct {
	counts *memory.Store
	now    func() time.Time
	// strayAt is when a release last came for another replica's slot, in Unix microseconds.
	strayAt atomic.Int64
}

func newLocal(now func() time.Time) *local {
	return &local{counts: memory.New(memory.Options{MaxBytes: localBytes, Clock: now}), now: now}
}

// releasesStray reports whether the gateway sends a release to any replica, and not to the one that gave the slot.
// A slot that is taken here may then never be freed here, and would lock its caller out.
func (l *local) releasesStray() bool {
	return l.now().Sub(time.UnixMicro(l.strayAt.Load())) < strayMemory
}

// decide judges the buckets, and charges those that the verdict so far and its own allow.
func (l *local) decide(ctx context.Context, buckets []store.Bucket, lease store.Lease, soFar verdict) store.Result {
	buckets = slices.Clone(buckets)
	var uncounted []int
	for i := range buckets {
		b := &buckets[i]
		switch {
		case freedAtAnyMoment(b) && b.Mode != store.Refund && b.Limit > 0 && l.releasesStray():
			b.Mode = store.Peek
			uncounted = append(uncounted, i)
		case b.Mode == store.Take && soFar == refused, b.Mode == store.Shadow && soFar != allFit:
			b.Mode = store.Peek
		}
	}
	result, _ := l.counts.Decide(ctx, store.Op{Buckets: buckets, Lease: lease}) // Memory never fails.
	for _, i := range uncounted {
		result.States[i] = unknownState
	}
	return result
}

// lowerTo follows a reset or a refund, so that the next failure does not refuse a caller for usage that is gone.
func (l *local) lowerTo(b store.Bucket, used int64) {
	if freedAtAnyMoment(&b) {
		return
	}
	b.Mode = store.Peek
	b.Cost = l.decide(context.Background(), []store.Bucket{b}, 0, allFit).States[0].Used - used
	if b.Cost > 0 {
		b.Mode = store.Refund
		l.decide(context.Background(), []store.Bucket{b}, 0, allFit)
	}
}

// release frees the job's slots here too, in case they were taken during a failure that is over.
func (l *local) release(ctx context.Context, j *job) {
	var slots []store.Bucket
	for i := range j.Buckets {
		if b := &j.Buckets[i]; b.Mode == store.Refund && freedAtAnyMoment(b) {
			slots = append(slots, *b)
		}
	}
	switch {
	case len(slots) == 0:
	case j.Lease.IsOwn():
		l.decide(ctx, slots, j.Lease, allFit)
	default:
		l.strayAt.Store(l.now().UnixMicro())
	}
}
