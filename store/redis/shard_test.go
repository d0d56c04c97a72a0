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
	b := hourly(1)
	before := r.calls()
	first := r.occupy()
	rest := r.atOnce(callers, func(i int) store.Op { return under(store.NoFallback, ownedBy(i, b)) })
	r.awaitQueued(callers)
	r.thaw()
	first()
	testbed.Equal(t, "callers", rest(), counts{passed: callers})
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
	testbed.Equal(t, "under open", r.inTurn(3, under(store.LocalInOverload, hourly(2))), counts{passed: 2, refused: 1})
	r.thaw()
	first()
	testbed.Equal(t, "those that waited", queued(), counts{passed: redis.MaxQueued})
	testbed.Equal(t, "used", r.used(b), redis.MaxQueued)
}

func TestADeadlineEndsTheWaitAndLosesNoChargeOrRefund(t *testing.T) {
	r := newRig(t, setup{})
	taken := hourly(9)
	charged := hourly(9)
	refunded := hourly(9)
	slot := bucket(store.InFlight, time.Hour, 1)
	r.decide(refunded, slot)
	first := r.occupy()
	for _, b := range []store.Bucket{
		taken,
		inMode(store.Record, charged),
		inMode(store.Refund, refunded),
		inMode(store.Refund, slot),
	} {
		op := under(store.NoFallback, b)
		op.Deadline = time.Now().Add(50 * time.Millisecond)
		if _, err := r.store.Decide(t.Context(), op); !errors.Is(err, store.ErrOverloaded) {
			t.Errorf("mode %d gives %v", b.Mode, err)
		}
	}
	r.thaw()
	first()
	r.awaitPaid()
	testbed.Equal(t, "taken", r.used(taken), 0)
	testbed.Equal(t, "charged", r.used(charged), 1)
	testbed.Equal(t, "refunded", r.used(refunded), 0)
	testbed.Equal(t, "released", r.used(slot), 0)
	r.expectLosses("losses", nil)
}

func TestOneCallersFloodTakesOneBatch(t *testing.T) {
	t.Run("a window", func(t *testing.T) { floodFullBucket(t, hourly(1)) })
	t.Run("a slot", func(t *testing.T) { floodFullBucket(t, bucket(store.InFlight, time.Hour, 1)) })
}

func floodFullBucket(t *testing.T, full store.Bucket) {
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
	testbed.Equal(t, "the flood", refused(), counts{refused: flood})
	testbed.Equal(t, "the caller behind it", other(), counts{passed: 1})
	if sent := r.observer.Operations() - before; sent > 2*redis.BatchBuckets/limits {
		t.Errorf("%d operations went to the server", sent)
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
	answers := r.atOnce(1200, func(int) store.Op { return under(store.LocalInOverload, b) })
	testbed.Equal(t, "1,200 at once", answers(), counts{passed: 600, refused: 600})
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
	testbed.Equal(t, "while frozen", r.inTurn(500, under(store.NoFallback, hourly(1))), counts{failed: 500})
	testbed.Contains(t, r.observer.Fault().Error(), "timeout")
	before := r.observer.Operations()
	r.thaw()
	r.awaitPaid()
	testbed.Equal(t, "afterwards", r.inTurn(2, under(store.NoFallback, hourly(1))), counts{passed: 1, refused: 1})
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
	testbed.Equal(t, "afterwards", r.inTurn(3, under(store.NoFallback, b)), counts{passed: 3})
	testbed.Equal(t, "faults", r.observer.Faults(), 0)
}
