package remote

import (
	"time"

	"github.com/sony/gobreaker/v2"

	"envoy-rls/store"
)

const (
	breakerFailures = 3
	breakerPause    = 2 * time.Second
)

// breaker stops calls for a while after repeated failures, so that an outage does not cost each request a timeout.
// Only a lane's one sender uses it.
type breaker struct {
	circuit  *gobreaker.CircuitBreaker[struct{}]
	lastErr  error
	pausedAt time.Time
}

func newBreaker() *breaker {
	b := &breaker{}
	b.circuit = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     breakerPause,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= breakerFailures },
		OnStateChange: func(_ string, _, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				b.pausedAt = time.Now()
			}
		},
	})
	return b
}

// run fails with a *store.UnavailableError. During a pause its cause is the last real failure.
func (b *breaker) run(call func() error) error {
	_, err := b.circuit.Execute(func() (struct{}, error) {
		b.lastErr = call()
		return struct{}{}, b.lastErr
	})
	if err == nil {
		return nil
	}
	return &store.UnavailableError{Cause: b.lastErr, RetryAfter: max(0, breakerPause-time.Since(b.pausedAt))}
}
