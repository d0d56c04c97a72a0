package main

import (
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
	}
)

// scaled are variants of the first workload, which run on envoy-rls alone and take turns with it.
var scaled = []workload{
	{name: "ten times the callers", callers: 100_000, entries: one, limit: 1000, window: time.Minute},
	{name: "a thousand times the limit", callers: 10_000, entries: one, limit: 1_000_000, window: time.Minute},
}

// fullBuckets has a hit in nearly every cell of every bucket, and slots that expire as fast as they are added.
var fullBuckets = workload{name: "full buckets", callers: 150, entries: one, limit: ample, window: 5 * time.Second}

func (w workload) compare(contenders []contender) (table, error) {
	var trials []trial
	for _, c := range contenders {
		trials = append(trials, w.trial(c.name, c))
	}
	if w.alone {
		return compare(w.name, shortTurns(1), trials)
	}
	return compare(w.name, shortTurns(2), trials)
}

// compareScaled measures workloads against the first.
func compareScaled(title string, s schedule, variants ...workload) error {
	var trials []trial
	for _, w := range append(workloads[:1:1], variants...) {
		trials = append(trials, w.trial(w.name, contender{oursName, ours(serviceBinary, true)}))
	}
	_, err := compare(title, s, trials)
	return err
}

func (w workload) trial(name string, c contender) trial {
	start := func(r *rig) load {
		address, shape := c.start(r, w)
		frames, inFlight := make([][]byte, w.callers), 64
		for i := range frames {
			frames[i] = frame(shape, i)
		}
		if w.alone {
			inFlight = 1
		}
		return func(until time.Time) (tally, error) { return drive(address, inFlight, randomFrames(frames, until)) }
	}
	// A server that has no rule for the calls would look fast.
	check := func(t tally) error {
		unexpected := t.refused
		if w.refused && c.name != floorName {
			unexpected = t.passed
		}
		if unexpected > len(t.latencies)/50 {
			return fmt.Errorf("%d passed and %d were refused", t.passed, t.refused)
		}
		return nil
	}
	return trial{name, start, check}
}
