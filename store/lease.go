package store

import "math/rand/v2"

// Lease is a random name for one request's slots. Its highest bits say which process gave it out.
type Lease uint64

const requestBits = 48

var thisProcess = Lease(rand.Uint64()) >> requestBits

// NewLease is never 0.
func NewLease() Lease { return thisProcess<<requestBits | Lease(rand.Uint64N(1<<requestBits)) | 1 }

// IsOwn reports whether this process gave the lease out.
func (l Lease) IsOwn() bool { return l>>requestBits == thisProcess }
