package storetest

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"envoy-rls/store"
)

func usageOf(t *testing.T, s store.Store, b store.Bucket) int64 {
	b.Mode = store.Peek
	return Decide(t, s, b).States[0].Used
}

func runConcurrency(t *testing.T, open Open, options Options) {
	s := open(t, nil)
	user := NewSpec(store.Sliding, time.Hour)
	everyone := NewSpec(store.Fixed, time.Hour)
	const userLimit, sharedLimit = 25, 60
	owners := []string{"a", "b", "{}", "{c}"}
	passes := make([]atomic.Int64, len(owners))
	var calls sync.WaitGroup
	for i := range 400 {
		calls.Go(func() {
			result, err := s.Decide(t.Context(), store.Op{Buckets: []store.Bucket{
				{Spec: everyone, Limit: sharedLimit, Cost: 1},
				{Spec: user, Owner: owners[i%len(owners)], Limit: userLimit, Cost: 1},
			}})
			if err != nil {
				t.Error(err)
			}
			if result.Admitted {
				passes[i%len(owners)].Add(1)
			}
		})
	}
	calls.Wait()

	var total int64
	for i, owner := range owners {
		passed := passes[i].Load()
		total += passed
		used := usageOf(t, s, store.Bucket{Spec: user, Owner: owner, Limit: userLimit})
		if passed > userLimit || used != passed {
			t.Errorf("%s passed %d times at a limit of %d, and has used %d", owner, passed, userLimit, used)
		}
	}
	used := usageOf(t, s, store.Bucket{Spec: everyone, Limit: sharedLimit})
	least := int64(sharedLimit)
	if options.Sharded {
		least = 1
	}
	if total < least || total > sharedLimit || used != total {
		t.Errorf("%d passed at a shared limit of %d, and %d is used", total, sharedLimit, used)
	}
}

func runTakeWithRefund(t *testing.T, open Open) {
	s := open(t, nil)
	for algorithm := range store.Algorithm(algorithms) {
		take := store.Bucket{Spec: NewSpec(algorithm, 400*day), Limit: 1, Burst: 1, Cost: 1}
		refund := take
		refund.Mode = store.Refund
		Decide(t, s, take)
		both := Decide(t, s, take, refund)
		if state := both.States[0]; both.Admitted || state.Used != 0 || state.Wait != 0 {
			t.Errorf("algorithm %d: a spent bucket gives %+v", algorithm, both)
		}
		again := Decide(t, s, take)
		if !again.Admitted {
			t.Errorf("algorithm %d: the refund made no room", algorithm)
		}
	}
}

func runAlternatingTiers(t *testing.T, open Open) {
	var clock Clock
	clock.Set(lateInTheYear)
	s := open(t, clock.Now)
	spec := NewSpec(store.TokenBucket, time.Minute)
	const slow, fast, callsInWindow = 10, 30, 600
	limits := []int64{slow, fast}
	passes := 0
	for call := range callsInWindow {
		clock.Advance(time.Minute / callsInWindow)
		result := Decide(t, s, store.Bucket{Spec: spec, Limit: limits[call%len(limits)], Burst: 1, Cost: 1})
		if result.Admitted {
			passes++
		}
	}
	if passes < slow || passes > fast {
		t.Errorf("%d passed in a window, between rates of %d and %d", passes, slow, fast)
	}
}

func runRenewals(t *testing.T, open Open) {
	var clock Clock
	clock.Set(lateInTheYear)
	s := open(t, clock.Now)
	slots := store.Bucket{Spec: NewSpec(store.InFlight, time.Minute), Limit: 2, Cost: 1}
	const renewed, forgotten, neverTaken store.Lease = 1, 2, 3
	for _, lease := range []store.Lease{renewed, forgotten} {
		if _, err := s.Decide(t.Context(), store.Op{Buckets: []store.Bucket{slots}, Lease: lease}); err != nil {
			t.Fatal(err)
		}
	}
	timeline := []struct {
		after time.Duration
		renew []store.Lease
		used  int64
	}{
		{after: 40 * sec, renew: []store.Lease{renewed, neverTaken}, used: 3},
		{after: 40 * sec, renew: []store.Lease{renewed}, used: 2},
		{after: 40 * sec, used: 1},
		{after: 20 * sec, used: 0},
	}
	for row, step := range timeline {
		clock.Advance(step.after)
		var held []store.Slot
		for _, lease := range step.renew {
			held = append(held, store.Slot{Bucket: slots, Lease: lease})
		}
		s.Renew(t.Context(), held)
		if used := usageOf(t, s, slots); used != step.used {
			t.Errorf("row %d: %d slots are taken, want %d", row, used, step.used)
		}
	}
}

func runOwnClock(t *testing.T, open Open) {
	s := open(t, nil)
	bucket := store.Bucket{Spec: NewSpec(store.Sliding, time.Hour), Limit: 1, Cost: 1}
	before := time.Now()
	first := Decide(t, s, bucket)
	second := Decide(t, s, bucket)
	if !first.Admitted || second.Admitted {
		t.Errorf("two calls at a limit of 1: admitted %t and %t", first.Admitted, second.Admitted)
	}
	if first.Now.Before(before.Add(-time.Second)) || first.Now.After(time.Now().Add(time.Second)) {
		t.Errorf("the store's time is %s at %s", first.Now, before)
	}
	returns := second.Now.Add(second.States[0].Wait).Sub(first.Now)
	if returns < time.Hour || returns > time.Hour+time.Millisecond {
		t.Errorf("the budget returns %s after the charge, want an hour", returns)
	}
}
