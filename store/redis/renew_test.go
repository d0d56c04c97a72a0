package redis_test

import (
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis"
	"envoy-rls/test/testbed"
)

const leaseLife = time.Minute

func slotsOf(b store.Bucket, count int) (slots []store.Slot) {
	for range count {
		slots = append(slots, store.Slot{Bucket: b, Lease: store.NewLease()})
	}
	return slots
}

func (r *rig) takeSlot(b store.Bucket) store.Slot {
	r.t.Helper()
	slot := slotsOf(b, 1)[0]
	testbed.Equal(r.t, "a new slot", r.try(onSlot(b, slot.Lease)), passes)
	return slot
}

func (r *rig) renew(slots ...store.Slot) { r.store.Renew(r.t.Context(), slots) }

func (r *rig) release(slot store.Slot) { r.try(onSlot(inMode(store.Refund, slot.Bucket), slot.Lease)) }

func TestRenewalsGoInFullBatches(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{})
	const batches = 4
	b := bucket(store.InFlight, leaseLife, 1)
	before := r.calls()
	r.renew(slotsOf(b, batches*redis.BatchBuckets)...)
	const probes = 2
	if calls := r.calls() - before; calls > batches+probes {
		t.Errorf("%d calls for %d batches", calls, batches)
	}
	testbed.Equal(t, "slots", r.used(b), batches*redis.BatchBuckets)
}

func TestAShardThatIsDownKeepsNoOtherFromRenewing(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true, timeout: shortTimeout})
	var slots []store.Slot
	for node := range r.nodes {
		slots = append(slots, slotsOf(r.on(node, bucket(store.InFlight, leaseLife, 1)), 1)...)
	}
	r.signal(r.nodes[2], syscall.SIGSTOP)
	r.renew(slots...)
	testbed.Equal(t, "slots on the first node", r.used(slots[0].Bucket), 1)
	testbed.Equal(t, "slots on the second", r.used(slots[1].Bucket), 1)
	testbed.Equal(t, "another slot on the frozen node", r.try(onSlot(slots[2].Bucket, store.NewLease())), refusal)
	r.signal(r.nodes[2], syscall.SIGCONT)
	r.awaitPaid()
}

func TestARenewalInAnOutageCountsHereAndIsNotOwed(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{simulated: true})
	b := bucket(store.InFlight, leaseLife, 1)
	slot := r.takeSlot(b)
	r.disconnect()
	for range 4 {
		r.clock.Advance(leaseLife / 2)
		r.renew(slot)
		testbed.Equal(t, "another slot", r.try(onSlot(b, store.NewLease())), refusal)
	}
	testbed.Equal(t, "debts", r.observer.Debts(), 0)
	r.reconnect()
	r.renew(slot)
	testbed.Equal(t, "slots on the server after the next renewal", r.used(b), 1)
	r.release(slot)
	testbed.Equal(t, "and after the release", r.used(b), 0)
	r.disconnect()
	r.takeSlot(b)
	r.reconnect()
	r.expectLosses("losses", nil)
}

func TestARenewalOnAFullServerCountsHere(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{simulated: true})
	b := bucket(store.InFlight, leaseLife, 1)
	slot := r.takeSlot(b)
	r.server.Do(t, "CONFIG SET maxmemory 1")
	for range 4 {
		r.clock.Advance(leaseLife / 2)
		r.renew(slot)
		testbed.Equal(t, "another slot", r.try(onSlot(b, store.NewLease())), refusal)
	}
	testbed.Equal(t, "debts", r.observer.Debts(), 0)
	r.release(slot)
	r.takeSlot(b)
}

func TestARenewalBringsBackASlotThatTheServerHasLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{})
	b := bucket(store.InFlight, leaseLife, 1)
	lost := r.takeSlot(b)
	r.disconnect()
	r.server.Do(t, "FLUSHALL")
	r.server.Restart(t)
	r.reconnect()
	newer := r.takeSlot(b)
	r.renew(lost, newer)
	r.awaitUsed(b, 2)
}

func TestARenewalWhoseReplyIsLateKeepsItsSlot(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{timeout: shortTimeout})
	slot := r.takeSlot(bucket(store.InFlight, leaseLife, 1))
	r.freeze()
	r.renew(slot)
	r.thaw()
	r.awaitPaid()
	testbed.Equal(t, "slots", r.used(slot.Bucket), 1)
}

func TestARenewalThatOvertakesItsReleaseLeavesNoSlot(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{timeout: shortTimeout})
	relay := startStallingRelay(t, r.server.Address)
	r.disconnect()
	r.proxy.Retarget(relay.address)
	r.awaitPaid()
	b := bucket(store.InFlight, time.Hour, 2)
	ended := r.takeSlot(b)
	stillOpen := r.takeSlot(b)

	resume := relay.stallOpenConnections()
	defer resume()
	r.renew(ended, stillOpen)
	r.release(ended)
	r.awaitUsed(b, 1)
	resume()
	r.awaitPaid()
	testbed.Equal(t, "slots", r.used(b), 1)
}

// stallingRelay can hold up what is sent on the connections that are open, as lost packets would.
type stallingRelay struct {
	address string

	mu sync.Mutex
	// gates has one for each connection. It is locked while that is held up.
	gates []*sync.Mutex
}

func startStallingRelay(t *testing.T, target string) *stallingRelay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := &stallingRelay{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay.forward(client, target)
		}
	}()
	return relay
}

func (s *stallingRelay) forward(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	gate := new(sync.Mutex)
	s.mu.Lock()
	s.gates = append(s.gates, gate)
	s.mu.Unlock()
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(gatedWriter{gate: gate, to: server}, client)
}

func (s *stallingRelay) stallOpenConnections() (resume func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stalled := s.gates
	for _, gate := range stalled {
		gate.Lock()
	}
	return sync.OnceFunc(func() {
		for _, gate := range stalled {
			gate.Unlock()
		}
	})
}

type gatedWriter struct {
	gate *sync.Mutex
	to   io.Writer
}

func (w gatedWriter) Write(data []byte) (int, error) {
	w.gate.Lock()
	defer w.gate.Unlock()
	return w.to.Write(data)
}
