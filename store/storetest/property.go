package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"envoy-rls/store"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// comparison feeds a store and the model the same operations.
type comparison struct {
	t     *testing.T
	store store.Store
	model model
	clock *Clock
}

func newComparison(t *testing.T, open Open) comparison {
	clock := new(Clock)
	clock.Set(time.Date(2027, time.December, 27, 23, 59, 0, 0, time.UTC))
	return comparison{t, open(t, clock.Now), model{}, clock}
}

func (c comparison) decide(after time.Duration, op store.Op, place string) store.Result {
	c.clock.Set(c.clock.Now().Add(after))
	got, err := c.store.Decide(c.t.Context(), op)
	if err != nil {
		c.t.Fatalf("%s: %v", place, err)
	}
	want := c.model.decide(op, c.clock.Now().UnixMicro())
	if got.Admitted != want.Admitted || !got.Now.Equal(want.Now) || !slices.Equal(got.States, want.States) {
		for _, b := range op.Buckets {
			c.t.Logf("%+v %+v", b, *b.Rule)
		}
		c.t.Fatalf("%s:\n got %+v\nwant %+v", place, got, want)
	}
	return got
}

// runModel tries seeded random operations of every algorithm and mode.
func runModel(t *testing.T, open Open, options Options) {
	c := newComparison(t, open)
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 1))
		window := pick(random, 500*ms, 7*sec, time.Minute, 24*time.Hour)
		rules := []*store.Rule{
			NewRule(store.Sliding, window), NewRule(store.Algorithm(seed%8), window), NewRule(store.Algorithm(random.IntN(8)), window),
		}
		for step := range 120 {
			op := store.Op{Lease: store.Lease(step)}
			for _, i := range random.Perm(len(rules))[:1+random.IntN(len(rules))] {
				b := store.Bucket{
					Rule: rules[i], Owner: pick(random, "a", "a", "a", "b"), Burst: 12,
					Limit: pick[int64](random, 9, 9, 9, 9, 9, 9, 9, 2, 30, 0), Cost: pick[int64](random, 1, 1, 1, 1, 0, 2, 5, 13),
					Mode: pick(random, store.Take, store.Take, store.Take, store.Take, store.Mode(random.IntN(7))),
				}
				op.Buckets = append(op.Buckets, b)
				if random.IntN(12) == 0 && b.Rule.Algorithm == store.Sliding && b.Mode != store.Shadow {
					op.Buckets = append(op.Buckets, b)
				}
			}
			// Only a refund names a lease that is not new.
			if !slices.ContainsFunc(op.Buckets, func(b store.Bucket) bool { return b.Mode != store.Refund }) {
				op.Lease -= store.Lease(random.IntN(3))
			}
			after := pick(random, 0, us, window/1500, window/50, window/20, window/7)
			if random.IntN(40) == 0 {
				after = pick(random, window-us, window, 11*day)
			}
			if options.Sharded {
				after = after.Truncate(window / 1000)
			}
			c.decide(after.Truncate(us), op, fmt.Sprintf("seed %d, step %d", seed, step))
		}
	}
}

// runFullLog drives a sliding bucket through a thousand slots, long gaps and wrapping totals,
// and checks apart from the model that no span of one window admits more than the limit.
func runFullLog(t *testing.T, open Open) {
	c := newComparison(t, open)
	random := rand.New(rand.NewPCG(7, 7))
	rule := NewRule(store.Sliding, sec)
	const limit = 900
	var admitted []time.Time
	for step := range 2600 {
		after, cost := ms, pick[int64](random, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0)
		switch {
		case step > 1200 && step%200 == 0:
			after = time.Duration(random.IntN(900)) * ms
		case step%50 == 0:
			cost = 300 + random.Int64N(600)
		}
		mode := store.Take
		if cost > 1 {
			mode = store.Peek
		}
		op := store.Op{Buckets: []store.Bucket{{Rule: rule, Limit: limit, Cost: cost, Mode: mode}}}
		if result := c.decide(after, op, fmt.Sprint("step ", step)); result.Admitted && cost == 1 {
			admitted = append(admitted, result.Now)
		}
	}
	if len(admitted) <= limit {
		t.Fatalf("only %d were admitted", len(admitted))
	}
	for i := limit; i < len(admitted); i++ {
		if span := admitted[i].Sub(admitted[i-limit]); span < sec {
			t.Fatalf("%d were admitted within %s", limit+1, span)
		}
	}

	heavy := store.Bucket{Rule: NewRule(store.Sliding, sec), Limit: store.MaxAmount, Cost: store.MaxAmount / 2}
	for step := range 600 {
		c.decide(600*ms, store.Op{Buckets: []store.Bucket{heavy}}, fmt.Sprint("heavy step ", step))
	}
}
