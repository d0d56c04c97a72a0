package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"envoy-rls/internal/plain"
)

// sample is one run. CPU is in microseconds for each call.
type sample struct {
	tally
	perSecond                      float64
	serviceCPU, redisCPU, envoyCPU float64
}

func (s sample) cpu() float64 { return s.serviceCPU + s.redisCPU + s.envoyCPU }

func (s sample) latency(percentile int) float64 {
	return float64(s.latencies[len(s.latencies)*percentile/100].Microseconds())
}

// together runs load on so many connections.
func together(connections int, load func() (tally, error)) (all tally, err error) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for range connections {
		running.Go(func() {
			t, failure := load()
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, failure)
			all = tally{all.passed + t.passed, all.refused + t.refused, all.failed + t.failed, append(all.latencies, t.latencies...)}
		})
	}
	if running.Wait(); err == nil && (all.failed > 0 || len(all.latencies) == 0) {
		err = fmt.Errorf("%d of %d calls failed", all.failed, len(all.latencies))
	}
	return all, err
}

func measure(r *rig, connections int, warmUp time.Duration, load func(until time.Time) (tally, error)) (s sample, err error) {
	loadFor := func(d time.Duration) (tally, error) {
		until := time.Now().Add(d)
		return together(connections, func() (tally, error) { return load(until) })
	}
	if r.err != nil {
		return s, r.err
	}
	if _, err := loadFor(warmUp); err != nil {
		return s, err
	}
	service, redis, envoy, began := r.usage(r.service), r.usage(r.redis), r.usage(r.envoy), time.Now()
	if s.tally, err = loadFor(*duration); err != nil {
		return s, err
	}
	calls := float64(len(s.latencies))
	s.perSecond = calls / time.Since(began).Seconds()
	s.serviceCPU = float64((r.usage(r.service).CPU - service.CPU).Microseconds()) / calls
	s.redisCPU = float64((r.usage(r.redis).CPU - redis.CPU).Microseconds()) / calls
	s.envoyCPU = float64((r.usage(r.envoy).CPU - envoy.CPU).Microseconds()) / calls
	slices.Sort(s.latencies)
	if r.service != nil && strings.Contains(r.service.Output(), `"failed_open":true`) {
		return s, errors.New("the service failed open")
	}
	return s, r.err
}

// trial is one row of a table.
type trial struct {
	name string
	run  func(*rig) (sample, error)
}

type table struct {
	title string
	rows  []row
}

type row struct {
	name    string
	samples []sample
}

func (r row) median(of func(sample) float64) float64 {
	values := make([]float64, len(r.samples))
	for i, s := range r.samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// compare runs the trials in turn, again and again, so that a noisy stretch falls on all. The first is the yardstick.
func compare(title string, trials []trial) (table, error) {
	t := table{title, make([]row, len(trials))}
	for range max(1, *repeats) {
		for i, trial := range trials {
			r := newRig()
			s, err := trial.run(r)
			if r.close(); err != nil {
				return t, fmt.Errorf("%s, %s: %w", title, trial.name, err)
			}
			t.rows[i] = row{trial.name, append(t.rows[i].samples, s)}
		}
	}
	t.print()
	return t, nil
}

func (t table) print() {
	const layout = "%-28s %7s %8s %8s %7s %7s %9s %8s %8s\n"
	fmt.Printf("\n"+layout, strings.ToUpper(t.title), "CPU µs", "× first", "service", "Redis", "Envoy", "a second", "p50 µs", "p99 µs")
	for _, r := range t.rows {
		micros := func(of func(sample) float64) string { return fmt.Sprintf("%.1f", r.median(of)) }
		whole := func(of func(sample) float64) string { return plain.Number(int64(r.median(of))) }
		fmt.Printf(layout, r.name, micros(sample.cpu), fmt.Sprintf("%.2f", r.median(sample.cpu)/t.rows[0].median(sample.cpu)),
			micros(func(s sample) float64 { return s.serviceCPU }), micros(func(s sample) float64 { return s.redisCPU }),
			micros(func(s sample) float64 { return s.envoyCPU }), whole(func(s sample) float64 { return s.perSecond }),
			whole(func(s sample) float64 { return s.latency(50) }), whole(func(s sample) float64 { return s.latency(99) }))
	}
}
