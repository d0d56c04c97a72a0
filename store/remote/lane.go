package remote

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/store"
)

const (
	// batchBuckets keeps one call, during which the server does nothing else, to a few milliseconds.
	batchBuckets = 512
	// A lane turns operations away once it has this many, and gives up on those that have waited this long.
	// That is well before Envoy would give up on the call and let the request through.
	maxQueued    = 16384
	maxQueueWait = 2 * time.Second
)

// lane has one call to the server out at a time. Whatever queues meanwhile goes in the next, with no timer.
// The timeout and the breaker see only round trips, never time in the queue.
type lane struct {
	store    *Store
	tag      int
	clockKey string
	breaker  *breaker
	encoder  *encoder
	// rounds counts round trips, so that the prober can tell an idle lane.
	rounds atomic.Int64

	mu      sync.Mutex
	queue   []*job
	sending bool
}

func newLane(s *Store, tag int) *lane {
	return &lane{store: s, tag: tag, clockKey: s.keys.clockKey(tag), breaker: newBreaker(), encoder: newEncoder()}
}

// do fails at once during an outage. Only the prober waits to see whether it is over.
func (l *lane) do(j *job) (store.Result, error) {
	if err := l.breaker.tripped(); err != nil {
		return store.Result{}, err
	}
	return l.send(j)
}

func (l *lane) send(j *job) (store.Result, error) {
	l.mu.Lock()
	if !l.sending {
		l.sending = true
		l.mu.Unlock()
		return l.sendAlone(j)
	}
	if j.began.IsZero() {
		j.began = time.Now()
	}
	if len(l.queue) >= maxQueued {
		l.mu.Unlock()
		return store.Result{}, store.ErrOverloaded
	}
	l.queue = append(l.queue, j)
	l.mu.Unlock()
	<-j.done
	return j.result, j.err
}

// sendAlone uses the caller's own goroutine, which spares a lone operation two handovers.
func (l *lane) sendAlone(j *job) (store.Result, error) {
	err := l.roundTrip([]*job{j})
	l.mu.Lock()
	defer l.mu.Unlock()
	if batch := l.next(nil); len(batch) > 0 {
		go l.drain(batch)
	}
	return j.result, err
}

func (l *lane) drain(batch []*job) {
	for len(batch) > 0 {
		err := l.roundTrip(batch)
		for _, j := range batch {
			j.err = err
			j.done <- struct{}{}
		}
		l.mu.Lock()
		batch = l.next(batch[:0])
		l.mu.Unlock()
	}
}

// next moves a batch out of the queue, or retires the sender if there is none. The caller holds the lock.
func (l *lane) next(batch []*job) []*job {
	if len(l.queue) > 0 && time.Since(l.queue[0].began) > maxQueueWait/2 {
		l.queue = slices.DeleteFunc(l.queue, expire)
	}
	jobs := 0
	for buckets := 0; jobs < len(l.queue) && buckets < batchBuckets; jobs++ {
		buckets += len(l.queue[jobs].op.Buckets)
	}
	l.sending = jobs > 0
	batch = append(batch, l.queue[:jobs]...)
	l.queue = slices.Delete(l.queue, 0, jobs)
	return batch
}

// expire ends a job that a request has waited too long for. One that only charges or gives back may wait on.
func expire(j *job) bool {
	if time.Since(j.began) <= maxQueueWait || !slices.ContainsFunc(j.op.Buckets, func(b store.Bucket) bool { return b.Mode != store.Record && b.Mode != store.Refund }) {
		return false
	}
	j.err = store.ErrOverloaded
	j.done <- struct{}{}
	return true
}

func (l *lane) roundTrip(batch []*job) error {
	return l.breaker.run(func() error {
		started := time.Now()
		err := l.call(batch)
		l.rounds.Add(1)
		if monitor := l.store.options.Monitor; monitor != nil {
			monitor.RoundTrip(len(batch), time.Since(started), err)
		}
		if err != nil && !errors.Is(err, store.ErrOverloaded) {
			l.store.health.report(l.tag, err)
		}
		return err
	})
}

func (l *lane) call(batch []*job) error {
	now := ""
	if clock := l.store.options.Clock; clock != nil {
		now = strconv.FormatInt(clock().UnixMicro(), 10)
	}
	keys, arguments := l.encoder.encode(batch, &l.store.keys, l.clockKey, now)
	// The call serves many requests, so none of their contexts may end it.
	reply, err := run(context.Background(), l.store.transport, keys, arguments)
	if err != nil {
		return err
	}
	return decode(batch, reply)
}
