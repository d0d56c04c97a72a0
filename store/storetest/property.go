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

var lateInTheYear = time.Date(2027, time.December, 27, 23, 59, 0, 0, time.UTC)

func newComparison(t *testing.T, open Open) comparison {
	clock := new(Clock)
	clock.Set(lateInTheYear)
	return comparison{t, open(t, clock.Now), model{}, clock}
}

func (c comparison) decide(after time.Duration, op store.Op, place string) store.Result {
	c.clock.Set(c.clock.Now().Add(after))
	got, err := c.store.Decide(c.t.Context(), op)
	if err != nil {
		c.t.Fatalf("%s: %v", place, err)
	}
	want := c.model.decide(DatedOp{Op: op}, c.clock.Now())
	sameStates := slices.Equal(got.States, want.States)
	if got.Remembered {
		sameStates = isTrueAsFarAsItGoes(got.States, want.States)
	}
	if got.Admitted != want.Admitted || !got.Now.Equal(want.Now) || !sameStates {
		logBatch(c.t, []DatedOp{{Op: op}})
		c.t.Fatalf("%s:\n got %+v\nwant %+v", place, got, want)
	}
	return got
}

// isTrueAsFarAsItGoes holds a remembered refusal to the truth: of each bucket it knows either nothing, or whether
// it fits, and it makes nobody wait too long. The timelines hold its waits to the microsecond.
func isTrueAsFarAsItGoes(got, want []store.State) bool {
	return slices.EqualFunc(got, want, func(got, want store.State) bool {
		waitIsTrue := got.Wait == want.Wait || got.Wait > 0 && got.Wait < want.Wait
		return got.Unknown || got.Fits == want.Fits && waitIsTrue
	})
}

// runModel sends seeded random operations one at a time, many of them twice or more, as a client that is refused does.
// So it holds what a store remembers to the model too. RunBatches has the operations that no policy makes.
func runModel(t *testing.T, open Open, options Options) {
	c := newComparison(t, open)
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 1))
		window := pick(random, 500*ms, 7*sec, time.Minute, day)
		var rules []*store.Spec
		for _, algorithm := range []uint64{uint64(store.Sliding), seed % algorithms, random.Uint64N(algorithms)} {
			rules = append(rules, NewSpec(store.Algorithm(algorithm), window))
		}
		var op store.Op
		for step := range 150 {
			if step == 0 || random.IntN(2) == 0 {
				op = randomOp(random, rules)
			}
			op.Lease = store.Lease(step)
			// Only a release names a lease that is not new.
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

func randomOp(random *rand.Rand, rules []*store.Spec) (op store.Op) {
	for _, i := range random.Perm(len(rules))[:1+random.IntN(len(rules))] {
		b := store.Bucket{
			Spec: rules[i], Owner: pick(random, "a", "a", "a", "b"), Burst: 12,
			Limit: pick[int64](random, 9, 9, 9, 9, 9, 9, 9, 2, 30, 0), Cost: pick[int64](random, 1, 1, 1, 1, 0, 2, 5, 13),
			Mode: pick(random, store.Take, store.Take, store.Take, store.Take, store.Mode(random.IntN(modes))),
		}
		// A remembered refusal sets no new rate. What it charges is paid later, which only a calendar cannot tell.
		if b.Spec.Algorithm == store.TokenBucket {
			b.Limit = 9
		}
		if (b.Mode == store.Tally || b.Mode == store.Record) && !b.Spec.Algorithm.FollowsCalendar() {
			b.Mode = store.Take
		}
		op.Buckets = append(op.Buckets, b)
		if random.IntN(12) == 0 && b.Spec.Algorithm == store.Sliding && b.Mode != store.Shadow {
			op.Buckets = append(op.Buckets, b)
		}
	}
	return op
}

// runFullLog drives a sliding bucket through a thousand slots, long gaps and wrapping totals,
// and checks apart from the model that no span of one window admits more than the limit.
func runFullLog(t *testing.T, open Open) {
	c := newComparison(t, open)
	random := rand.New(rand.NewPCG(7, 7))
	rule := NewSpec(store.Sliding, sec)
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
		op := store.Op{Buckets: []store.Bucket{{Spec: rule, Limit: limit, Cost: cost, Mode: mode}}}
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

	heavy := store.Bucket{Spec: NewSpec(store.Sliding, sec), Limit: store.MaxAmount, Cost: store.MaxAmount / 2}
	for step := range 600 {
		c.decide(600*ms, store.Op{Buckets: []store.Bucket{heavy}}, fmt.Sprint("heavy step ", step))
	}
}
