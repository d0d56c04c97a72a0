package store

import "time"

// Monitor hears how a remote store is doing. Its methods must not block.
type Monitor interface {
	// RoundTrip reports one call that carried so many operations. The error is nil when it was answered.
	RoundTrip(operations int, took time.Duration, err error)
	// Health reports the first verdict on the store, and then each change: nil when every part of it answers
	// real commands, else what is wrong, in words for the operator.
	Health(err error)
}
