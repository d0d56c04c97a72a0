package redis_test

import (
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/storetest"
	"envoy-rls/test/testbed"
)

func onSlot(b store.Bucket, lease store.Lease) store.Op {
	return store.Op{Buckets: []store.Bucket{b}, Lease: lease, Fallback: store.LocalAlways}
}

func TestSlotsAreCountedLocallyAndFreedAfterTheOutageToo(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	slot := bucket(store.InFlight, time.Hour, 1)
	first := store.NewLease()
	second := store.NewLease()
	r.disconnect()
	testbed.Equal(t, "the first", r.try(onSlot(slot, first)), passes)
	testbed.Equal(t, "a second at once", r.try(onSlot(slot, second)), refusal)
	r.reconnect()
	r.try(onSlot(inMode(store.Refund, slot), first))
	r.disconnect()
	testbed.Equal(t, "in the next outage", r.try(onSlot(slot, second)), passes)
	r.reconnect()
}

func TestAResetReachesWhatWasCountedLocally(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	b := hourly(3)
	op := under(store.LocalAlways, b)
	r.disconnect()
	r.inTurn(3, op)
	r.reconnect()
	storetest.Decide(t, r.witness, inMode(store.Clear, b))
	r.clock.Advance(time.Second)
	testbed.Equal(t, "after the reset", r.try(op), passes)
	r.disconnect()
	testbed.Equal(t, "in the next outage", r.inTurn(3, op), counts{passed: 2, refused: 1})
	r.reconnect()
}

func TestReleasesThatGoToAnyReplicaLockNobodyOut(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	slot := bucket(store.InFlight, time.Hour, 1)
	anotherReplicas := ^store.NewLease()
	r.try(onSlot(inMode(store.Refund, slot), anotherReplicas))
	r.disconnect()
	for range 3 {
		testbed.Equal(t, "a request whose release goes elsewhere", r.try(onSlot(slot, store.NewLease())), passes)
	}
	r.clock.Advance(time.Minute)
	testbed.Equal(t, "once none has gone elsewhere for a while", r.try(onSlot(slot, store.NewLease())), passes)
	testbed.Equal(t, "and a second at once", r.try(onSlot(slot, store.NewLease())), refusal)
	r.reconnect()
}
