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

const writeInterval = time.Second

// Recorder adds up this replica's requests, and writes them about once a second. Its zero value is ready.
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
	for {
		select {
		case <-time.After(writeInterval):
			r.write(ctx, s)
		case <-ctx.Done():
			r.write(ctx, s)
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
		bucket := store.Bucket{Spec: &class.Counter, Limit: store.MaxAmount, Cost: count, Mode: store.Record}
		buckets = append(buckets, bucket)
	}
	for chunk := range slices.Chunk(buckets, store.MaxBuckets) {
		// A count that the store cannot take now becomes a debt, and is sent again.
		_, _ = s.Decide(ctx, store.Op{Buckets: chunk})
	}
}

// Count is a class's requests in its current window, over all replicas.
type Count struct {
	Requests int64
	EndsIn   time.Duration
}

// Read returns a class's count, and changes nothing.
func Read(ctx context.Context, s store.Store, class *descriptors.Class) (Count, error) {
	bucket := store.Bucket{Spec: &class.Counter, Limit: store.MaxAmount, Mode: store.Peek}
	result, err := s.Decide(ctx, store.Op{Buckets: []store.Bucket{bucket}})
	if err != nil {
		return Count{}, err
	}
	state := result.States[0]
	return Count{Requests: state.Used, EndsIn: state.Reset}, nil
}
