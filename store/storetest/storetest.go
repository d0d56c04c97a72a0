// Package storetest is the suite that every store passes.
package storetest

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"envoy-rls/store"
)

// Open returns a store that reads the given clock, or its own when that is nil.
// Stores that one Open returns for a remote server share their buckets.
type Open func(t *testing.T, clock func() time.Time) store.Store

// Options says what a store does not promise.
type Options struct {
	// Sharded stores reserve and give back, so concurrent operations may be refused too much,
	// and a refusal may move a sliding stamp within its cell.
	Sharded bool
}

// Run runs the suite.
func Run(t *testing.T, open Open, options Options) {
	t.Run("timelines", func(t *testing.T) { runTimelines(t, open) })
	t.Run("model", func(t *testing.T) { runModel(t, open, options) })
	t.Run("a full log", func(t *testing.T) { runFullLog(t, open) })
	t.Run("concurrency", func(t *testing.T) { runConcurrency(t, open, options) })
	t.Run("a take and a refund together", func(t *testing.T) { runTakeWithRefund(t, open) })
	t.Run("two tiers on one token bucket", func(t *testing.T) { runAlternatingTiers(t, open) })
	t.Run("own clock", func(t *testing.T) { runOwnClock(t, open) })
}

// Clock is a time that a test sets.
type Clock struct{ micros atomic.Int64 }

// Now is the time last set.
func (c *Clock) Now() time.Time { return time.UnixMicro(c.micros.Load()) }

// Set moves the clock.
func (c *Clock) Set(now time.Time) { c.micros.Store(now.UnixMicro()) }

// Advance moves the clock on.
func (c *Clock) Advance(by time.Duration) { c.Set(c.Now().Add(by)) }

// NewSpec returns a rule whose buckets no other test has touched.
func NewSpec(algorithm store.Algorithm, window time.Duration) *store.Spec {
	return &store.Spec{Name: "test:" + rand.Text(), Algorithm: algorithm, Window: window}
}

// Decide decides one operation, and fails the test on an error.
func Decide(t testing.TB, s store.Store, buckets ...store.Bucket) store.Result {
	t.Helper()
	result, err := s.Decide(t.Context(), store.Op{Buckets: buckets})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func runConcurrency(t *testing.T, open Open, options Options) {
	s := open(t, nil)
	user, everyone := NewSpec(store.Sliding, time.Hour), NewSpec(store.Fixed, time.Hour)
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
		used := Decide(t, s, store.Bucket{Spec: user, Owner: owner, Limit: userLimit, Mode: store.Peek}).States[0].Used
		if passed > userLimit || used != passed {
			t.Errorf("%s passed %d times at a limit of %d, and has used %d", owner, passed, userLimit, used)
		}
	}
	used := Decide(t, s, store.Bucket{Spec: everyone, Limit: sharedLimit, Mode: store.Peek}).States[0].Used
	if total > sharedLimit || total == 0 || total < sharedLimit && !options.Sharded || used != total {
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
		if !Decide(t, s, take).Admitted {
			t.Errorf("algorithm %d: the refund made no room", algorithm)
		}
	}
}

func runAlternatingTiers(t *testing.T, open Open) {
	var clock Clock
	clock.Set(lateInTheYear)
	s, rule := open(t, clock.Now), NewSpec(store.TokenBucket, time.Minute)
	const slow, fast, callsInWindow = 10, 30, 600
	passes := 0
	for call := range callsInWindow {
		clock.Set(clock.Now().Add(time.Minute / callsInWindow))
		if Decide(t, s, store.Bucket{Spec: rule, Limit: []int64{slow, fast}[call%2], Burst: 1, Cost: 1}).Admitted {
			passes++
		}
	}
	if passes < slow || passes > fast {
		t.Errorf("%d passed in a window, between rates of %d and %d", passes, slow, fast)
	}
}

func runOwnClock(t *testing.T, open Open) {
	s := open(t, nil)
	bucket := store.Bucket{Spec: NewSpec(store.Sliding, time.Hour), Limit: 1, Cost: 1}
	before := time.Now()
	first, second := Decide(t, s, bucket), Decide(t, s, bucket)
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
