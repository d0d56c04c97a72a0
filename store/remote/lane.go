package remote

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"envoy-rls/store"
)

const (
	// batchBuckets keeps one call, during which the server does nothing else, to a few milliseconds.
	batchBuckets = 512
	// A lane turns operations away once it has this many, or the oldest has waited this long.
	// Both are reached well before Envoy would give up on the call and let the request through.
	maxQueued    = 16384
	maxQueueWait = 2 * time.Second

	breakerFailures = 3
	breakerPause    = 2 * time.Second
)

// lane has one call to the server out at a time. Whatever queues meanwhile goes in the next.
//
// The goroutine of the oldest waiting operation sends the batch, so a lone operation is never handed over.
// The timeout and the breaker see only round trips, never time in the queue.
type lane struct {
	store   *Store
	tag     int
	breaker *gobreaker.CircuitBreaker[struct{}]
	// rounds counts round trips, so that the prober can tell an idle lane.
	rounds atomic.Int64

	mu      sync.Mutex
	queue   []*job
	sending bool

	// Only the sender touches the rest.
	batch    []*job
	encoder  encoder
	clockKey string
	lastErr  error
	pausedAt time.Time
}

func newLane(s *Store, tag int) *lane {
	l := &lane{store: s, tag: tag, encoder: newEncoder(), clockKey: s.keys.clockKey(tag)}
	l.breaker = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     breakerPause,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= breakerFailures },
		OnStateChange: func(_ string, _, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				l.pausedAt = time.Now()
			}
		},
	})
	return l
}

func (l *lane) do(j *job) (store.Result, error) {
	j.queuedAt = time.Now()
	l.mu.Lock()
	if len(l.queue) >= maxQueued || len(l.queue) > 0 && j.queuedAt.Sub(l.queue[0].queuedAt) > maxQueueWait {
		l.mu.Unlock()
		return store.Result{}, store.ErrOverloaded
	}
	l.queue = append(l.queue, j)
	mustWait := l.sending
	l.sending = true
	l.mu.Unlock()

	if mustWait {
		<-j.wake
	}
	if !j.finished {
		l.sendBatch()
	}
	return j.result, j.err
}

// sendBatch is called by the goroutine of the job at the head of the queue.
func (l *lane) sendBatch() {
	l.takeBatch()
	err := l.roundTrip()
	for i, j := range l.batch {
		j.err, j.finished = err, true
		if i > 0 {
			j.wake <- struct{}{}
		}
	}
	clear(l.batch)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sending = len(l.queue) > 0; l.sending {
		l.queue[0].wake <- struct{}{}
	}
}

func (l *lane) takeBatch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs := 0
	for buckets := 0; jobs < len(l.queue) && buckets < batchBuckets; jobs++ {
		buckets += len(l.queue[jobs].op.Buckets)
	}
	l.batch = append(l.batch[:0], l.queue[:jobs]...)
	l.queue = slices.Delete(l.queue, 0, jobs)
}

func (l *lane) roundTrip() error {
	_, err := l.breaker.Execute(func() (struct{}, error) {
		started := time.Now()
		l.lastErr = l.call()
		l.rounds.Add(1)
		l.store.health.report(l.tag, l.lastErr)
		if monitor := l.store.options.Monitor; monitor != nil {
			monitor.RoundTrip(len(l.batch), time.Since(started), l.lastErr)
		}
		return struct{}{}, l.lastErr
	})
	if err == nil {
		return nil
	}
	if errors.Is(err, gobreaker.ErrOpenState) {
		err = l.lastErr
	}
	return &store.UnavailableError{Cause: err, RetryAfter: max(0, breakerPause-time.Since(l.pausedAt))}
}

func (l *lane) call() error {
	now := ""
	if clock := l.store.options.Clock; clock != nil {
		now = strconv.FormatInt(clock().UnixMicro(), 10)
	}
	keys, arguments := l.encoder.encode(l.batch, &l.store.keys, l.clockKey, now)
	// The call serves many requests, so none of their contexts may end it.
	reply, err := run(context.Background(), l.store.transport, keys, arguments)
	if err != nil {
		return err
	}
	return decode(l.batch, reply)
}
