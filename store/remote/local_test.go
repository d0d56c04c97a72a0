package remote_test

import (
	"testing"
	"time"

	"envoy-rls/internal/testbed"
	"envoy-rls/store"
)

func onSlot(b store.Bucket, lease store.Lease) store.Op {
	return store.Op{Buckets: []store.Bucket{b}, Lease: lease, Fallback: store.LocalAlways}
}

func TestSlotsAreCountedLocallyAndFreedAfterTheOutageToo(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	slot, first, second := bucket(store.InFlight, time.Hour, 1), store.NewLease(), store.NewLease()
	r.disconnect()
	testbed.Equal(t, "the first", r.try(onSlot(slot, first)), passes)
	testbed.Equal(t, "a second at once", r.try(onSlot(slot, second)), refusal)
	r.reconnect()
	r.try(onSlot(in(store.Refund, slot), first))
	r.disconnect()
	testbed.Equal(t, "in the next outage", r.try(onSlot(slot, second)), passes)
	r.reconnect()
}

func TestReleasesThatGoToAnyReplicaLockNobodyOut(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	slot := bucket(store.InFlight, time.Hour, 1)
	anotherReplicas := ^store.NewLease()
	r.try(onSlot(in(store.Refund, slot), anotherReplicas))
	r.disconnect()
	for range 3 {
		testbed.Equal(t, "a request whose release goes elsewhere", r.try(onSlot(slot, store.NewLease())), passes)
	}
	r.pass(time.Minute)
	testbed.Equal(t, "once none has strayed for a while", r.try(onSlot(slot, store.NewLease())), passes)
	testbed.Equal(t, "and a second at once", r.try(onSlot(slot, store.NewLease())), refusal)
	r.reconnect()
}
