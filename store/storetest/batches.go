package storetest

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"envoy-rls/store"
)

// Batcher applies operations in order and at one instant, in as few calls as the store can.
type Batcher func(t *testing.T, ops []DatedOp) []store.Result

// BatchOptions says what a store can be asked.
type BatchOptions struct {
	// Dated stores take operations with a Due.
	Dated bool
	// Place, on a sharded store, puts a bucket on the shard with this number.
	Place func(b *store.Bucket, shard int)
}

// RunBatches sends seeded random batches to a store and to the model. They have every algorithm and mode,
// buckets that repeat within an operation and within a batch, and limits that change.
func RunBatches(t *testing.T, open func(t *testing.T, clock func() time.Time) Batcher, options BatchOptions) {
	const seeds, batchesForASeed = 48, 40
	var clock Clock
	clock.Set(lateInTheYear)
	decide := open(t, clock.Now)
	for seed := range uint64(seeds) {
		g, want := newGenerator(seed, options), model{}
		for step := range batchesForASeed {
			clock.Set(clock.Now().Add(g.pause()))
			ops := g.batch(clock.Now())
			for i, got := range decide(t, ops) {
				expected := want.decide(ops[i], clock.Now())
				if !g.agree(ops[i], got, expected) {
					logBatch(t, ops[:i+1])
					t.Fatalf("seed %d, batch %d, operation %d:\n got %+v\nwant %+v", seed, step, i, got, expected)
				}
			}
		}
	}
}

func logBatch(t *testing.T, ops []DatedOp) {
	for i, op := range ops {
		for _, b := range op.Buckets {
			t.Logf("%d, due %s: %+v %+v", i, op.Due, b, *b.Spec)
		}
	}
}

// generator makes the operations of one seed.
type generator struct {
	*rand.Rand
	options BatchOptions
	window  time.Duration
	rules   []*store.Spec
	// roomy limits let a sliding log grow long enough to be compacted.
	roomy  bool
	shards int
	leases store.Lease
}

const algorithms, modes = uint64(store.InFlight + 1), int(store.Clear + 1)

func newGenerator(seed uint64, options BatchOptions) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 2)), options: options, shards: 1}
	g.window = pick(g.Rand, 500*ms, 7*sec, time.Minute, day)
	g.roomy = seed/algorithms%2 == 1
	if options.Place != nil {
		g.shards = pick(g.Rand, 1, 1, 3)
	}
	for _, algorithm := range []uint64{uint64(store.Sliding), seed % algorithms, g.Uint64N(algorithms)} {
		g.rules = append(g.rules, NewSpec(store.Algorithm(algorithm), g.window))
	}
	return g
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) pause() time.Duration {
	pause := pick(g.Rand, 0, us, g.window/1500, g.window/50, g.window/20, g.window/20, g.window/7)
	if g.oneIn(15) {
		pause = pick(g.Rand, g.window*3/4, g.window*3/4, g.window-us, g.window, 11*day)
	}
	if g.shards > 1 {
		// A reservation that is given back may move a sliding stamp within its cell.
		return pause.Truncate(g.window / 1000)
	}
	return pause.Truncate(us)
}

func (g *generator) batch(now time.Time) (ops []DatedOp) {
	for range pick(g.Rand, 1, 2, 3, 6, 12) {
		op := g.operation()
		if g.options.Dated && g.oneIn(5) {
			op = g.lateOperation(now)
		}
		ops = append(ops, op)
	}
	return ops
}

func (g *generator) operation() DatedOp {
	g.leases++
	op := store.Op{Lease: g.leases}
	for range pick(g.Rand, 1, 1, 2, 3, 5) {
		op.Buckets = append(op.Buckets, g.bucket())
	}
	// Only a release names a lease that is not new.
	if !slices.ContainsFunc(op.Buckets, func(b store.Bucket) bool { return b.Mode != store.Refund }) {
		op.Lease -= store.Lease(g.IntN(4))
	}
	return DatedOp{Op: op}
}

func (g *generator) bucket() store.Bucket {
	rule := g.IntN(len(g.rules))
	b := store.Bucket{
		Spec: g.rules[rule], Owner: pick(g.Rand, "a", "a", "a", "b"), Burst: pick[int64](g.Rand, 12, 12, 3),
		Limit: pick[int64](g.Rand, 9, 9, 9, 9, 9, 2, 30, 1, 0), Cost: pick[int64](g.Rand, 1, 1, 1, 1, 0, 2, 5, 13),
		Mode: pick(g.Rand, store.Take, store.Take, store.Refund, store.Mode(g.IntN(modes)), store.Mode(g.IntN(modes))),
	}
	if g.roomy {
		b.Limit *= 20
		if b.Mode == store.Clear || b.Mode == store.Refund && b.Cost > 1 {
			b.Mode = store.Take
		}
	}
	if g.options.Place != nil {
		g.options.Place(&b, rule%g.shards)
	}
	return b
}

// lateOperation is a debt. The model has no late token buckets, which the stores' own tests give timelines.
func (g *generator) lateOperation(now time.Time) DatedOp {
	b := g.bucket()
	for b.Spec.Algorithm == store.TokenBucket || b.Spec.Algorithm == store.InFlight {
		b = g.bucket()
	}
	b.Mode = pick(g.Rand, store.Record, store.Record, store.Refund)
	age := time.Duration(g.Int64N(int64(g.window * 5 / 4)))
	if g.shards > 1 {
		age = age.Truncate(g.window / 1000)
	}
	return DatedOp{store.Op{Buckets: []store.Bucket{b}}, now.Add(-age.Truncate(us))}
}

// agree lets an operation over several shards describe a bucket as it was before a reservation was given back.
// What it has left in the store shows in the later operations.
func (g *generator) agree(op DatedOp, got, want store.Result) bool {
	gaveBack := g.shards > 1 && len(op.Buckets) > 1 && slices.ContainsFunc(want.States, doesNotFit)
	same := func(a, b store.State) bool { return a == b || gaveBack && a.Fits == b.Fits }
	return got.Admitted == want.Admitted && got.Now.Equal(want.Now) && slices.EqualFunc(got.States, want.States, same)
}

func doesNotFit(state store.State) bool { return !state.Fits }

// OneAtATime is the Batcher of a store that has no batches.
func OneAtATime(s store.Store) Batcher {
	return func(t *testing.T, ops []DatedOp) (results []store.Result) {
		for _, op := range ops {
			result, err := s.Decide(t.Context(), op.Op)
			if err != nil {
				t.Fatalf("%+v: %v", op, err)
			}
			results = append(results, result)
		}
		return results
	}
}
