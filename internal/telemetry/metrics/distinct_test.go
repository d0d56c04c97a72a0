package metrics

import (
	"strconv"
	"testing"
	"time"
)

func TestDistinctCallersAreEstimatedAndForgotten(t *testing.T) {
	counter := newDistinctCounter()
	start := time.Unix(6000, 0) // A minute starts here.
	for i := range 100_000 {
		counter.add(start, strconv.Itoa(i%20_000))
	}
	if estimate := counter.estimate(start.Add(119 * time.Second)); estimate < 19_000 || estimate > 21_000 {
		t.Errorf("20,000 callers are estimated as %.0f", estimate)
	}
	if estimate := counter.estimate(start.Add(2 * time.Minute)); estimate != 0 {
		t.Errorf("%.0f are left after two minutes", estimate)
	}
}
