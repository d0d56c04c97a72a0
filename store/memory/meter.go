package memory

import (
	"fmt"

	"envoy-rls/store"
)

// meter is one bucket's usage under one algorithm. Instants are Unix microseconds.
// Twin: store/redis/script/lua/meter.lua.
type meter interface {
	// advance drops the usage that has returned by now. It precedes every other call.
	advance(b *store.Bucket, now int64)
	used() int64
	// returnOf is the instant by which so much of the usage has returned.
	returnOf(b *store.Bucket, amount int64) int64
	add(b *store.Bucket, cost int64, lease store.Lease, now int64)
	// refund gives back the bucket's cost, from the usage of the instant chargedAt or before.
	refund(b *store.Bucket, lease store.Lease, chargedAt, now int64)
	// bytes is the meter's size in memory.
	bytes() int
}

func newMeter(algorithm store.Algorithm) meter {
	switch algorithm {
	case store.Sliding:
		return &slidingLog{}
	case store.TokenBucket:
		return &tokenBucket{}
	case store.InFlight:
		return &leases{}
	case store.Fixed, store.Aligned, store.Week, store.Month, store.Year:
		return &counter{}
	default:
		panic(fmt.Sprintf("the algorithm %d has no meter", algorithm))
	}
}
