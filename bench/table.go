package main

import (
	"fmt"
	"strings"
	"time"

	"envoy-rls/internal/display"
)

// table has its yardstick in the first row.
type table struct {
	title string
	rows  []result
}

// each is microseconds for one call.
func (r result) each(cpu time.Duration) float64 {
	return float64(cpu.Microseconds()) / float64(len(r.latencies))
}

func (r result) cpu() float64 { return r.each(r.serviceCPU + r.redisCPU + r.envoyCPU) }

func (r result) latency(percentile int) string {
	return display.Number(r.latencies[len(r.latencies)*percentile/100].Microseconds())
}

func (t table) print() {
	fmt.Printf("\n%-28s %7s %8s %8s %7s %7s %9s %8s %8s\n",
		strings.ToUpper(t.title), "CPU µs", "× first", "service", "Redis", "Envoy", "a second", "p50 µs", "p99 µs")
	for _, r := range t.rows {
		fmt.Printf("%-28s %7.1f %8.2f %8.1f %7.1f %7.1f %9s %8s %8s\n",
			r.name, r.cpu(), r.cpu()/t.rows[0].cpu(), r.each(r.serviceCPU), r.each(r.redisCPU), r.each(r.envoyCPU),
			display.Number(int64(float64(len(r.latencies))/r.elapsed.Seconds())), r.latency(50), r.latency(99))
	}
}
