package remote

import (
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"envoy-rls/store"
)

const (
	breakerFailures = 4
	breakerPause    = 2 * time.Second
)

// breaker stops calls for a while after repeated failures, so that an outage does not cost each request a timeout.
type breaker struct {
	circuit  *gobreaker.CircuitBreaker[struct{}]
	lastErr  atomic.Pointer[error]
	pausedAt atomic.Pointer[time.Time]
}

func newBreaker() *breaker {
	b := &breaker{}
	b.pausedAt.Store(&time.Time{})
	b.circuit = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     breakerPause,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= breakerFailures },
		OnStateChange: func(_ string, _, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				b.pausedAt.Store(new(time.Now()))
			}
		},
	})
	return b
}

// run fails with a *store.UnavailableError. During a pause its cause is the last real failure.
func (b *breaker) run(call func() error) error {
	_, err := b.circuit.Execute(func() (struct{}, error) {
		err := call()
		if err != nil {
			b.lastErr.Store(new(err))
		}
		return struct{}{}, err
	})
	if err == nil {
		return nil
	}
	return &store.UnavailableError{Cause: *b.lastErr.Load(), RetryAfter: max(0, breakerPause-time.Since(*b.pausedAt.Load()))}
}
