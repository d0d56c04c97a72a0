package main

import (
	"os"
	"runtime"
)

// ballastBytes is the garbage that may gather between collections, on top of Go's usual allowance.
const ballastBytes = 56 * mebibyte

// holdBallast makes collections rare while the heap is small, until release is called. Setting GOGC turns it off.
//
// Go's own settings cannot do this. A GOGC that saves as much CPU also multiplies a heap that is large with bodies or
// buckets, and GOMEMLIMIT needs to know how much memory there is. docs/performance.md has the figures.
// The ballast is never written, so it takes no memory itself.
func holdBallast() (release func()) {
	var ballast []byte
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, ballastBytes)
	}
	return func() { runtime.KeepAlive(ballast) }
}
