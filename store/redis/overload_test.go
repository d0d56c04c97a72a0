package redis_test

import (
	"errors"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/storetest"
	"envoy-rls/test/testbed"
)

func TestAFullServerIsOverloadAndStillRefuses(t *testing.T) {
	r := newRig(t, setup{})
	spentElsewhere, refunded, fresh, slot := hourly(1), hourly(2), hourly(3), bucket(store.InFlight, time.Hour, 1)
	storetest.Decide(t, r.witness, spentElsewhere, costing(2, refunded), slot)
	r.server.Do(t, "CONFIG SET maxmemory 1")

	r.expect("a new caller under open", r.inTurn(5, under(store.LocalInOverload, fresh)), map[verdict]int{passes: 3, refusal: 2})
	testbed.Equal(t, "a new caller under closed", r.try(under(store.NoFallback, hourly(1))), failure)
	testbed.Equal(t, "a caller who is spent", r.try(under(store.LocalAlways, spentElsewhere)), refusal)
	if fault := r.observer.Fault(); !errors.Is(fault, store.ErrOverloaded) {
		t.Errorf("the store's health is %v", fault)
	}
	r.decide(in(store.Refund, refunded), in(store.Refund, slot))
	testbed.Equal(t, "after a refund and a release", [2]int64{r.used(refunded), r.used(slot)}, [2]int64{1, 0})

	failures := hourly(2)
	r.inTurn(2, under(store.LocalAlways, in(store.Record, failures)))
	testbed.Equal(t, "after charges that found no room", r.try(under(store.LocalAlways, costing(0, failures))), refusal)

	r.server.Do(t, "CONFIG SET maxmemory 0")
	r.awaitPaid()
	testbed.Equal(t, "once there is room", [2]int64{r.used(fresh), r.used(failures)}, [2]int64{3, 2})
	testbed.Equal(t, "losses", r.observer.Losses(), "map[]")
}

// A script that has deleted something may write on a full server.
func TestSlotsDoNotGrowAFullServer(t *testing.T) {
	r := newRig(t, setup{})
	r.server.Do(t, "CONFIG SET maxmemory 1")
	testbed.Equal(t, "a new slot", r.try(under(store.NoFallback, bucket(store.InFlight, time.Hour, 1))), failure)
}

func TestAFullServerGetsTheReleasesThatItIsOwed(t *testing.T) {
	r := newRig(t, setup{})
	slot, charge := bucket(store.InFlight, time.Hour, 1), in(store.Record, hourly(9))
	r.decide(slot)
	r.server.Do(t, "CONFIG SET maxmemory 1")
	r.disconnect()
	r.try(under(store.LocalAlways, charge, in(store.Refund, slot)))
	r.proxy.Retarget(r.server.Address)
	r.awaitUsed(slot, 0)
	r.server.Do(t, "CONFIG SET maxmemory 0")
	r.awaitPaid()
	testbed.Equal(t, "the charge, once there is room", r.used(charge), 1)
}

func TestASlotThatIsMovingIsOverload(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true})
	spent, fresh := hourly(2), hourly(2)
	r.store.Place(&spent, 0)
	r.store.Place(&fresh, 0)
	r.inTurn(3, under(store.NoFallback, spent))

	const slotOfLaneZero = "511"
	source, target := r.nodes[0].Do(t, "CLUSTER MYID"), r.nodes[1].Do(t, "CLUSTER MYID")
	r.nodes[1].Do(t, "CLUSTER SETSLOT "+slotOfLaneZero+" IMPORTING "+source)
	r.nodes[0].Do(t, "CLUSTER SETSLOT "+slotOfLaneZero+" MIGRATING "+target)
	r.observer.AwaitFault(t, "moving a slot")
	time.Sleep(300 * time.Millisecond)
	for _, fallback := range []store.Fallback{store.NoFallback, store.LocalAlways, store.LocalInOverload} {
		testbed.Equal(t, "a spent caller", r.try(under(fallback, spent)), refusal)
	}
	testbed.Equal(t, "a new caller under closed", r.try(under(store.NoFallback, fresh)), failure)
	r.expect("under open", r.inTurn(3, under(store.LocalInOverload, fresh)), map[verdict]int{passes: 2, refusal: 1})

	r.nodes[0].Do(t, "CLUSTER SETSLOT "+slotOfLaneZero+" STABLE")
	r.awaitPaid()
	testbed.Equal(t, "paid afterwards", r.used(fresh), 2)
}
