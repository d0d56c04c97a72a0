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
	slot, tokens := bucket(store.InFlight, time.Hour, 2), costing(7, in(store.Record, hourly(1e6)))
	r.atOnce(callers, func(i int) store.Op { return store.Op{Buckets: []store.Bucket{of(i, slot)}, Lease: 1} })()

	r.freeze()
	settle := func(i int) store.Op {
		return store.Op{Buckets: []store.Bucket{in(store.Refund, of(i, slot)), tokens}, Lease: 1, Fallback: store.Fallback(i % 3)}
	}
	r.atOnce(callers/2, settle)()
	r.atOnce(callers/2, func(i int) store.Op { return settle(callers/2 + i) })()
	r.thaw()
	r.awaitPaid()
	testbed.Equal(t, "tokens", r.used(tokens), 7*callers)
	for i := range callers {
		testbed.Equal(t, "slots", r.used(of(i, slot)), 0)
	}
	testbed.Equal(t, "losses", r.observer.Losses(), "map[]")
}

func TestALateReplyLeavesJustWhatWasAdmitted(t *testing.T) {
	for fallback, want := range map[store.Fallback]map[verdict]int{
		store.NoFallback:      {failure: 80},
		store.LocalInOverload: {failure: 80},
		store.LocalAlways:     {passes: 50, refusal: 30},
	} {
		r := newRig(t, setup{timeout: shortTimeout})
		buckets := []store.Bucket{hourly(50), bucket(store.Month, 30*24*time.Hour, 900), in(store.Tally, bucket(store.Fixed, time.Hour, 900))}
		slot := bucket(store.InFlight, time.Hour, 900)
		r.freeze()
		verdicts := r.atOnce(80, func(i int) store.Op {
			return store.Op{Buckets: append(buckets[:3:3], slot), Fallback: fallback, Lease: store.Lease(i)}
		})()
		r.expect("while frozen", verdicts, want)
		r.thaw()
		r.awaitPaid()
		admitted, decided := int64(want[passes]), int64(want[passes]+want[refusal])
		testbed.Equal(t, fmt.Sprint("used under fallback ", fallback),
			[4]int64{r.used(buckets[0]), r.used(buckets[1]), r.used(buckets[2]), r.used(slot)}, [4]int64{admitted, admitted, decided, 0})
	}
}

func TestWhatIsAdmittedInAnOutageIsPaidAndReturnsWhenItWouldHave(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	perMinute, perHour := bucket(store.Sliding, time.Minute, 10), bucket(store.Aligned, time.Hour, 1000)
	tokens := bucket(store.TokenBucket, time.Minute, 10)
	op := under(store.LocalAlways, perMinute, perHour, tokens)
	r.disconnect()
	for range 100 {
		r.pass(7 * time.Second)
		testbed.Equal(t, "a caller within their limit", r.try(op), passes)
	}
	r.reconnect()
	testbed.Equal(t, "used", [3]int64{r.used(perMinute), r.used(perHour), r.used(tokens)}, [3]int64{9, 100, 1})
	for range 20 {
		r.pass(7 * time.Second)
		testbed.Equal(t, "the same caller afterwards", r.try(op), passes)
	}
}

func TestASecondOutageGivesNoSecondBudget(t *testing.T) {
	r := newRig(t, setup{})
	op := under(store.LocalAlways, hourly(5))
	r.disconnect()
	r.expect("in the first", r.inTurn(3, op), map[verdict]int{passes: 3})
	r.reconnect()
	r.disconnect()
	r.expect("in the second", r.inTurn(4, op), map[verdict]int{passes: 2, refusal: 2})
	r.reconnect()
}

func TestACallerWhoWasRefusedLocallyDoesNotPassBeforeTheirDebtIsPaid(t *testing.T) {
	r := newRig(t, setup{})
	const callers = 40 * redis.BatchBuckets
	b := hourly(1)
	r.disconnect()
	for i := range callers {
		r.try(under(store.LocalAlways, of(i, b)))
	}
	r.proxy.DelayReplies(20 * time.Millisecond)
	r.proxy.Retarget(r.server.Address)
	r.observer.AwaitWell(t)
	verdicts := r.atOnce(200, func(i int) store.Op { return under(store.NoFallback, of(i, b)) })
	r.expect("as soon as the server is back", verdicts(), map[verdict]int{refusal: 200})
	r.proxy.DelayReplies(0)
	r.awaitPaid()
}

func TestAChargeWhoseReplyIsLostIsReportedAndNotSentAgain(t *testing.T) {
	r := newRig(t, setup{})
	b, slot := hourly(100), bucket(store.InFlight, time.Hour, 1)
	// A probe may meet the lost reply in place of the charge.
	var sent int64
	for r.observer.Losses() == "map[]" && sent < 50 {
		r.proxy.DropNextReply()
		testbed.Equal(t, "the request", r.try(store.Op{Buckets: []store.Bucket{costing(5, b), slot}, Fallback: store.LocalAlways}), passes)
		sent += 5
	}
	r.awaitPaid()
	testbed.Equal(t, "losses", r.observer.Losses(), "map[unconfirmed:5]")
	testbed.Equal(t, "used", r.used(b), sent)
	testbed.Equal(t, "slots", r.used(slot), 0)
}

func TestWhatDoesNotFitTheQueueOfDebtsIsReported(t *testing.T) {
	r := newRig(t, setup{simulated: true})
	brief, lasting := in(store.Record, bucket(store.Sliding, time.Minute, 9)), in(store.Record, costing(3, hourly(9)))
	r.disconnect()
	for i := range redis.MaxDebts {
		r.try(under(store.NoFallback, of(i, brief)))
	}
	r.try(under(store.NoFallback, of(0, brief)))
	testbed.Equal(t, "one that joins another", r.observer.Losses(), "map[]")
	r.try(under(store.NoFallback, lasting))
	testbed.Equal(t, "one more", r.observer.Losses(), "map[queue_full:3]")
	testbed.Equal(t, "debts", r.observer.Debts(), redis.MaxDebts)

	r.pass(time.Minute)
	r.try(under(store.NoFallback, lasting))
	testbed.Equal(t, "debts once those have lapsed", r.observer.Debts(), 1)
	r.reconnect()
	testbed.Equal(t, "used", r.used(lasting), 3)
	testbed.Equal(t, "losses", r.observer.Losses(), "map[queue_full:3]")
}

func TestClosingGoesOnWhileDebtsAreBeingPaid(t *testing.T) {
	r := newRig(t, setup{})
	const calls, roundTrip = 10, 300 * time.Millisecond
	b := in(store.Record, hourly(9))
	r.disconnect()
	for i := range calls * redis.BatchBuckets {
		r.try(under(store.NoFallback, of(i, b)))
	}
	r.proxy.DelayReplies(roundTrip)
	r.proxy.Retarget(r.server.Address)
	r.observer.AwaitWell(t)
	_ = r.store.Close()
	testbed.Equal(t, "losses", r.observer.Losses(), "map[]")
}

func TestClosingPaysOrReports(t *testing.T) {
	for serverReturns, want := range map[bool]string{true: "map[] 4", false: "map[stopped:4] 0"} {
		r := newRig(t, setup{})
		b := hourly(9)
		r.disconnect()
		r.inTurn(4, under(store.LocalAlways, b))
		if serverReturns {
			r.proxy.Retarget(r.server.Address)
		}
		_ = r.store.Close()
		testbed.Equal(t, "losses and usage", fmt.Sprint(r.observer.Losses(), " ", r.used(b)), want)
		testbed.Equal(t, "debts", r.observer.Debts(), 0)
	}
}
