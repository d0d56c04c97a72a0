// Package counters keeps each class's count of requests in the shared store, with no identity in it.
package counters

import (
	"context"
	"slices"
	"sync"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
	"envoy-rls/store"
)

// Recorder adds up this replica's requests, and writes them about once a second.
type Recorder struct {
	mu        sync.Mutex
	unwritten map[*descriptors.Class]int64
}

// Decided counts a request once, by its final decision.
func (r *Recorder) Decided(d *limiter.Decision) {
	if d.Class == nil || !d.Final {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unwritten == nil {
		r.unwritten = map[*descriptors.Class]int64{}
	}
	r.unwritten[d.Class]++
}

// Run writes until ctx ends, and once more then.
func (r *Recorder) Run(ctx context.Context, s store.Store) {
	defer r.write(ctx, s)
	for {
		select {
		case <-time.After(time.Second):
			r.write(ctx, s)
		case <-ctx.Done():
			return
		}
	}
}

func (r *Recorder) write(ctx context.Context, s store.Store) {
	r.mu.Lock()
	counts := r.unwritten
	r.unwritten = nil
	r.mu.Unlock()

	var buckets []store.Bucket
	for class, count := range counts {
		buckets = append(buckets, store.Bucket{Spec: &class.Counter, Limit: store.MaxAmount, Cost: count, Mode: store.Record})
	}
	for chunk := range slices.Chunk(buckets, store.MaxBuckets) {
		// What the store does not take now, it is owed.
		_, _ = s.Decide(ctx, store.Op{Buckets: chunk})
	}
}

// Read returns a class's requests in its current window, and the time until that window ends.
func Read(ctx context.Context, s store.Store, class *descriptors.Class) (requests int64, timeToLive time.Duration, err error) {
	result, err := s.Decide(ctx, store.Op{Buckets: []store.Bucket{{Spec: &class.Counter, Limit: store.MaxAmount, Mode: store.Peek}}})
	if err != nil {
		return 0, 0, err
	}
	return result.States[0].Used, result.States[0].Reset, nil
}
