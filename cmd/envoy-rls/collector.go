package main

import (
	"os"
	"runtime"
)

// heapHeadroom is garbage that may gather between collections, on top of Go's usual allowance.
const heapHeadroom = 56 << 20

// paceCollector makes collections rare while the heap is small, unless GOGC is set, until release is called.
// A larger GOGC would do that too, but would also multiply a heap that is large with bodies or buckets.
// The block is never written, so it takes no memory itself.
func paceCollector() (release func()) {
	var block []byte
	if os.Getenv("GOGC") == "" {
		block = make([]byte, heapHeadroom)
	}
	return func() { runtime.KeepAlive(block) }
}
