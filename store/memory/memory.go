// Package memory keeps buckets in this process.
//
// It is exact while the buckets fit in Options.MaxBytes. Past that it evicts, and an evicted bucket starts
// afresh; the least used go first, so that spent buckets outlast a flood of new callers.
package memory

import (
	"cmp"
	"context"
	"sync"
	"time"

	"envoy-rls/store"
)

// DefaultMaxBytes holds about 300,000 light callers.
const DefaultMaxBytes = 64 << 20

// Options has a working zero value.
type Options struct {
	// MaxBytes bounds the estimated size of all buckets.
	MaxBytes int
	// Clock replaces time.Now.
	Clock func() time.Time
}

// Store implements store.Store.
type Store struct {
	clock func() time.Time

	mu    sync.Mutex
	table table
	// operations numbers them, so that what one has claimed never counts for another.
	operations uint64
	// claims is kept between operations only to spare an allocation.
	claims []claim
}

// claim is a bucket that is judged in the first pass over an operation, and charged in the second.
type claim struct {
	entry *entry
	// demand is the room that it needs, with the earlier costs on the same bucket.
	demand int64
}

// New returns an empty store.
func New(options Options) *Store {
	s := &Store{clock: options.Clock, table: newTable(cmp.Or(options.MaxBytes, DefaultMaxBytes))}
	if s.clock == nil {
		s.clock = time.Now
	}
	return s
}

// Close implements store.Store.
func (s *Store) Close() error { return nil }

// Identify implements store.Store.
func (s *Store) Identify(b *store.Bucket) store.ID { return s.table.identify(b) }

// Decide implements store.Store. It never fails.
func (s *Store) Decide(_ context.Context, op store.Op) (store.Result, error) {
	result := store.Result{Admitted: true, States: make([]store.State, len(op.Buckets))}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock().UnixMicro()
	result.Now = time.UnixMicro(now)

	shadowsFit := true
	s.claims = s.claims[:0]
	s.operations++
	for i := range op.Buckets {
		b, state := &op.Buckets[i], &result.States[i]
		s.claims = append(s.claims, s.judge(b, state, op.Lease, now))
		result.Admitted = result.Admitted && (state.Fits || !b.Mode.Refuses())
		shadowsFit = shadowsFit && (state.Fits || b.Mode != store.Shadow)
	}
	for i, c := range s.claims {
		b := &op.Buckets[i]
		if result.Admitted && b.Cost > 0 && (b.Mode == store.Take || b.Mode == store.Shadow && shadowsFit) {
			c.entry.meter.add(b, b.Amount(), op.Lease, now)
		}
		if c.demand > 0 {
			describe(c.entry.meter, b, &result.States[i], c.demand, now)
		}
	}
	for i, c := range s.claims {
		s.table.close(c.entry, &op.Buckets[i])
	}
	s.table.trim(now)
	return result, nil
}

// judge sets state.Fits. A bucket whose charge does not hang on the verdict is finished here, and has no demand.
func (s *Store) judge(b *store.Bucket, state *store.State, lease store.Lease, now int64) claim {
	e, cost := s.table.open(b, now), b.Amount()
	if e.claimedBy != s.operations {
		e.claimed, e.claimedBy = 0, s.operations
	}
	state.Fits = true
	switch b.Mode {
	case store.Take, store.Shadow, store.Peek:
		demand := e.claimed + max(cost, 1)
		e.claimed += cost
		state.Fits = e.meter.used()+demand <= b.Capacity()
		return claim{e, demand}
	case store.Tally, store.Record:
		if counted := min(cost, 2*store.MaxAmount-e.meter.used()); counted > 0 {
			e.meter.add(b, counted, lease, now)
		}
		state.Fits = e.meter.used() <= b.Capacity()
	case store.Refund:
		e.meter.refund(cost, lease)
		// A bucket that this has emptied starts afresh.
		e.meter.advance(b, now)
	case store.Clear:
		e.meter = newMeter(b.Spec.Algorithm)
		e.meter.advance(b, now)
	}
	describe(e.meter, b, state, cost, now)
	return claim{entry: e}
}

func describe(m meter, b *store.Bucket, state *store.State, demand, now int64) {
	until := func(instant int64) time.Duration {
		return time.Duration(min(instant-now, store.MaxWindow.Microseconds())) * time.Microsecond
	}
	state.Used = m.used()
	if state.Used > 0 || b.Spec.Algorithm.FollowsCalendar() {
		state.Reset = until(m.returnOf(b, 1))
	}
	// A refund later in the operation may have made room for a cost that did not fit in its turn.
	excess := state.Used + demand - b.Capacity()
	switch {
	case state.Fits, excess <= 0:
	case demand > b.Capacity():
		state.Wait = store.Never
	default:
		state.Wait = until(m.returnOf(b, excess))
	}
}
