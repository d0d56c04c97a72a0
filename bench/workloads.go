package main

import (
	"cmp"
	"fmt"
	"time"
)

const domain = "bench"

// workload has each call come from a random one of its callers, and touch one bucket for each entry.
type workload struct {
	name    string
	callers int
	entries []string
	limit   int
	window  time.Duration
	// alone sends one call at a time, in place of 64 on each of two connections.
	alone bool
	// refused says that calls are expected to be refused, not passed.
	refused bool
	// oursOnly is for what a peer's fixed counters cannot tell from the first workload.
	oursOnly bool
	warmUp   time.Duration
}

const ample = 1_000_000_000

var (
	one, three = []string{"sub"}, []string{"sub", "token_id", "client_id"}

	workloads = []workload{
		{name: "one bucket", callers: 10_000, entries: one, limit: 1000, window: time.Minute},
		{name: "three buckets", callers: 10_000, entries: three, limit: 1000, window: time.Minute},
		{name: "one call alone", callers: 10_000, entries: one, limit: 1000, window: time.Minute, alone: true},
		{name: "one hot caller", callers: 1, entries: one, limit: ample, window: time.Minute},
		{name: "a flood of refusals", callers: 1000, entries: one, limit: 1, window: time.Hour, refused: true},
		{name: "ten times the callers", callers: 100_000, entries: one, limit: 1000, window: time.Minute, oursOnly: true},
		{name: "a thousand times the limit", callers: 10_000, entries: one, limit: 1_000_000, window: time.Minute, oursOnly: true},
		// Nearly every cell of every bucket gets a hit, and slots expire as fast as they are added.
		{name: "full buckets", callers: 150, entries: one, limit: ample, window: 5 * time.Second, oursOnly: true, warmUp: 5 * time.Second},
	}
)

func (w workload) trials(contenders []contender) (trials []trial) {
	for _, c := range contenders {
		if !w.oursOnly || !c.peer {
			trials = append(trials, trial{c.name, func(r *rig) (sample, error) { return w.run(r, c) }})
		}
	}
	return trials
}

func (w workload) run(r *rig, c contender) (sample, error) {
	address, shape := c.start(r, w)
	frames := make([][]byte, w.callers)
	for i := range frames {
		frames[i] = frame(shape, i)
	}
	connections, inFlight := 2, 64
	if w.alone {
		connections, inFlight = 1, 1
	}
	s, err := measure(r, connections, cmp.Or(w.warmUp, 500*time.Millisecond), func(until time.Time) (tally, error) {
		return drive(address, inFlight, randomFrames(frames, until))
	})
	// A server that fails open, or has no rule for the calls, would look fast.
	unexpected := s.refused
	if w.refused && c.name != floorName {
		unexpected = s.passed
	}
	if err == nil && unexpected > len(s.latencies)/100 {
		err = fmt.Errorf("%d passed and %d were refused", s.passed, s.refused)
	}
	return s, err
}
