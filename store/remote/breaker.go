package remote

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"envoy-rls/store"
)

const (
	breakerFailures = 3
	breakerPause    = 2 * time.Second
)

// breaker stops calls after repeated failures, so that an outage does not cost each request a timeout.
type breaker struct {
	circuit *gobreaker.CircuitBreaker[struct{}]
	// outage is set from the moment when the circuit opens until a call succeeds.
	outage atomic.Pointer[outage]
	// lastErr belongs to the lane's one sender.
	lastErr error
}

type outage struct {
	cause    error
	pausedAt time.Time
}

func newBreaker() *breaker {
	b := &breaker{}
	b.circuit = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     breakerPause,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= breakerFailures },
		IsExcluded:  func(err error) bool { return errors.Is(err, store.ErrOverloaded) },
		OnStateChange: func(_ string, _, to gobreaker.State) {
			switch to {
			case gobreaker.StateOpen:
				b.outage.Store(&outage{b.lastErr, time.Now()})
			case gobreaker.StateClosed:
				b.outage.Store(nil)
			}
		},
	})
	return b
}

// tripped returns a *store.UnavailableError during an outage.
func (b *breaker) tripped() error {
	if o := b.outage.Load(); o != nil {
		return &store.UnavailableError{Cause: o.cause, RetryAfter: max(0, breakerPause-time.Since(o.pausedAt))}
	}
	return nil
}

// run fails with store.ErrOverloaded or a *store.UnavailableError.
func (b *breaker) run(call func() error) error {
	_, err := b.circuit.Execute(func() (struct{}, error) {
		b.lastErr = call()
		return struct{}{}, b.lastErr
	})
	if err == nil || errors.Is(err, store.ErrOverloaded) {
		return err
	}
	return cmp.Or[error](b.tripped(), &store.UnavailableError{Cause: err})
}
