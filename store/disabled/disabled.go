// Package disabled is the store that counts nothing, for telling the limiter's effects from other faults.
package disabled

import (
	"context"
	"time"

	"envoy-rls/store"
)

// Store admits every operation and reports every bucket as empty.
type Store struct{}

// Decide implements store.Store.
func (Store) Decide(_ context.Context, op store.Op) (store.Result, error) {
	states := make([]store.State, len(op.Buckets))
	for i := range states {
		states[i].Fits = true
	}
	return store.Result{Admitted: true, Now: time.Now(), States: states}, nil
}

// Renew implements store.Store.
func (Store) Renew(context.Context, []store.Slot) {}

// Identify implements store.Store. All buckets are alike here.
func (Store) Identify(*store.Bucket) store.ID { return store.ID{1} }

// Close implements store.Store.
func (Store) Close() error { return nil }
