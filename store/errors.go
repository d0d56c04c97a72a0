package store

import (
	"errors"
	"time"
)

// ErrOverloaded means that the store is too busy to take the operation. It is no sign of an outage.
var ErrOverloaded = errors.New("the store is too busy")

// UnavailableError means that the store failed, or failed so lately that it was not asked.
// Its text never holds a password, a token or a key.
type UnavailableError struct {
	Cause error
	// RetryAfter is the time until the store will be asked again.
	RetryAfter time.Duration
}

func (e *UnavailableError) Error() string { return e.Cause.Error() }

func (e *UnavailableError) Unwrap() error { return e.Cause }
