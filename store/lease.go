package store

import "math/rand/v2"

// Lease is a random name for one request's slots. Its highest bits say which process gave it out.
type Lease uint64

// NoLease is that of an operation without slots.
const NoLease Lease = 0

// requestBits is how many of a lease's bits tell one process's requests apart.
const requestBits = 48

var thisProcess = Lease(rand.Uint64()) >> requestBits

// NewLease is never 0.
func NewLease() Lease {
	const neverZero = 1
	request := Lease(rand.Uint64N(1<<requestBits)) | neverZero
	return thisProcess<<requestBits | request
}

// IsOwn reports whether this process gave the lease out.
func (l Lease) IsOwn() bool { return l>>requestBits == thisProcess }
