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

const mostCallsForRefusals = 100

func TestRefusalsInARowCostTheServerAlmostNothing(t *testing.T) {
	const refusals = 5000
	for _, cluster := range []bool{false, true} {
		r := newRig(t, setup{cluster: cluster, simulated: true})
		for _, c := range []struct {
			mode    store.Mode
			charged int64
		}{
			{mode: store.Take, charged: 1},
			{mode: store.Tally, charged: 1 + refusals},
		} {
			own := inMode(c.mode, bucket(store.Aligned, store.Day, 1))
			shared := inMode(c.mode, bucket(store.Aligned, store.Day, 1e6))
			op := under(store.LocalAlways, own, shared)
			r.try(op)
			if calls := r.callsForRefusals(refusals, op); calls > mostCallsForRefusals {
				t.Errorf("cluster %t, mode %d: %d refusals took %d calls", cluster, c.mode, refusals, calls)
			}
			r.awaitPaid()
			testbed.Equal(t, "charged", r.used(shared), c.charged)
		}
	}
}

// callsForRefusals repeats an operation that must be refused, and counts the runs of the script meanwhile.
func (r *rig) callsForRefusals(refusals int, op store.Op) int {
	before := r.calls()
	for range refusals {
		r.clock.Advance(500 * time.Microsecond)
		if got := r.try(op); got != refusal {
			r.t.Fatalf("a spent caller %s", got)
		}
	}
	return r.calls() - before
}

func TestACallerWhoVariesTheirCostIsRememberedToo(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	b := hourly(60)
	r.decide(costing(60, b))
	before := r.calls()
	for i := range int64(5000) {
		r.clock.Advance(500 * time.Microsecond)
		testbed.Equal(t, "a spent caller", r.try(under(store.LocalAlways, costing(1+i%50, b))), refusal)
	}
	if calls := r.calls() - before; calls > mostCallsForRefusals {
		t.Errorf("5,000 refusals took %d calls", calls)
	}
}

func TestARefusalIsRepeatedWhileItIsBeingRenewed(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	op := under(store.NoFallback, hourly(1))
	r.inTurn(2, op)
	first := r.occupy()
	r.clock.Advance(redis.RefusalLife - time.Millisecond)
	renewal := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, op.Buckets...) })
	r.awaitQueued(1)
	r.clock.Advance(time.Second)
	op.Deadline = time.Now().Add(5 * time.Second)
	result, err := r.store.Decide(t.Context(), op)
	if err != nil || !result.Remembered {
		t.Errorf("meanwhile: %+v, %v", result, err)
	}
	r.thaw()
	first()
	testbed.Equal(t, "the renewal", renewal(), counts{refused: 1})
}

func TestAResetShowsWithinTheLifeOfARefusal(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	b := hourly(1)
	op := under(store.LocalAlways, b)
	r.inTurn(2, op)
	storetest.Decide(t, r.witness, inMode(store.Clear, b))
	r.clock.Advance(time.Millisecond)
	remembered := r.decide(b)
	testbed.Equal(t, "at once", remembered.Remembered, true)
	testbed.Equal(t, "its wait", remembered.States[0].Wait, time.Hour-time.Millisecond)

	r.clock.Advance(redis.RefusalLife)
	testbed.Equal(t, "later", r.try(op), passes)
}

func TestEveryAnswerGivesTheSameEndOfAWindow(t *testing.T) {
	for _, cluster := range []bool{false, true} {
		r := newRig(t, setup{cluster: cluster, timeout: resp.DefaultTimeout})
		yearly := bucket(store.Year, 365*store.Day, 1)
		r.expectResetAtNewYear("from the server and from memory", yearly)
		for _, node := range r.nodes {
			node.Do(t, "ACL SETUSER default -eval -evalsha")
		}
		time.Sleep(redis.RefusalLife)
		r.expectResetAtNewYear("from memory in an outage", yearly)
		r.expectResetAtNewYear("decided locally", ownedBy(1, yearly))
	}
}

func (r *rig) expectResetAtNewYear(what string, b store.Bucket) {
	newYear := time.Date(time.Now().UTC().Year()+1, time.January, 1, 0, 0, 0, 0, time.UTC)
	for range 50 {
		result, err := r.store.Decide(r.t.Context(), under(store.LocalAlways, b, hourly(9), hourly(9)))
		if err != nil || !result.Now.Add(result.States[0].Reset).Equal(newYear) {
			r.t.Fatalf("on %d nodes, %s: %+v, %v", len(r.nodes), what, result, err)
		}
		r.try(under(store.LocalAlways, hourly(9)))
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
	storetest.Decide(t, r.witness, inMode(store.Refund, slot))
	testbed.Equal(t, "after the release", r.try(second), passes)
}

func TestASpentCallerStaysRefusedThroughAnOutage(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	refused := hourly(2)
	justSpent := hourly(2)
	r.inTurn(3, under(store.NoFallback, refused))
	r.inTurn(2, under(store.NoFallback, justSpent))
	r.disconnect()
	r.clock.Advance(time.Hour - time.Second)
	for _, b := range []store.Bucket{refused, justSpent, costing(2, refused)} {
		testbed.Equal(t, "under local", r.try(under(store.LocalAlways, hourly(9), b)), refusal)
		testbed.Equal(t, "under closed", r.try(under(store.NoFallback, b)), refusal)
		testbed.Equal(t, "under open", r.try(under(store.LocalInOverload, b)), failure)
	}
	testbed.Equal(t, "the wait", r.decide(refused).States[0].Wait, time.Second)
	r.clock.Advance(time.Second)
	answers := r.inTurn(3, under(store.LocalAlways, refused))
	testbed.Equal(t, "once the wait is over", answers, counts{passed: 2, refused: 1})
	r.reconnect()
}

func TestTheMemoryOfRefusalsIsBoundedAndKeepsWhoeverGoesOnAsking(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	idle := hourly(1)
	active := hourly(1)
	crowd := hourly(0)
	r.inTurn(2, under(store.NoFallback, idle))
	r.inTurn(2, under(store.NoFallback, active))
	const perOperation = 100
	for first := 0; first < redis.MaxSnapshots; first += perOperation {
		var buckets []store.Bucket
		for i := range perOperation {
			buckets = append(buckets, ownedBy(first+i, crowd))
		}
		r.decide(buckets...)
		r.decide(active)
	}
	testbed.Equal(t, "the active caller is remembered", r.decide(active).Remembered, true)
	testbed.Equal(t, "the idle caller is remembered", r.decide(idle).Remembered, false)
}
