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
	r.store.Place(&b, [...]int{0, 8, 15}[node])
	return b
}

func (r *rig) awaitUsed(b store.Bucket, want int64) {
	r.t.Helper()
	testbed.Eventually(r.t, ampleWait, func() error {
		if used := r.used(b); used != want {
			return fmt.Errorf("%d is used, and not %d", used, want)
		}
		return nil
	})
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
		"the narrowest scope first": {hourly(1000), scoped(store.SomeCallers, hourly(100)), scoped(store.AllCallers, hourly(10))},
		"then the smallest limit":   {hourly(10), hourly(100), scoped(store.AllCallers, hourly(1000))},
	} {
		early, frozen, late := r.on(0, c.early), r.on(2, c.frozen), r.on(1, c.late)
		r.signal(r.nodes[2], syscall.SIGSTOP)
		verdicts := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, late, frozen, early) })
		r.awaitUsed(early, 1)
		time.Sleep(100 * time.Millisecond)
		testbed.Equal(t, name, r.used(late), 0)
		r.signal(r.nodes[2], syscall.SIGCONT)
		r.expect(name, verdicts(), map[verdict]int{passes: 1})
	}
}

func TestAFrozenShardLeavesTimeForTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true, timeout: resp.DefaultTimeout})
	spent := r.on(0, scoped(store.AllCallers, hourly(1)))
	storetest.Decide(t, r.witness, spent)
	op := under(store.LocalAlways, spent)
	const firstLaneOfLastNode, lanes = 11, 16
	for lane := firstLaneOfLastNode; lane < lanes; lane++ {
		b := scoped(store.Scope(lane%2), hourly(9))
		r.store.Place(&b, lane)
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
	const flood, lanes = 4000, 16
	var buckets []store.Bucket
	for lane := range lanes {
		b := hourly(int64(flood + lane))
		r.store.Place(&b, lane)
		buckets = append(buckets, b)
	}
	last := buckets[lanes-1]
	storetest.Decide(t, r.witness, costing(last.Limit, last))
	r.decide(buckets...)
	time.Sleep(redis.RefusalLife)

	before := r.observer.Operations()
	verdicts := r.atOnce(flood, func(int) store.Op { return under(store.NoFallback, buckets...) })
	r.expect("the flood", verdicts(), map[verdict]int{refusal: flood})
	if sent := r.observer.Operations() - before; sent > 3*redis.BatchBuckets*lanes {
		t.Errorf("%d operations went to the shards", sent)
	}
	testbed.Equal(t, "used in the first bucket", r.used(buckets[0]), 0)
}

func TestASpentCallerHoldsNothingThatOthersShare(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	const others = 30
	everyone, daily := r.on(0, scoped(store.AllCallers, hourly(others))), hourly(1000)
	spent := r.on(1, daily)
	storetest.Decide(t, r.witness, costing(1000, spent))
	flood := r.atOnce(2000, func(int) store.Op { return under(store.NoFallback, everyone, spent) })
	verdicts := r.atOnce(others, func(i int) store.Op { return under(store.NoFallback, everyone, r.on(2, of(i, daily))) })
	r.expect("the others", verdicts(), map[verdict]int{passes: others})
	r.expect("the flood", flood(), map[verdict]int{refusal: 2000})
}

func TestAReservationIsGivenBackAsOfWhenItWasMade(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true, simulated: true})
	sliding, perMinute := r.on(0, hourly(5)), r.on(0, bucket(store.Aligned, time.Minute, 5))
	spent := r.on(2, scoped(store.AllCallers, hourly(1)))
	storetest.Decide(t, r.witness, spent)

	r.signal(r.nodes[2], syscall.SIGSTOP)
	verdicts := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, sliding, perMinute, spent) })
	r.awaitUsed(sliding, 1)
	r.pass(time.Minute)
	storetest.Decide(t, r.witness, sliding, perMinute)
	r.signal(r.nodes[2], syscall.SIGCONT)
	r.expect("the operation", verdicts(), map[verdict]int{refusal: 1})

	left := storetest.Decide(t, r.witness, in(store.Peek, sliding), in(store.Peek, perMinute)).States
	testbed.Equal(t, "the later hit in the log", left[0], store.State{Fits: true, Used: 1, Reset: time.Hour})
	testbed.Equal(t, "the hit in the next minute", left[1].Used, 1)
}

func TestAGiveBackThatFindsItsShardAwayIsOwed(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	own, spent := r.on(0, hourly(5)), r.on(2, scoped(store.AllCallers, hourly(1)))
	storetest.Decide(t, r.witness, spent)
	r.signal(r.nodes[2], syscall.SIGSTOP)
	verdicts := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, own, spent) })
	r.awaitUsed(own, 1)
	r.nodes[0].Do(t, "ACL SETUSER default -eval -evalsha")
	r.signal(r.nodes[2], syscall.SIGCONT)
	r.expect("the operation", verdicts(), map[verdict]int{refusal: 1})
	r.nodes[0].Do(t, "ACL SETUSER default +@all")
	r.awaitPaid()
	testbed.Equal(t, "used", r.used(own), 0)
}

func TestTheShardsThatAnswerGoOnDeciding(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	r.nodes[2].Do(t, "ACL SETUSER default -eval -evalsha")
	type outcome struct {
		verdicts      string
		near, farAway int64
	}
	tried := map[store.Fallback][2]store.Bucket{}
	got := map[store.Fallback]string{}
	for _, fallback := range []store.Fallback{store.NoFallback, store.LocalAlways, store.LocalInOverload} {
		near, away := r.on(0, hourly(3)), r.on(2, scoped(store.AllCallers, hourly(2)))
		tried[fallback] = [2]store.Bucket{near, away}
		got[fallback] = fmt.Sprint(r.inTurn(5, under(fallback, near, away)))
	}
	r.nodes[2].Do(t, "ACL SETUSER default +@all")
	r.awaitPaid()
	for fallback, want := range map[store.Fallback]outcome{
		store.NoFallback:      {fmt.Sprint(map[verdict]int{failure: 5}), 0, 0},
		store.LocalAlways:     {fmt.Sprint(map[verdict]int{passes: 2, refusal: 3}), 2, 2},
		store.LocalInOverload: {fmt.Sprint(map[verdict]int{failure: 3, refusal: 2}), 3, 0},
	} {
		buckets := tried[fallback]
		testbed.Equal(t, fmt.Sprint("fallback ", fallback), outcome{got[fallback], r.used(buckets[0]), r.used(buckets[1])}, want)
	}
}
