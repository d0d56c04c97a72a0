package main

import "testing"

func TestTheBallastAddsNoGarbageToALargeHeap(t *testing.T) {
	for _, row := range []struct {
		liveMiB uint64
		percent int
	}{
		{liveMiB: 0, percent: 100},
		{liveMiB: 58, percent: 100},
		{liveMiB: 112, percent: 50},
		{liveMiB: 280, percent: 80},
		{liveMiB: 2000, percent: 100},
	} {
		if got := percentFor(row.liveMiB * mebibyte); got != row.percent {
			t.Errorf("with %d MiB live, GOGC is %d, want %d", row.liveMiB, got, row.percent)
		}
	}
}
