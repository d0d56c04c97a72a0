package redis_test

import (
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis"
	"envoy-rls/store/redis/resp"
	"envoy-rls/store/storetest"
	"envoy-rls/test/testbed"
)

func TestRefusalsInARowCostTheServerAlmostNothing(t *testing.T) {
	const refusals, mostCalls = 5000, 100
	for _, cluster := range []bool{false, true} {
		r := newRig(t, setup{cluster: cluster, simulated: true})
		for _, mode := range []store.Mode{store.Take, store.Tally} {
			own, shared := in(mode, bucket(store.Aligned, 24*time.Hour, 1)), in(mode, bucket(store.Aligned, 24*time.Hour, 1e6))
			op := under(store.LocalAlways, own, shared)
			r.try(op)
			before := r.calls()
			for range refusals {
				r.pass(500 * time.Microsecond)
				if got := r.try(op); got != refusal {
					t.Fatalf("a spent caller %s", got)
				}
			}
			if calls := r.calls() - before; calls > mostCalls {
				t.Errorf("cluster %t, mode %d: %d refusals took %d calls", cluster, mode, refusals, calls)
			}
			r.awaitPaid()
			testbed.Equal(t, "charged", r.used(shared), map[store.Mode]int64{store.Take: 1, store.Tally: 1 + refusals}[mode])
		}
	}
}

func TestACallerWhoVariesTheirCostIsRememberedToo(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	b := hourly(60)
	r.decide(costing(60, b))
	before := r.calls()
	for i := range int64(5000) {
		r.pass(500 * time.Microsecond)
		testbed.Equal(t, "a spent caller", r.try(under(store.LocalAlways, costing(1+i%50, b))), refusal)
	}
	if calls := r.calls() - before; calls > 100 {
		t.Errorf("5,000 refusals took %d calls", calls)
	}
}

func TestARefusalIsRepeatedWhileItIsBeingRenewed(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	op := under(store.NoFallback, hourly(1))
	r.inTurn(2, op)
	first := r.occupy()
	r.pass(redis.RefusalLife - time.Millisecond)
	renewal := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, op.Buckets...) })
	r.awaitQueued(1)
	r.pass(time.Second)
	op.Deadline = time.Now().Add(5 * time.Second)
	result, err := r.store.Decide(t.Context(), op)
	if err != nil || !result.Remembered {
		t.Errorf("meanwhile: %+v, %v", result, err)
	}
	r.thaw()
	first()
	r.expect("the renewal", renewal(), map[verdict]int{refusal: 1})
}

func TestAResetShowsWithinTheLifeOfARefusal(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	b := hourly(1)
	op := under(store.LocalAlways, b)
	r.inTurn(2, op)
	storetest.Decide(t, r.witness, in(store.Clear, b))
	r.pass(time.Millisecond)
	remembered := r.decide(b)
	testbed.Equal(t, "at once", remembered.Remembered, true)
	testbed.Equal(t, "its wait", remembered.States[0].Wait, time.Hour-time.Millisecond)

	r.pass(redis.RefusalLife)
	testbed.Equal(t, "later", r.try(op), passes)
}

func TestEveryAnswerGivesTheSameEndOfAWindow(t *testing.T) {
	for _, cluster := range []bool{false, true} {
		r := newRig(t, setup{cluster: cluster, timeout: resp.DefaultTimeout})
		yearly := bucket(store.Year, 365*24*time.Hour, 1)
		end := time.Date(time.Now().UTC().Year()+1, time.January, 1, 0, 0, 0, 0, time.UTC)
		check := func(what string, b store.Bucket) {
			for range 50 {
				result, err := r.store.Decide(t.Context(), under(store.LocalAlways, b, hourly(9), hourly(9)))
				if err != nil || !result.Now.Add(result.States[0].Reset).Equal(end) {
					t.Fatalf("cluster %t, %s: %+v, %v", cluster, what, result, err)
				}
				r.try(under(store.LocalAlways, hourly(9)))
			}
		}
		check("from the server and from memory", yearly)
		for _, node := range r.nodes {
			node.Do(t, "ACL SETUSER default -eval -evalsha")
		}
		time.Sleep(redis.RefusalLife)
		check("from memory in an outage", yearly)
		check("decided locally", of(1, yearly))
	}
}

func TestARefusalIsOnlyForItsOwnLimitAndCost(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	b := hourly(3)
	r.decide(b)
	testbed.Equal(t, "three more", r.try(under(store.LocalAlways, costing(3, b))), refusal)
	testbed.Equal(t, "two more", r.try(under(store.LocalAlways, costing(2, b))), passes)
	testbed.Equal(t, "one more", r.try(under(store.LocalAlways, b)), refusal)
	b.Limit++
	testbed.Equal(t, "at a higher limit", r.try(under(store.LocalAlways, b)), passes)
}

func TestASlotThatIsReleasedElsewhereIsFreeAtOnce(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	slot := bucket(store.InFlight, time.Hour, 1)
	r.try(store.Op{Buckets: []store.Bucket{slot}, Lease: 0})
	second := store.Op{Buckets: []store.Bucket{slot}, Lease: 2}
	testbed.Equal(t, "a second request", r.try(second), refusal)
	storetest.Decide(t, r.witness, in(store.Refund, slot))
	testbed.Equal(t, "after the release", r.try(second), passes)
}

func TestASpentCallerStaysRefusedThroughAnOutage(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	refused, justSpent := hourly(2), hourly(2)
	r.inTurn(3, under(store.NoFallback, refused))
	r.inTurn(2, under(store.NoFallback, justSpent))
	r.disconnect()
	r.pass(time.Hour - time.Second)
	for _, b := range []store.Bucket{refused, justSpent, costing(2, refused)} {
		testbed.Equal(t, "under local", r.try(under(store.LocalAlways, hourly(9), b)), refusal)
		testbed.Equal(t, "under closed", r.try(under(store.NoFallback, b)), refusal)
		testbed.Equal(t, "under open", r.try(under(store.LocalInOverload, b)), failure)
	}
	testbed.Equal(t, "the wait", r.decide(refused).States[0].Wait, time.Second)
	r.pass(time.Second)
	r.expect("once the wait is over", r.inTurn(3, under(store.LocalAlways, refused)), map[verdict]int{passes: 2, refusal: 1})
	r.reconnect()
}

func TestTheMemoryOfRefusalsIsBoundedAndKeepsWhoeverGoesOnAsking(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	idle, active, crowd := hourly(1), hourly(1), hourly(0)
	r.inTurn(2, under(store.NoFallback, idle))
	r.inTurn(2, under(store.NoFallback, active))
	const perOperation = 100
	for first := 0; first < redis.MaxSnapshots; first += perOperation {
		var buckets []store.Bucket
		for i := range perOperation {
			buckets = append(buckets, of(first+i, crowd))
		}
		r.decide(buckets...)
		r.decide(active)
	}
	testbed.Equal(t, "the active caller is remembered", r.decide(active).Remembered, true)
	testbed.Equal(t, "the idle caller is remembered", r.decide(idle).Remembered, false)
}
