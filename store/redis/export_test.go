package redis

import (
	"context"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/storetest"
)

// The bounds that the tests hold the store to.
const (
	MaxQueued    = maxQueued
	MaxDebts     = maxDebts
	MaxSightings = maxSightings
	BatchBuckets = batchBuckets
)

// Place puts a bucket in the lane with this number.
func (s *Store) Place(b *store.Bucket, lane int) {
	b.ID = s.Identify(b)
	b.ID[0] += uint64(lane - tagOf(b.ID))
}

// Queued is how many jobs wait in all lanes.
func (s *Store) Queued() (jobs int) {
	for _, l := range s.lanes {
		l.mu.Lock()
		jobs += len(l.queue)
		l.mu.Unlock()
	}
	return jobs
}

// DecideTogether sends each run of operations that lie in one lane as one call, and remembers no refusal.
func (s *Store) DecideTogether(ctx context.Context, ops []storetest.DatedOp) (results []store.Result, err error) {
	var all []*job
	for _, op := range ops {
		j := newJob(op.Op, s.now())
		j.due, j.Deadline = op.Due, time.Now().Add(defaultWait)
		for _, b := range op.Buckets {
			b.ID = s.Identify(&b)
			j.Buckets = append(j.Buckets, b)
		}
		all = append(all, j)
	}
	for len(results) < len(all) {
		rest := all[len(results):]
		lane := s.soleLane(rest[0])
		if lane == nil {
			result, err := s.decideAcrossLanes(ctx, rest[0])
			if err != nil {
				return nil, err
			}
			results = append(results, result)
			continue
		}
		var b batch
		for len(b.jobs) < len(rest) && s.soleLane(rest[len(b.jobs)]) == lane {
			b.jobs = append(b.jobs, rest[len(b.jobs)])
		}
		a, err := lane.exchange(ctx, &b, newEncoder(&s.keys, lane.tag))
		if err != nil {
			return nil, err
		}
		for _, j := range b.jobs {
			results = append(results, a.next(j, false).result)
		}
	}
	return results, nil
}
