package redis_test

import (
	"syscall"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/storetest"
	"envoy-rls/test/testbed"
)

const (
	budget   = 1000
	reserved = 100
)

// budgets has a provisional bucket for each way to count. None of them regains anything within a minute.
func budgets() map[string]store.Bucket {
	return map[string]store.Bucket{
		"sliding":      provisional(bucket(store.Sliding, time.Hour, budget)),
		"fixed":        provisional(bucket(store.Fixed, time.Hour, budget)),
		"aligned":      provisional(bucket(store.Aligned, time.Hour, budget)),
		"month":        provisional(bucket(store.Month, 30*store.Day, budget)),
		"token bucket": provisional(bucket(store.TokenBucket, 30*store.Day, budget)),
	}
}

func provisional(b store.Bucket) store.Bucket {
	b.IsProvisional = true
	return b
}

// onEveryBudget gives each its own rig, on simulated time.
func onEveryBudget(t *testing.T, test func(r *rig, b store.Bucket)) {
	t.Parallel()
	for name, b := range budgets() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, setup{simulated: true}), b)
		})
	}
}

// reserve returns the reservation, dated as the limiter dates it. It then lets a few sliding cells pass.
func (r *rig) reserve(b store.Bucket) store.Bucket {
	r.t.Helper()
	b.Cost = reserved
	result, err := r.store.Decide(r.t.Context(), under(store.LocalAlways, b))
	if err != nil || !result.Admitted {
		r.t.Fatalf("a reservation is not admitted: %v", err)
	}
	b.ChargedAt = result.Now
	r.clock.Advance(10 * time.Second)
	return b
}

func (r *rig) correct(reservation store.Bucket, cost int64) {
	if cost > reservation.Cost {
		r.try(under(store.LocalAlways, costing(cost-reservation.Cost, inMode(store.Record, reservation))))
	} else {
		r.try(under(store.LocalAlways, costing(reservation.Cost-cost, inMode(store.Refund, reservation))))
	}
}

// usedLocally is for an outage.
func (r *rig) usedLocally(b store.Bucket) int64 {
	r.t.Helper()
	result, err := r.store.Decide(r.t.Context(), under(store.LocalAlways, inMode(store.Peek, b)))
	testbed.NoError(r.t, err)
	return result.States[0].Used
}

func (r *rig) chargeElsewhere(cost int64, b store.Bucket) {
	r.t.Helper()
	storetest.Decide(r.t, r.witness, costing(cost, b))
}

func TestReservationsThatOverlapEndAtTheTrueUsage(t *testing.T) {
	onEveryBudget(t, func(r *rig, b store.Bucket) {
		first := r.reserve(b)
		second := r.reserve(b)
		third := r.reserve(b)
		r.correct(first, 0)
		fourth := r.reserve(b)
		r.correct(third, 250)
		r.correct(fourth, 1)
		r.correct(second, 30)
		testbed.Equal(r.t, "used", r.used(b), 281)
	})
}

func TestReservationsAtOnceEndAtTheTrueUsage(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{})
	const requests, cost = 200, 3
	for name, b := range budgets() {
		if name == "aligned" {
			continue // Its window may end during the test.
		}
		b.Limit = requests * reserved
		b.Burst = b.Limit
		if b.Spec.Algorithm == store.TokenBucket {
			b.Limit = 1
		}
		corrections := r.atOnce(requests, func(int) store.Op {
			result, _ := r.store.Decide(t.Context(), under(store.NoFallback, costing(reserved, b)))
			refund := costing(reserved-cost, inMode(store.Refund, b))
			refund.ChargedAt = result.Now
			return under(store.NoFallback, refund)
		})
		testbed.Equal(t, name, corrections(), counts{passed: requests})
		testbed.Equal(t, name, r.used(b), requests*cost)
	}
}

func TestReservationsWithinOneOutage(t *testing.T) {
	onEveryBudget(t, func(r *rig, b store.Bucket) {
		r.disconnect()
		r.correct(r.reserve(b), 0)
		testbed.Equal(r.t, "debts for a request that cost nothing", r.observer.Debts(), 0)

		first := r.reserve(b)
		r.clock.Advance(4 * time.Minute)
		second := r.reserve(b)
		r.correct(first, 0)
		r.correct(second, 30)
		r.correct(r.reserve(b), 250)
		testbed.Equal(r.t, "debts for three that overlap", r.observer.Debts(), 1)
		testbed.Equal(r.t, "used here", r.usedLocally(b), 280)
		r.reconnect()
		testbed.Equal(r.t, "used on the server", r.used(b), 280)
		r.expectLosses("losses", nil)
	})
}

func TestAReservationFromBeforeAnOutage(t *testing.T) {
	onEveryBudget(t, func(r *rig, b store.Bucket) {
		earlier := r.reserve(b)
		r.disconnect()
		r.correct(earlier, 30)
		r.correct(r.reserve(b), 7)
		testbed.Equal(r.t, "used here", r.usedLocally(b), 7)
		r.reconnect()
		testbed.Equal(r.t, "used on the server", r.used(b), 37)
	})
}

// The server dates a late charge otherwise than the replica did, and other replicas have charged it meanwhile.
func TestReservationsThatOutlastAnOutage(t *testing.T) {
	onEveryBudget(t, func(r *rig, b store.Bucket) {
		r.disconnect()
		first := r.reserve(b)
		r.chargeElsewhere(1, b)
		r.clock.Advance(10 * time.Second)
		second := r.reserve(b)
		r.reconnect()
		r.correct(first, 0)
		r.correct(second, 30)
		testbed.Equal(r.t, "used on the server", r.used(b), 31)

		r.disconnect()
		testbed.Equal(r.t, "used here in the next outage", r.usedLocally(b), 30)
		r.reconnect()
	})
}

func TestAReservationThatHasLapsedTakesNothingFromLaterUsage(t *testing.T) {
	onEveryBudget(t, func(r *rig, b store.Bucket) {
		if b.Spec.Algorithm == store.TokenBucket {
			r.t.Skip("it does not know its usage by time")
		}
		onServer := r.reserve(b)
		r.disconnect()
		paid := r.reserve(b)
		r.reconnect()
		r.disconnect()
		r.correct(paid, 0)
		r.clock.Advance(b.Spec.Window + store.Day)
		r.chargeElsewhere(500, b)
		r.reconnect()
		r.correct(onServer, 0)
		testbed.Equal(r.t, "used", r.used(b), 500)
	})
}

// A full server takes refunds and no charges, so a refund could get there before the charge that it undoes.
func TestReservationsOnAFullServer(t *testing.T) {
	onEveryBudget(t, func(r *rig, b store.Bucket) {
		earlier := r.reserve(b)
		r.server.Do(r.t, "CONFIG SET maxmemory 1")
		r.correct(earlier, 5)
		testbed.Equal(r.t, "after the correction of one that the server has", r.used(b), 5)
		for range 2 * budget / reserved {
			r.correct(r.reserve(b), 1)
		}
		r.server.Do(r.t, "CONFIG SET maxmemory 0")
		r.awaitPaid()
		testbed.Equal(r.t, "once there is room", r.used(b), 25)
		r.expectLosses("losses", nil)
	})
}

func TestAReservationWhoseReplyIsLate(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{timeout: shortTimeout})
	b := budgets()["fixed"]
	r.freeze()
	r.correct(r.reserve(b), 30)
	r.thaw()
	r.awaitPaid()
	testbed.Equal(t, "used", r.used(b), 30)
}

// The refund is owed first, since only the reply says that the charge was not made.
func TestAReservationThatALateReplyTurnsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{timeout: shortTimeout})
	b := budgets()["sliding"]
	r.server.Do(t, "CONFIG SET maxmemory 1")
	r.freeze()
	r.correct(r.reserve(b), 30)
	r.thaw()
	r.observer.AwaitFault(t, "maxmemory")
	r.server.Do(t, "CONFIG SET maxmemory 0")
	r.awaitPaid()
	testbed.Equal(t, "used", r.used(b), 30)
}

func TestATokenBucketGetsALateCorrectionWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{simulated: true})
	tokenASecond := provisional(bucket(store.TokenBucket, budget*time.Second, budget))
	r.chargeElsewhere(500, tokenASecond)
	reservation := r.reserve(tokenASecond)
	r.disconnect()
	r.correct(reservation, 0)
	r.clock.Advance(50 * time.Second)
	r.reconnect()
	testbed.Equal(t, "used a minute after the reservation", r.used(tokenASecond), 440)
}

func TestARefusalIsNotRepeatedWhileACorrectionMayComeThroughAnotherReplica(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{simulated: true})
	b := provisional(hourly(1))
	r.chargeElsewhere(1, b)
	testbed.Equal(t, "while it is reserved", r.try(under(store.LocalAlways, b)), refusal)
	storetest.Decide(t, r.witness, inMode(store.Refund, b))
	testbed.Equal(t, "at once after the correction", r.try(under(store.LocalAlways, b)), passes)
}

func TestASpentCallerIsRefusedInAnOutageUntilACorrectionMakesRoom(t *testing.T) {
	onEveryBudget(t, func(r *rig, b store.Bucket) {
		next := under(store.LocalAlways, costing(reserved, b))
		first := r.reserve(b)
		second := r.reserve(b)
		r.chargeElsewhere(budget-reserved, inMode(store.Record, b))
		testbed.Equal(r.t, "before the outage", r.try(next), refusal)
		r.disconnect()
		testbed.Equal(r.t, "in the outage", r.try(next), refusal)
		r.correct(first, 0)
		testbed.Equal(r.t, "after a correction that leaves the bucket full", r.try(next), refusal)
		r.correct(second, 0)
		testbed.Equal(r.t, "after one that makes room", r.try(next), passes)
		r.reconnect()
	})
}

// The request passes undecided, so its end will not correct what it has reserved.
func TestNothingStaysReservedUnderOpenWithAShardDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{cluster: true, timeout: shortTimeout})
	reservation := r.on(0, provisional(hourly(5)))
	requests := r.on(1, hourly(6))
	unanswered := r.on(2, provisional(hourly(7)))
	r.signal(r.nodes[2], syscall.SIGSTOP)
	testbed.Equal(t, "the request", r.try(under(store.LocalInOverload, reservation, requests, unanswered)), failure)
	r.signal(r.nodes[2], syscall.SIGCONT)
	r.awaitPaid()
	used := [...]int64{r.used(reservation), r.used(requests), r.used(unanswered)}
	testbed.Equal(t, "used", used, [...]int64{0, 1, 0})
}
