package redis_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis"
	"envoy-rls/store/redis/resp"
	"envoy-rls/store/storetest"
	"envoy-rls/test/testbed"
)

func together(s *redis.Store) storetest.Batcher {
	return func(t *testing.T, ops []storetest.DatedOp) []store.Result {
		t.Helper()
		results, err := s.DecideTogether(t.Context(), ops)
		if err != nil {
			t.Fatal(err)
		}
		return results
	}
}

func TestBatchesAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"redis-server", "redis-server-8", "valkey-server"} {
		t.Run(program, func(t *testing.T) {
			url := testbed.StartRedis(t, testbed.RedisOptions{Program: program}).URL()
			storetest.RunBatches(t, func(t *testing.T, clock func() time.Time) storetest.Batcher {
				return together(open(t, resp.Options{URL: url, Options: redis.Options{Clock: clock}}))
			}, storetest.BatchOptions{Dated: true})
		})
	}
	t.Run("cluster", func(t *testing.T) {
		url := testbed.StartCluster(t, testbed.PrimariesOnly)[0].URL()
		var s *redis.Store
		const shardsOnANode = 6
		place := func(b *store.Bucket, node int) { s.Place(b, node*shardsOnANode) }
		storetest.RunBatches(t, func(t *testing.T, clock func() time.Time) storetest.Batcher {
			s = open(t, resp.Options{URL: url, Mode: resp.Cluster, Options: redis.Options{Clock: clock}})
			return together(s)
		}, storetest.BatchOptions{Dated: true, Place: place})
	})
}

func opOn(buckets ...store.Bucket) storetest.DatedOp {
	return storetest.DatedOp{Op: store.Op{Buckets: buckets}}
}

func TestARefundAfterATakeThatCompactsTheLog(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	take := bucket(store.Sliding, time.Minute, 100)
	for range 25 {
		r.decide(take)
		r.clock.Advance(time.Second)
	}
	r.clock.Advance(49 * time.Second)
	results := together(r.store)(t, []storetest.DatedOp{opOn(take), opOn(inMode(store.Refund, take))})
	testbed.Equal(t, "after the take", results[0].States[0].Used, 11)
	testbed.Equal(t, "after the refund", results[1].States[0].Used, 10)
	testbed.Equal(t, "in the next call", r.used(take), 10)
}

func TestALateChargeToATokenBucketIsLessWhatHasComeBack(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	late := func(b store.Bucket, age time.Duration) int64 {
		op := opOn(inMode(store.Record, b))
		op.Due = r.clock.Now().Add(-age)
		return together(r.store)(t, []storetest.DatedOp{op})[0].States[0].Used
	}
	idle := costing(30, bucket(store.TokenBucket, time.Minute, 60))
	testbed.Equal(t, "a bucket that was full", late(idle, 10*time.Second), 20)

	busy := costing(30, bucket(store.TokenBucket, time.Minute, 60))
	r.decide(busy)
	r.clock.Advance(10 * time.Second)
	testbed.Equal(t, "a bucket that was regaining other usage", late(busy, 5*time.Second), 50)
}

// replacements are commands that put what no bucket holds in the key %s.
var replacements = []string{
	"HSET %s field value",
	"SET %s hello",
	"RPUSH %s item",
	"SET %s " + strings.Repeat("some.text.", 9),
}

func TestAKeyThatHoldsNoBucketStartsAfreshAndHarmsNoOther(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	for algorithm := range store.AlgorithmCount {
		for _, replacement := range replacements {
			r.expectFreshStart(algorithm, replacement, store.Take)
			r.expectFreshStart(algorithm, replacement, store.Clear)
		}
	}
}

// expectFreshStart replaces a bucket's key, and then meets it in the mode.
func (r *rig) expectFreshStart(algorithm store.Algorithm, replacement string, mode store.Mode) {
	bad := bucket(algorithm, time.Hour, 5)
	spent := hourly(1)
	r.decide(bad)
	r.decide(spent)
	key := r.keyOf(bad)
	r.server.Do(r.t, "DEL "+key)
	r.server.Do(r.t, fmt.Sprintf(replacement, key))
	results := together(r.store)(r.t, []storetest.DatedOp{opOn(inMode(mode, bad)), opOn(spent), opOn(bad)})
	if !results[0].Admitted || results[1].Admitted || !results[2].Admitted {
		r.t.Errorf("algorithm %d, after %q: %+v", algorithm, replacement, results)
	}
	testbed.Equal(r.t, "reports", r.observer.Discards(bad.Spec.Name), 1)
}

// damage may lengthen a key's content by a byte, may cut off its start, and changes up to three bytes.
func (r *rig) damage(key string, random *rand.Rand) {
	content := []byte(r.server.Client.Get(r.t.Context(), key).Val() + "x")
	content = content[:len(content)-random.IntN(2)]
	content = content[random.IntN(len(content))*random.IntN(2):]
	for range min(len(content), random.IntN(4)) {
		content[random.IntN(len(content))] = byte(random.Uint32())
	}
	if err := r.server.Client.Set(r.t.Context(), key, content, 0).Err(); err != nil {
		r.t.Fatal(err)
	}
}

func TestNoDamageToAKeyFailsACall(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	random := rand.New(rand.NewPCG(12, 12))
	algorithms := []store.Algorithm{store.Sliding, store.Sliding, store.Fixed, store.TokenBucket}
	for range 600 {
		b := bucket(algorithms[random.IntN(len(algorithms))], time.Minute, 20)
		for range 1 + random.IntN(12) {
			r.decide(b)
			r.clock.Advance(time.Duration(random.IntN(2)) * time.Second)
		}
		r.damage(r.keyOf(b), random)
		r.clock.Advance(time.Duration(random.IntN(60)) * time.Second)
		late := opOn(inMode(store.Record, b))
		late.Due = r.clock.Now().Add(-30 * time.Second)
		ops := []storetest.DatedOp{opOn(b), opOn(costing(18, b)), opOn(costing(3, inMode(store.Refund, b))), late}
		random.Shuffle(len(ops), func(i, j int) { ops[i], ops[j] = ops[j], ops[i] })
		together(r.store)(t, ops)
		r.server.Do(t, "FLUSHALL")
	}
}
