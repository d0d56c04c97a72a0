package redis_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis"
	"envoy-rls/store/redis/resp"
	"envoy-rls/store/storetest"
	"envoy-rls/test/testbed"
)

// on puts a bucket on one of the test Cluster's three nodes.
func (r *rig) on(node int, b store.Bucket) store.Bucket {
	shardOnNode := [...]int{0, 8, 15}
	r.store.Place(&b, shardOnNode[node])
	return b
}

func scoped(scope store.Scope, b store.Bucket) store.Bucket {
	b.Scope = scope
	return b
}

// With the last node frozen, what the first two hold shows which were asked before it.
func TestTheOrderOfReservation(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	for name, c := range map[string]struct{ early, frozen, late store.Bucket }{
		"the narrowest scope first": {
			early:  hourly(1000),
			frozen: scoped(store.SomeCallers, hourly(100)),
			late:   scoped(store.AllCallers, hourly(10)),
		},
		"then the smallest limit": {
			early:  hourly(10),
			frozen: hourly(100),
			late:   scoped(store.AllCallers, hourly(1000)),
		},
	} {
		early := r.on(0, c.early)
		frozen := r.on(2, c.frozen)
		late := r.on(1, c.late)
		r.signal(r.nodes[2], syscall.SIGSTOP)
		answers := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, late, frozen, early) })
		r.awaitUsed(early, 1)
		time.Sleep(100 * time.Millisecond)
		testbed.Equal(t, name, r.used(late), 0)
		r.signal(r.nodes[2], syscall.SIGCONT)
		testbed.Equal(t, name, answers(), counts{passed: 1})
	}
}

func TestAFrozenShardLeavesTimeForTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true, timeout: resp.DefaultTimeout})
	spent := r.on(0, scoped(store.AllCallers, hourly(1)))
	storetest.Decide(t, r.witness, spent)
	op := under(store.LocalAlways, spent)
	const firstShardOfLastNode, shards = 11, 16
	for shard := firstShardOfLastNode; shard < shards; shard++ {
		b := scoped(store.Scope(shard%2), hourly(9))
		r.store.Place(&b, shard)
		op.Buckets = append(op.Buckets, b)
	}
	r.signal(r.nodes[2], syscall.SIGSTOP)
	op.Deadline = time.Now().Add(5 * resp.DefaultTimeout)
	testbed.Equal(t, "a caller who is spent on a shard that answers", r.try(op), refusal)
	r.signal(r.nodes[2], syscall.SIGCONT)
	r.awaitPaid()
}

func TestOneCallersFloodStopsAtTheFirstShard(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	const flood, shards = 4000, 16
	var buckets []store.Bucket
	for shard := range shards {
		b := hourly(int64(flood + shard))
		r.store.Place(&b, shard)
		buckets = append(buckets, b)
	}
	last := buckets[shards-1]
	storetest.Decide(t, r.witness, costing(last.Limit, last))
	r.decide(buckets...)
	time.Sleep(redis.RefusalLife)

	before := r.observer.Operations()
	answers := r.atOnce(flood, func(int) store.Op { return under(store.NoFallback, buckets...) })
	testbed.Equal(t, "the flood", answers(), counts{refused: flood})
	if sent := r.observer.Operations() - before; sent > 3*redis.BatchBuckets*shards {
		t.Errorf("%d operations went to the shards", sent)
	}
	testbed.Equal(t, "used in the first bucket", r.used(buckets[0]), 0)
}

func TestASpentCallerHoldsNothingThatOthersShare(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	const others = 30
	everyone := r.on(0, scoped(store.AllCallers, hourly(others)))
	daily := hourly(1000)
	spent := r.on(1, daily)
	storetest.Decide(t, r.witness, costing(1000, spent))
	flood := r.atOnce(2000, func(int) store.Op { return under(store.NoFallback, everyone, spent) })
	answers := r.atOnce(others, func(i int) store.Op {
		return under(store.NoFallback, everyone, r.on(2, ownedBy(i, daily)))
	})
	testbed.Equal(t, "the others", answers(), counts{passed: others})
	testbed.Equal(t, "the flood", flood(), counts{refused: 2000})
}

func TestAReservationIsGivenBackAsOfWhenItWasMade(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true, simulated: true})
	sliding := r.on(0, hourly(5))
	perMinute := r.on(0, bucket(store.Aligned, time.Minute, 5))
	spent := r.on(2, scoped(store.AllCallers, hourly(1)))
	storetest.Decide(t, r.witness, spent)

	r.signal(r.nodes[2], syscall.SIGSTOP)
	answers := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, sliding, perMinute, spent) })
	r.awaitUsed(sliding, 1)
	r.clock.Advance(time.Minute)
	storetest.Decide(t, r.witness, sliding, perMinute)
	r.signal(r.nodes[2], syscall.SIGCONT)
	testbed.Equal(t, "the operation", answers(), counts{refused: 1})

	left := storetest.Decide(t, r.witness, inMode(store.Peek, sliding), inMode(store.Peek, perMinute)).States
	testbed.Equal(t, "the later hit in the log", left[0], store.State{Fits: true, Used: 1, Reset: time.Hour})
	testbed.Equal(t, "the hit in the next minute", left[1].Used, 1)
}

func TestAGiveBackThatFindsItsShardAwayIsOwed(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	own := r.on(0, hourly(5))
	spent := r.on(2, scoped(store.AllCallers, hourly(1)))
	storetest.Decide(t, r.witness, spent)
	r.signal(r.nodes[2], syscall.SIGSTOP)
	answers := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, own, spent) })
	r.awaitUsed(own, 1)
	r.nodes[0].Do(t, "ACL SETUSER default -eval -evalsha")
	r.signal(r.nodes[2], syscall.SIGCONT)
	testbed.Equal(t, "the operation", answers(), counts{refused: 1})
	r.nodes[0].Do(t, "ACL SETUSER default +@all")
	r.awaitPaid()
	testbed.Equal(t, "used", r.used(own), 0)
}

func TestTheShardsThatAnswerGoOnDeciding(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	r.nodes[2].Do(t, "ACL SETUSER default -eval -evalsha")
	cases := []struct {
		fallback           store.Fallback
		near, away         store.Bucket
		want               counts
		nearUsed, awayUsed int64
	}{
		{fallback: store.NoFallback, want: counts{failed: 5}},
		{fallback: store.LocalAlways, want: counts{passed: 2, refused: 3}, nearUsed: 2, awayUsed: 2},
		{fallback: store.LocalInOverload, want: counts{failed: 3, refused: 2}, nearUsed: 3},
	}
	for i := range cases {
		c := &cases[i]
		c.near = r.on(0, hourly(3))
		c.away = r.on(2, scoped(store.AllCallers, hourly(2)))
		answers := r.inTurn(5, under(c.fallback, c.near, c.away))
		testbed.Equal(t, fmt.Sprint("the answers under fallback ", c.fallback), answers, c.want)
	}
	r.nodes[2].Do(t, "ACL SETUSER default +@all")
	r.awaitPaid()
	for _, c := range cases {
		testbed.Equal(t, fmt.Sprint("the shard that answered, under fallback ", c.fallback), r.used(c.near), c.nearUsed)
		testbed.Equal(t, fmt.Sprint("the shard that was away, under fallback ", c.fallback), r.used(c.away), c.awayUsed)
	}
}
