package main

import (
	"fmt"
	"strings"
	"time"

	"envoy-rls/internal/display"
)

// table compares each row with the first.
type table struct {
	title string
	rows  []result
}

// result is the sum of a trial's turns.
type result struct {
	name string
	tally
	elapsed                        time.Duration
	serviceCPU, redisCPU, envoyCPU time.Duration
}

// perCall is in microseconds.
func (r result) perCall(cpu time.Duration) float64 {
	return float64(cpu.Microseconds()) / float64(r.calls())
}

// cpuPerCall is of all the trial's processes together.
func (r result) cpuPerCall() float64 { return r.perCall(r.serviceCPU + r.redisCPU + r.envoyCPU) }

func (r result) callsPerSecond() int64 { return int64(float64(r.calls()) / r.elapsed.Seconds()) }

// latency is in microseconds. The latencies must be sorted.
func (r result) latency(percentile int) int64 {
	return r.latencies[r.calls()*percentile/100].Microseconds()
}

func (t table) print() {
	fmt.Printf("\n%-28s %7s %8s %8s %7s %7s %9s %8s %8s\n",
		strings.ToUpper(t.title), "CPU µs", "× first", "service", "Redis", "Envoy", "a second", "p50 µs", "p99 µs")
	for _, r := range t.rows {
		fmt.Printf("%-28s %7.1f %8.2f %8.1f %7.1f %7.1f %9s %8s %8s\n",
			r.name, r.cpuPerCall(), r.cpuPerCall()/t.rows[0].cpuPerCall(),
			r.perCall(r.serviceCPU), r.perCall(r.redisCPU), r.perCall(r.envoyCPU),
			display.Number(r.callsPerSecond()), display.Number(r.latency(50)), display.Number(r.latency(99)))
	}
}
