package redis

import (
	"context"
	"slices"
	"sync"
	"time"

	"envoy-rls/store"
)

// renewalWait is how long a batch of renewals may take. The releases of their slots wait as long.
const renewalWait = 2 * time.Second

// Renew implements store.Store. A shard gets one batch of renewals at a time, so decisions go in between.
func (s *Store) Renew(ctx context.Context, slots []store.Slot) {
	byShard := map[*shard][]store.Slot{}
	for _, slot := range slots {
		slot.Bucket.ID = s.keys.Identify(&slot.Bucket)
		sh := s.shardOf(&slot.Bucket)
		byShard[sh] = append(byShard[sh], slot)
	}
	var shards sync.WaitGroup
	for sh, own := range byShard {
		shards.Go(func() {
			for some := range slices.Chunk(own, batchBuckets) {
				sh.renew(ctx, some)
			}
		})
	}
	shards.Wait()
}

// renew counts a slot in this replica if the server does not take it, since that is where the limit then holds.
func (sh *shard) renew(ctx context.Context, slots []store.Slot) {
	deadline := time.Now().Add(renewalWait)
	ops := make([]*operation, len(slots))
	for i, slot := range slots {
		renewal := slot.Renewal()
		renewal.Deadline = deadline
		ops[i] = sh.store.prepare(renewal)
	}
	sh.submit(ops...)
	for _, op := range ops {
		answer := <-op.answers
		if answer.effect == applied {
			op.recycle()
		} else {
			sh.store.local.apply(ctx, op.Lease, op.Buckets...)
		}
	}
}
