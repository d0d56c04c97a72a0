// Package memory keeps buckets in this process.
//
// It is exact while the buckets fit in Options.MaxBytes. Past that it evicts, and an evicted bucket starts
// afresh; the least used go first, so that spent buckets outlast a flood of new callers.
//
// Each algorithm is written twice: here, and in Lua for Redis. The twin of a file has the same name
// in store/redis/script/lua. A change to one needs the same change to the other.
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
	// operations counts those decided so far, and so gives each a number.
	operations uint64
	// judged is kept between operations only to spare an allocation.
	judged []judgedBucket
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

// Renew implements store.Store.
func (s *Store) Renew(ctx context.Context, slots []store.Slot) {
	for _, slot := range slots {
		_, _ = s.Decide(ctx, slot.Renewal())
	}
}

// Decide implements store.Store. It never fails.
func (s *Store) Decide(_ context.Context, op store.Op) (store.Result, error) {
	states := make([]store.State, len(op.Buckets))
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock().UnixMicro()
	s.operations++

	verdict := s.judge(op, states, now)
	s.charge(op, states, verdict, now)
	for i, judged := range s.judged {
		s.table.close(judged.entry, &op.Buckets[i])
	}
	s.table.trim(now)
	return store.Result{Admitted: verdict != store.Refused, Now: time.UnixMicro(now), States: states}, nil
}
