package redis_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis"
	"envoy-rls/store/redis/resp"
	"envoy-rls/test/testbed"
)

func TestWhatQueuesGoesInFewCallsOfBoundedSize(t *testing.T) {
	r := newRig(t, setup{})
	const callers = 4 * redis.BatchBuckets
	b, before := hourly(1), r.calls()
	first := r.occupy()
	rest := r.atOnce(callers, func(i int) store.Op { return under(store.NoFallback, of(i, b)) })
	r.awaitQueued(callers)
	r.thaw()
	first()
	r.expect("callers", rest(), map[verdict]int{passes: callers})
	const mostProbes = 20
	if calls := r.calls() - before; calls < 5 || calls > 5+mostProbes {
		t.Errorf("%d calls carried one operation and four full batches", calls)
	}
}

func TestAFullQueueIsOverloadAtOnce(t *testing.T) {
	r := newRig(t, setup{})
	b := hourly(store.MaxAmount)
	first := r.occupy()
	queued := r.atOnce(redis.MaxQueued, func(int) store.Op { return under(store.NoFallback, b) })
	r.awaitQueued(redis.MaxQueued)

	op := under(store.NoFallback, b)
	op.Deadline = time.Now().Add(5 * time.Second)
	_, err := r.store.Decide(t.Context(), op)
	if !errors.Is(err, store.ErrOverloaded) || r.store.Queued() != redis.MaxQueued {
		t.Errorf("one more gives %v, and %d wait", err, r.store.Queued())
	}
	r.expect("under open", r.inTurn(3, under(store.LocalInOverload, hourly(2))), map[verdict]int{passes: 2, refusal: 1})
	r.thaw()
	first()
	r.expect("those that waited", queued(), map[verdict]int{passes: redis.MaxQueued})
	testbed.Equal(t, "used", r.used(b), redis.MaxQueued)
}

func TestADeadlineEndsTheWaitAndLosesNoChargeOrRefund(t *testing.T) {
	r := newRig(t, setup{})
	taken, charged, refunded, slot := hourly(9), hourly(9), hourly(9), bucket(store.InFlight, time.Hour, 1)
	r.decide(refunded, slot)
	first := r.occupy()
	for _, b := range []store.Bucket{taken, in(store.Record, charged), in(store.Refund, refunded), in(store.Refund, slot)} {
		op := under(store.NoFallback, b)
		op.Deadline = time.Now().Add(50 * time.Millisecond)
		if _, err := r.store.Decide(t.Context(), op); !errors.Is(err, store.ErrOverloaded) {
			t.Errorf("mode %d gives %v", b.Mode, err)
		}
	}
	r.thaw()
	first()
	r.awaitPaid()
	testbed.Equal(t, "taken, charged, refunded and released",
		[4]int64{r.used(taken), r.used(charged), r.used(refunded), r.used(slot)}, [4]int64{0, 1, 0, 0})
	testbed.Equal(t, "losses", r.observer.Losses(), "map[]")
}

func TestOneCallersFloodTakesOneBatch(t *testing.T) {
	for name, full := range map[string]store.Bucket{"a window": hourly(1), "a slot": bucket(store.InFlight, time.Hour, 1)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, setup{})
			const flood, limits = 8000, 30
			buckets := []store.Bucket{full}
			for len(buckets) < limits {
				buckets = append(buckets, hourly(1000))
			}
			if _, err := r.witness.Decide(t.Context(), store.Op{Buckets: buckets, Lease: 1}); err != nil {
				t.Fatal(err)
			}
			first := r.occupy()
			refused := r.atOnce(flood, func(int) store.Op { return store.Op{Buckets: buckets, Lease: 2} })
			r.awaitQueued(flood)
			other := r.atOnce(1, func(int) store.Op { return under(store.NoFallback, hourly(1)) })
			r.awaitQueued(flood + 1)
			before := r.observer.Operations()
			r.thaw()
			first()
			r.expect("the flood", refused(), map[verdict]int{refusal: flood})
			r.expect("the caller behind it", other(), map[verdict]int{passes: 1})
			if sent := r.observer.Operations() - before; sent > 2*redis.BatchBuckets/limits {
				t.Errorf("%d operations went to the server", sent)
			}
		})
	}
}

func TestABusyServerIsNotDown(t *testing.T) {
	r := newRig(t, setup{timeout: resp.DefaultTimeout})
	b := hourly(600)
	// The second delay is past the timeout, and within what the first has taught.
	for _, delay := range []time.Duration{resp.DefaultTimeout * 6 / 10, resp.DefaultTimeout * 12 / 10} {
		r.proxy.DelayReplies(delay)
		r.decide(hourly(1))
	}
	verdicts := r.atOnce(1200, func(int) store.Op { return under(store.LocalInOverload, b) })
	r.expect("1,200 at once", verdicts(), map[verdict]int{passes: 600, refusal: 600})
	testbed.Equal(t, "faults", r.observer.Faults(), 0)
}

func TestManyBusyReplicasDoNotMakeAnOutage(t *testing.T) {
	const replicas, callsOpen, limits, limit = 32, 20, 30, 100
	observer := new(testbed.Observer)
	options := resp.Options{URL: testbed.StartRedis(t, testbed.RedisOptions{}).URL(), Timeout: resp.DefaultTimeout}
	options.Observer = observer
	everyone := hourly(limit)
	var passed atomic.Int64
	var callers sync.WaitGroup
	for range replicas {
		s := open(t, options)
		for range callsOpen {
			op := under(store.LocalInOverload, everyone)
			for len(op.Buckets) < limits {
				op.Buckets = append(op.Buckets, hourly(limit))
			}
			callers.Go(func() {
				result, err := s.Decide(t.Context(), op)
				if err != nil || result.Admitted {
					passed.Add(1)
				}
			})
		}
	}
	callers.Wait()
	testbed.Equal(t, "passed", passed.Load(), limit)
	testbed.Equal(t, "faults", observer.Faults(), 0)
}

func TestAReplicaThatIsShortOfCPUDoesNotBlameTheServer(t *testing.T) {
	observer := new(testbed.Observer)
	url := testbed.StartRedis(t, testbed.RedisOptions{}).URL()
	s := open(t, resp.Options{URL: url, Timeout: shortTimeout, Options: redis.Options{Observer: observer}})
	observer.AwaitWell(t)
	// Each of these runs for 10 ms at a time, so a goroutine that is ready waits for twice the timeout.
	const spinnersForACore = 40
	var stop atomic.Bool
	var spinners sync.WaitGroup
	for range spinnersForACore * runtime.GOMAXPROCS(0) {
		spinners.Go(func() {
			for !stop.Load() {
				continue
			}
		})
	}
	for range 3 {
		if _, err := s.Decide(t.Context(), under(store.NoFallback, hourly(1))); err != nil {
			t.Error(err)
		}
	}
	stop.Store(true)
	spinners.Wait()
	testbed.Equal(t, "faults", observer.Faults(), 0)
}

func TestAnOutageCostsOneTimeoutAndEndsWithTheFirstAnswer(t *testing.T) {
	r := newRig(t, setup{timeout: shortTimeout})
	r.freeze()
	r.expect("while frozen", r.inTurn(500, under(store.NoFallback, hourly(1))), map[verdict]int{failure: 500})
	testbed.Contains(t, r.observer.Fault().Error(), "timeout")
	before := r.observer.Operations()
	r.thaw()
	r.awaitPaid()
	r.expect("afterwards", r.inTurn(2, under(store.NoFallback, hourly(1))), map[verdict]int{passes: 1, refusal: 1})
	if sent := r.observer.Operations() - before; sent > 100 {
		t.Errorf("%d operations were left over from the outage", sent)
	}
}

func TestALostConnectionIsNoOutage(t *testing.T) {
	r := newRig(t, setup{})
	b := hourly(9)
	r.decide(b)
	r.proxy.CutConnections()
	time.Sleep(50 * time.Millisecond)
	r.expect("afterwards", r.inTurn(3, under(store.NoFallback, b)), map[verdict]int{passes: 3})
	testbed.Equal(t, "faults", r.observer.Faults(), 0)
}
