package redis_test

import (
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
		url := testbed.StartCluster(t, false)[0].URL()
		var s *redis.Store
		const lanesForANode = 6
		storetest.RunBatches(t, func(t *testing.T, clock func() time.Time) storetest.Batcher {
			s = open(t, resp.Options{URL: url, Mode: resp.Cluster, Options: redis.Options{Clock: clock}})
			return together(s)
		}, storetest.BatchOptions{Dated: true, Place: func(b *store.Bucket, shard int) { s.Place(b, shard*lanesForANode) }})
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
		r.pass(time.Second)
	}
	r.pass(49 * time.Second)
	results := together(r.store)(t, []storetest.DatedOp{opOn(take), opOn(in(store.Refund, take))})
	testbed.Equal(t, "after the take", results[0].States[0].Used, 11)
	testbed.Equal(t, "after the refund", results[1].States[0].Used, 10)
	testbed.Equal(t, "in the next call", r.used(take), 10)
}

func TestALateChargeToATokenBucketIsLessWhatHasComeBack(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	late := func(b store.Bucket, age time.Duration) int64 {
		op := opOn(in(store.Record, b))
		op.Due = r.clock.Now().Add(-age)
		return together(r.store)(t, []storetest.DatedOp{op})[0].States[0].Used
	}
	idle := costing(30, bucket(store.TokenBucket, time.Minute, 60))
	testbed.Equal(t, "a bucket that was full", late(idle, 10*time.Second), 20)

	busy := costing(30, bucket(store.TokenBucket, time.Minute, 60))
	r.decide(busy)
	r.pass(10 * time.Second)
	testbed.Equal(t, "a bucket that was regaining other usage", late(busy, 5*time.Second), 50)
}

// spoil replaces a key's content with what no bucket holds.
func spoil(t *testing.T, server *testbed.Redis, key string, random *rand.Rand, kind int) {
	kinds := []string{"HSET % field value", "SET % hello", "RPUSH % item", "SET % " + strings.Repeat("some.text.", 9)}
	if kind < len(kinds) {
		server.Do(t, "DEL "+key)
		server.Do(t, strings.Replace(kinds[kind], "%", key, 1))
		return
	}
	content := []byte(server.Client.Get(t.Context(), key).Val() + "x")
	content = content[:len(content)-random.IntN(2)]
	content = content[random.IntN(len(content))*random.IntN(2):]
	for range min(len(content), random.IntN(4)) {
		content[random.IntN(len(content))] = byte(random.Uint32())
	}
	if err := server.Client.Set(t.Context(), key, content, 0).Err(); err != nil {
		t.Fatal(err)
	}
}

func TestAKeyThatHoldsNoBucketStartsAfreshAndHarmsNoOther(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	const wholeKinds = 4
	for algorithm := range store.InFlight + 1 {
		for kind := range wholeKinds {
			for _, mode := range []store.Mode{store.Take, store.Clear} {
				bad, spent := bucket(algorithm, time.Hour, 5), bucket(store.Sliding, time.Hour, 1)
				r.decide(bad)
				r.decide(spent)
				spoil(t, r.server, r.keyOf(bad), nil, kind)
				results := together(r.store)(t, []storetest.DatedOp{opOn(in(mode, bad)), opOn(spent), opOn(bad)})
				if !results[0].Admitted || results[1].Admitted || !results[2].Admitted {
					t.Errorf("algorithm %d, kind %d: %+v", algorithm, kind, results)
				}
				testbed.Equal(t, "reports", r.observer.Discards(bad.Spec.Name), 1)
			}
		}
	}
}

func TestNoDamageToAKeyFailsACall(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	random := rand.New(rand.NewPCG(12, 12))
	const damage = 4
	for range 600 {
		b := bucket([]store.Algorithm{store.Sliding, store.Sliding, store.Fixed, store.TokenBucket}[random.IntN(4)], time.Minute, 20)
		for range 1 + random.IntN(12) {
			r.decide(b)
			r.pass(time.Duration(random.IntN(2)) * time.Second)
		}
		spoil(t, r.server, r.keyOf(b), random, damage)
		r.pass(time.Duration(random.IntN(60)) * time.Second)
		late := opOn(in(store.Record, b))
		late.Due = r.clock.Now().Add(-30 * time.Second)
		ops := []storetest.DatedOp{opOn(b), opOn(costing(18, b)), opOn(costing(3, in(store.Refund, b))), late}
		random.Shuffle(len(ops), func(i, j int) { ops[i], ops[j] = ops[j], ops[i] })
		together(r.store)(t, ops)
		r.server.Do(t, "FLUSHALL")
	}
}
