package simulate

import (
	"context"
	"slices"

	"envoy-rls/store"
)

// renewingStore keeps each slot until it is released, as a replica's renewals would. Nothing crashes on simulated time.
type renewingStore struct {
	store.Store
}

func (r renewingStore) Decide(ctx context.Context, op store.Op) (store.Result, error) {
	if op.Lease == store.NoLease {
		return r.Store.Decide(ctx, op)
	}
	op.Buckets = slices.Clone(op.Buckets)
	for i, b := range op.Buckets {
		if b.Spec.Algorithm == store.InFlight {
			endless := *b.Spec
			endless.Window = store.MaxWindow
			op.Buckets[i].Spec = &endless
		}
	}
	return r.Store.Decide(ctx, op)
}
