package memory

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/storetest"
)

func open(_ *testing.T, clock func() time.Time) store.Store { return New(Options{Clock: clock}) }

func TestSuite(t *testing.T) { storetest.Run(t, open, storetest.Options{}) }

func TestBatches(t *testing.T) {
	storetest.RunBatches(t, func(t *testing.T, clock func() time.Time) storetest.Batcher {
		return storetest.OneAtATime(open(t, clock))
	}, storetest.BatchOptions{})
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAFloodOfCallersStaysBoundedAndEvictsNoSpentBucket(t *testing.T) {
	const maxBytes = 2 << 20
	before := heapBytes()
	s := New(Options{MaxBytes: maxBytes})
	spent := store.Bucket{Spec: storetest.NewSpec(store.Sliding, time.Hour), Owner: "spent", Limit: 5, Cost: 5}
	storetest.Decide(t, s, spent)
	for i := range 100_000 {
		storetest.Decide(t, s, store.Bucket{Spec: spent.Spec, Owner: strconv.Itoa(i), Limit: 5, Cost: 1})
	}
	if grown := heapBytes() - before; grown > maxBytes*3/2 {
		t.Errorf("the heap grew by %d bytes under a bound of %d", grown, maxBytes)
	}
	if storetest.Decide(t, s, spent).Admitted {
		t.Error("the flood evicted a spent bucket")
	}
}

func TestExpiredBucketsLeaveWithoutPressure(t *testing.T) {
	var clock storetest.Clock
	s := New(Options{Clock: clock.Now})
	spec := storetest.NewSpec(store.Fixed, time.Second)
	for i := range 1000 {
		storetest.Decide(t, s, store.Bucket{Spec: spec, Owner: strconv.Itoa(i), Limit: 1, Cost: 1})
	}
	clock.Advance(time.Second)
	for range 1000 {
		storetest.Decide(t, s, store.Bucket{Spec: spec, Owner: "looks", Limit: 1})
	}
	if len(s.table.entries) != 0 || s.table.bytes != 0 {
		t.Errorf("%d entries of %d bytes are left", len(s.table.entries), s.table.bytes)
	}
}
