package redis_test

import (
	"fmt"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis"
	"envoy-rls/test/testbed"
)

func TestChargesAndReleasesOutlastAStallAndArriveOnce(t *testing.T) {
	r := newRig(t, setup{timeout: shortTimeout})
	const callers = 100
	slot := bucket(store.InFlight, time.Hour, 2)
	tokens := costing(7, inMode(store.Record, hourly(1e6)))
	r.atOnce(callers, func(i int) store.Op { return store.Op{Buckets: []store.Bucket{ownedBy(i, slot)}, Lease: 1} })()

	r.freeze()
	fallbacks := []store.Fallback{store.NoFallback, store.LocalAlways, store.LocalInOverload}
	settle := func(i int) store.Op {
		release := inMode(store.Refund, ownedBy(i, slot))
		return store.Op{Buckets: []store.Bucket{release, tokens}, Lease: 1, Fallback: fallbacks[i%len(fallbacks)]}
	}
	r.atOnce(callers/2, settle)()
	r.atOnce(callers/2, func(i int) store.Op { return settle(callers/2 + i) })()
	r.thaw()
	r.awaitPaid()
	testbed.Equal(t, "tokens", r.used(tokens), 7*callers)
	for i := range callers {
		testbed.Equal(t, "slots", r.used(ownedBy(i, slot)), 0)
	}
	r.expectLosses("losses", nil)
}

func TestALateReplyLeavesJustWhatWasAdmitted(t *testing.T) {
	for fallback, want := range map[store.Fallback]counts{
		store.NoFallback:      {failed: 80},
		store.LocalInOverload: {failed: 80},
		store.LocalAlways:     {passed: 50, refused: 30},
	} {
		r := newRig(t, setup{timeout: shortTimeout})
		sliding := hourly(50)
		monthly := bucket(store.Month, 30*store.Day, 900)
		tally := inMode(store.Tally, bucket(store.Fixed, time.Hour, 900))
		slot := bucket(store.InFlight, time.Hour, 900)
		r.freeze()
		answers := r.atOnce(80, func(i int) store.Op {
			buckets := []store.Bucket{sliding, monthly, tally, slot}
			return store.Op{Buckets: buckets, Fallback: fallback, Lease: store.Lease(i)}
		})()
		testbed.Equal(t, "while frozen", answers, want)
		r.thaw()
		r.awaitPaid()
		type usage struct{ sliding, monthly, tally, slot int64 }
		admitted := int64(want.passed)
		got := usage{sliding: r.used(sliding), monthly: r.used(monthly), tally: r.used(tally), slot: r.used(slot)}
		wantUsed := usage{sliding: admitted, monthly: admitted, tally: admitted + int64(want.refused)}
		testbed.Equal(t, fmt.Sprint("used under fallback ", fallback), got, wantUsed)
	}
}

func TestWhatIsAdmittedInAnOutageIsPaidAndReturnsWhenItWouldHave(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	perMinute := bucket(store.Sliding, time.Minute, 10)
	perHour := bucket(store.Aligned, time.Hour, 1000)
	tokens := bucket(store.TokenBucket, time.Minute, 10)
	op := under(store.LocalAlways, perMinute, perHour, tokens)
	r.disconnect()
	for range 100 {
		r.clock.Advance(7 * time.Second)
		testbed.Equal(t, "a caller within their limit", r.try(op), passes)
	}
	r.reconnect()
	testbed.Equal(t, "used in the minute", r.used(perMinute), 9)
	testbed.Equal(t, "used in the hour", r.used(perHour), 100)
	testbed.Equal(t, "tokens used", r.used(tokens), 1)
	for range 20 {
		r.clock.Advance(7 * time.Second)
		testbed.Equal(t, "the same caller afterwards", r.try(op), passes)
	}
}

func TestASecondOutageGivesNoSecondBudget(t *testing.T) {
	r := newRig(t, setup{})
	op := under(store.LocalAlways, hourly(5))
	r.disconnect()
	testbed.Equal(t, "in the first", r.inTurn(3, op), counts{passed: 3})
	r.reconnect()
	r.disconnect()
	testbed.Equal(t, "in the second", r.inTurn(4, op), counts{passed: 2, refused: 2})
	r.reconnect()
}

func TestACallerWhoWasRefusedLocallyDoesNotPassBeforeTheirDebtIsPaid(t *testing.T) {
	r := newRig(t, setup{})
	const callers = 40 * redis.BatchBuckets
	b := hourly(1)
	r.disconnect()
	for i := range callers {
		r.try(under(store.LocalAlways, ownedBy(i, b)))
	}
	r.proxy.DelayReplies(20 * time.Millisecond)
	r.proxy.Retarget(r.server.Address)
	r.observer.AwaitWell(t)
	answers := r.atOnce(200, func(i int) store.Op { return under(store.NoFallback, ownedBy(i, b)) })
	testbed.Equal(t, "as soon as the server is back", answers(), counts{refused: 200})
	r.proxy.DelayReplies(0)
	r.awaitPaid()
}

func TestAChargeWhoseReplyIsLostIsReportedAndNotSentAgain(t *testing.T) {
	r := newRig(t, setup{})
	b := hourly(100)
	slot := bucket(store.InFlight, time.Hour, 1)
	// A probe may meet the lost reply in place of the charge.
	var sent int64
	for len(r.observer.Losses()) == 0 && sent < 50 {
		r.proxy.DropNextReply()
		testbed.Equal(t, "the request", r.try(under(store.LocalAlways, costing(5, b), slot)), passes)
		sent += 5
	}
	r.awaitPaid()
	r.expectLosses("losses", losses{store.Unconfirmed: 5})
	testbed.Equal(t, "used", r.used(b), sent)
	testbed.Equal(t, "slots", r.used(slot), 0)
}

func TestWhatDoesNotFitTheQueueOfDebtsIsReported(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	brief := inMode(store.Record, bucket(store.Sliding, time.Minute, 9))
	lasting := inMode(store.Record, costing(3, hourly(9)))
	r.disconnect()
	for i := range redis.MaxDebts {
		r.try(under(store.NoFallback, ownedBy(i, brief)))
	}
	r.try(under(store.NoFallback, ownedBy(0, brief)))
	r.expectLosses("one that joins another", nil)
	r.try(under(store.NoFallback, lasting))
	r.expectLosses("one more", losses{store.QueueFull: 3})
	testbed.Equal(t, "debts", r.observer.Debts(), redis.MaxDebts)

	r.clock.Advance(time.Minute)
	r.try(under(store.NoFallback, lasting))
	testbed.Equal(t, "debts once those have lapsed", r.observer.Debts(), 1)
	r.reconnect()
	testbed.Equal(t, "used", r.used(lasting), 3)
	r.expectLosses("losses", losses{store.QueueFull: 3})
}

func TestClosingGoesOnWhileDebtsAreBeingPaid(t *testing.T) {
	r := newRig(t, setup{})
	const calls, roundTrip = 10, 300 * time.Millisecond
	b := inMode(store.Record, hourly(9))
	r.disconnect()
	for i := range calls * redis.BatchBuckets {
		r.try(under(store.NoFallback, ownedBy(i, b)))
	}
	r.proxy.DelayReplies(roundTrip)
	r.proxy.Retarget(r.server.Address)
	r.observer.AwaitWell(t)
	_ = r.store.Close()
	r.expectLosses("losses", nil)
}

func TestClosingPaysOrReports(t *testing.T) {
	for _, c := range []struct {
		serverReturns bool
		lost          losses
		used          int64
	}{
		{serverReturns: true, used: 4},
		{serverReturns: false, lost: losses{store.Stopped: 4}},
	} {
		r := newRig(t, setup{})
		b := hourly(9)
		r.disconnect()
		r.inTurn(4, under(store.LocalAlways, b))
		if c.serverReturns {
			r.proxy.Retarget(r.server.Address)
		}
		_ = r.store.Close()
		r.expectLosses("losses", c.lost)
		testbed.Equal(t, "used", r.used(b), c.used)
		testbed.Equal(t, "debts", r.observer.Debts(), 0)
	}
}
