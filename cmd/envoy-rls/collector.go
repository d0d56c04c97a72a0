package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// ballastBytes is the least garbage that may gather between collections.
	ballastBytes = 56 * mebibyte
	// usualPercent is Go's own GOGC, and percentStep keeps small changes from stopping the world for a new one.
	usualPercent = 100
	percentStep  = 5
	paceEvery    = 250 * time.Millisecond
)

// holdBallast makes collections rare while the heap is small, until release is called. Setting GOGC turns it off.
//
// Go's own settings cannot do this. A GOGC that saves as much CPU also multiplies a heap that is large with bodies or
// buckets, and GOMEMLIMIT needs to know how much memory there is. docs/performance.md has the figures.
// The ballast is never written, so it takes no memory itself.
func holdBallast() (release func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ballast := make([]byte, ballastBytes)
	ctx, stopPacing := context.WithCancel(context.Background())
	go paceCollector(ctx)
	return func() {
		stopPacing()
		runtime.KeepAlive(ballast)
	}
}

// paceCollector keeps the ballast from adding to the garbage of a heap that is large by itself.
func paceCollector(ctx context.Context) {
	defer debug.SetGCPercent(usualPercent)
	current := usualPercent
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(paceEvery):
		}
		if wanted := percentFor(liveBytes()); wanted != current {
			debug.SetGCPercent(wanted)
			current = wanted
		}
	}
}

// liveBytes is what GOGC is a percentage of. It has the ballast in it.
func liveBytes() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() + samples[1].Value.Uint64()
}

// percentFor allows as much garbage as the ballast weighs, or as Go would without a ballast, whichever is more.
func percentFor(live uint64) int {
	if live <= ballastBytes {
		return usualPercent
	}
	garbage := max(ballastBytes, live-ballastBytes)
	percent := int(usualPercent * garbage / live)
	return (percent + percentStep - 1) / percentStep * percentStep
}
