package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"envoy-rls/store"
)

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
	return comparison{t: t, store: open(t, clock.Now), model: model{}, clock: clock}
}

// decide lets the time pass first. The place is for the message if the two differ.
func (c comparison) decide(after time.Duration, op store.Op, place string) store.Result {
	c.clock.Advance(after)
	got, err := c.store.Decide(c.t.Context(), op)
	if err != nil {
		c.t.Fatalf("%s: %v", place, err)
	}
	want := c.model.decide(DatedOp{Op: op}, c.clock.Now())
	sameStates := slices.Equal(got.States, want.States)
	if got.Remembered {
		sameStates = slices.EqualFunc(got.States, want.States, isRememberedTruly)
	}
	if got.Admitted != want.Admitted || !got.Now.Equal(want.Now) || !sameStates {
		logBatch(c.t, []DatedOp{{Op: op}})
		c.t.Fatalf("%s:\n got %+v\nwant %+v", place, got, want)
	}
	return got
}

// isRememberedTruly holds a remembered refusal to the truth: of each bucket it knows either nothing, or whether
// it fits, and it makes nobody wait too long. The timelines hold its waits to the microsecond.
func isRememberedTruly(got, want store.State) bool {
	if got.Unknown {
		return true
	}
	waitIsShorter := got.Wait > 0 && got.Wait < want.Wait
	return got.Fits == want.Fits && (got.Wait == want.Wait || waitIsShorter)
}

// runModel sends seeded random operations one at a time, many of them twice or more, as a client that is refused does.
// So it holds what a store remembers to the model too. RunBatches has the operations that no policy makes.
func runModel(t *testing.T, open Open, options Options) {
	const seeds = 24
	c := newComparison(t, open)
	for seed := range uint64(seeds) {
		c.runSeed(seed, options)
	}
}

func (c comparison) runSeed(seed uint64, options Options) {
	const steps = 150
	random := rand.New(rand.NewPCG(seed, 1))
	window := pickWindow(random)
	specs := pickSpecs(random, seed, window)
	var op store.Op
	for step := range steps {
		if step == 0 || random.IntN(2) == 0 {
			op = randomOp(random, specs)
		}
		op.Lease = store.Lease(step)
		if onlyRefunds(op) {
			op.Lease -= store.Lease(random.IntN(3))
		}
		after := pick(random, 0, us, window/1500, window/50, window/20, window/7)
		if random.IntN(40) == 0 {
			after = pick(random, window-us, window, 11*day)
		}
		if options.Sharded {
			after = after.Truncate(window / cellsInWindow)
		}
		c.decide(after.Truncate(us), op, fmt.Sprintf("seed %d, step %d", seed, step))
	}
}

func randomOp(random *rand.Rand, specs []*store.Spec) (op store.Op) {
	order := random.Perm(len(specs))
	count := 1 + random.IntN(len(specs))
	for _, i := range order[:count] {
		b := randomBucket(random, specs[i])
		op.Buckets = append(op.Buckets, b)
		mayRepeat := b.Spec.Algorithm == store.Sliding && b.Mode != store.Shadow
		if random.IntN(12) == 0 && mayRepeat {
			op.Buckets = append(op.Buckets, b)
		}
	}
	return op
}

func randomBucket(random *rand.Rand, spec *store.Spec) store.Bucket {
	b := store.Bucket{
		Spec:  spec,
		Owner: pick(random, "a", "a", "a", "b"),
		Burst: 12,
		Limit: pick[int64](random, 9, 9, 9, 9, 9, 9, 9, 2, 30, 0),
		Cost:  pick[int64](random, 1, 1, 1, 1, 0, 2, 5, 13),
		Mode:  pick(random, store.Take, store.Take, store.Take, store.Take, store.Mode(random.IntN(modes))),
	}
	// A remembered refusal sets no new rate.
	if spec.Algorithm == store.TokenBucket {
		b.Limit = 9
	}
	// What a remembered refusal charges is paid later. Only in a calendar's window does that make no difference.
	if b.Mode.AlwaysCharges() && !spec.Algorithm.FollowsCalendar() {
		b.Mode = store.Take
	}
	return b
}

// runFullLog drives a sliding bucket through a thousand cells, long gaps and wrapping totals,
// and checks apart from the model that no span of one window admits more than the limit.
func runFullLog(t *testing.T, open Open) {
	const limit = 900
	c := newComparison(t, open)
	admitted := c.fillLog(limit)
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

// fillLog asks once in each cell of a window of one second, and returns when it was admitted.
// Now and then it looks at the wait for a large cost, and once the log is full it sometimes pauses.
func (c comparison) fillLog(limit int64) (admitted []time.Time) {
	const steps, fullAfter, pauseEvery, lookEvery = 2600, 1200, 200, 50
	random := rand.New(rand.NewPCG(7, 7))
	spec := NewSpec(store.Sliding, sec)
	for step := range steps {
		after := ms
		b := store.Bucket{Spec: spec, Limit: limit, Cost: pick[int64](random, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0)}
		switch {
		case step > fullAfter && step%pauseEvery == 0:
			after = time.Duration(random.IntN(900)) * ms
		case step%lookEvery == 0:
			b.Mode = store.Peek
			b.Cost = 300 + random.Int64N(600)
		}
		result := c.decide(after, store.Op{Buckets: []store.Bucket{b}}, fmt.Sprint("step ", step))
		if result.Admitted && b.Cost == 1 {
			admitted = append(admitted, result.Now)
		}
	}
	return admitted
}
