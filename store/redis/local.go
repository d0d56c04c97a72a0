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
	// foreignReleaseLife is for how long a release of another replica's slot stops this one from counting slots.
	foreignReleaseLife = time.Minute
)

// localCounts is what this replica has admitted by itself. It is kept after it is paid to the server,
// so that a second failure within a window gives nobody a second budget.
type localCounts struct {
	counts *memory.Store
	clock  *clock
	// foreignReleaseAt is when a release last came for another replica's slot, in Unix microseconds.
	foreignReleaseAt atomic.Int64
	// lastDecidedAt is the time in the latest result that the server did not decide, in Unix microseconds.
	lastDecidedAt atomic.Int64
}

func newLocalCounts(c *clock) *localCounts {
	return &localCounts{counts: memory.New(memory.Options{MaxBytes: localBytes, Clock: c.serverNow}), clock: c}
}

// decide judges the buckets, and charges those that the verdict so far and its own allow.
// It only looks at a correction, which correct has made already.
func (l *localCounts) decide(
	ctx context.Context, buckets []store.Bucket, lease store.Lease, verdictSoFar store.Verdict,
) store.Result {
	buckets = slices.Clone(buckets)
	var uncounted []int
	for i := range buckets {
		b := &buckets[i]
		if l.cannotCount(b) {
			uncounted = append(uncounted, i)
			b.Mode = store.Peek
		} else if isRuledOut(b, verdictSoFar) || b.IsCorrection() {
			b.Mode = store.Peek
		}
	}
	result := l.apply(ctx, lease, buckets...)
	for _, i := range uncounted {
		result.States[i] = unknownState
	}
	return result
}

// isRuledOut reports whether the verdict so far already forbids the bucket's charge.
func isRuledOut(b *store.Bucket, verdict store.Verdict) bool {
	switch b.Mode {
	case store.Take:
		return verdict == store.Refused
	case store.Shadow:
		return verdict != store.AllFit
	default:
		return false
	}
}

func (l *localCounts) apply(ctx context.Context, lease store.Lease, buckets ...store.Bucket) store.Result {
	result, _ := l.counts.Decide(ctx, store.Op{Buckets: buckets, Lease: lease}) // Memory never fails.
	return result
}

// cannotCount reports whether the bucket asks for a slot while the gateway sends releases to any replica.
// A slot that is taken here may then never be freed here, and would lock its caller out.
func (l *localCounts) cannotCount(b *store.Bucket) bool {
	mayGetSlot := countsSlots(b) && b.Mode != store.Refund && b.Limit > 0
	if !mayGetSlot {
		return false
	}
	lastForeignRelease := time.UnixMicro(l.foreignReleaseAt.Load())
	return l.clock.serverNow().Sub(lastForeignRelease) < foreignReleaseLife
}

// lowerTo follows a reset or a refund, so that the next failure does not refuse a caller for usage that is gone.
func (l *localCounts) lowerTo(b store.Bucket, used int64) {
	if countsSlots(&b) {
		return
	}
	usedHere := l.used(context.Background(), b)
	if usedHere > used {
		b.Mode = store.Refund
		b.ChargedAt = time.Time{}
		b.Cost = usedHere - used
		l.apply(context.Background(), store.NoLease, b)
	}
}

func (l *localCounts) used(ctx context.Context, b store.Bucket) int64 {
	b.Mode = store.Peek
	return l.apply(ctx, store.NoLease, b).States[0].Used
}

func (l *localCounts) noteDecision(at time.Time) {
	for {
		last := l.lastDecidedAt.Load()
		if at.UnixMicro() <= last || l.lastDecidedAt.CompareAndSwap(last, at.UnixMicro()) {
			return
		}
	}
}

// correct gives back here what may have been reserved here, even if that failure is over, and marks those buckets.
// It cannot tell such a reservation from one that the server took before the failure. Neither gives back more than
// it took, so here and on the server together the caller gains nothing.
func (l *localCounts) correct(ctx context.Context, op *operation) {
	for i := range op.Buckets {
		b := &op.Buckets[i]
		mayBeReservedHere := b.IsCorrection() && b.ChargedAt.UnixMicro() <= l.lastDecidedAt.Load()
		if mayBeReservedHere && l.used(ctx, *b) > 0 {
			b.FollowsLateCharge = true
			l.apply(ctx, store.NoLease, *b)
		}
	}
}

// release frees the operation's slots here too, in case they were taken during a failure that is over.
func (l *localCounts) release(ctx context.Context, op *operation) {
	var releases []store.Bucket
	for i := range op.Buckets {
		if b := &op.Buckets[i]; isRelease(b) {
			releases = append(releases, *b)
		}
	}
	if len(releases) == 0 {
		return
	}
	if op.Lease.IsOwn() {
		l.apply(ctx, op.Lease, releases...)
	} else {
		l.foreignReleaseAt.Store(l.clock.serverNow().UnixMicro())
	}
}
