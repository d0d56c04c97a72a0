package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// load runs on one connection until the deadline.
type load func(until time.Time) (tally, error)

// trial is one row of a table: servers to start, and the load for them.
type trial struct {
	name  string
	start func(*rig) load
	// check, if set, rejects a result that is not what the workload means to measure.
	check func(tally) error
}

// schedule says how the trials of a table take turns.
type schedule struct {
	connections int
	rounds      int
	turn        time.Duration
	// warmUp is load before each turn that is not measured.
	warmUp time.Duration
}

// shortTurns lets all trials share each noisy stretch of the machine, which may last only seconds.
func shortTurns(connections int) schedule {
	const turn = 250 * time.Millisecond
	return schedule{connections: connections, rounds: max(1, int(*duration/turn)), turn: turn}
}

// result is the sum of a trial's turns.
type result struct {
	name string
	tally
	elapsed, serviceCPU, redisCPU, envoyCPU time.Duration
}

func (t *tally) add(other tally) {
	*t = tally{t.passed + other.passed, t.refused + other.refused, t.failed + other.failed, append(t.latencies, other.latencies...)}
}

// together runs on so many connections.
func together(connections int, run func() (tally, error)) (all tally, err error) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for range connections {
		running.Go(func() {
			t, failure := run()
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, failure)
			all.add(t)
		})
	}
	if running.Wait(); err == nil && (all.failed > 0 || len(all.latencies) == 0) {
		err = fmt.Errorf("%d of %d calls failed", all.failed, len(all.latencies))
	}
	return all, err
}

// runner is a trial whose servers are up.
type runner struct {
	*rig
	load   load
	result result
}

func (r *runner) loadFor(connections int, d time.Duration) (t tally) {
	if until := time.Now().Add(d); r.err == nil && d > 0 {
		t, r.err = together(connections, func() (tally, error) { return r.load(until) })
	}
	return t
}

func (r *runner) takeTurn(s schedule) {
	r.loadFor(s.connections, s.warmUp)
	service, redis, envoy, began := r.usage(r.service), r.usage(r.redis), r.usage(r.envoy), time.Now()
	t := r.loadFor(s.connections, s.turn)
	r.result.elapsed += time.Since(began)
	r.result.serviceCPU += r.usage(r.service).CPU - service.CPU
	r.result.redisCPU += r.usage(r.redis).CPU - redis.CPU
	r.result.envoyCPU += r.usage(r.envoy).CPU - envoy.CPU
	r.result.add(t)
}

// compare keeps the servers of all trials up, and loads one at a time.
func compare(title string, s schedule, trials []trial) (table, error) {
	runners := make([]*runner, len(trials))
	for i, trial := range trials {
		r := &runner{rig: newRig(), result: result{name: trial.name}}
		defer r.close()
		r.load, runners[i] = trial.start(r.rig), r
		r.loadFor(s.connections, time.Second)
	}
	for range s.rounds {
		for _, r := range runners {
			r.takeTurn(s)
		}
	}
	t := table{title: title}
	for i, r := range runners {
		if r.err == nil && trials[i].check != nil {
			r.err = trials[i].check(r.result.tally)
		}
		if r.err == nil && strings.Contains(r.service.Output(), "service_degraded") {
			r.err = errors.New("the service decided without its store")
		}
		if r.err != nil {
			return t, fmt.Errorf("%s, %s: %w", title, r.result.name, r.err)
		}
		slices.Sort(r.result.latencies)
		t.rows = append(t.rows, r.result)
	}
	t.print()
	return t, nil
}
