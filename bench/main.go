// Command bench measures the service beside a gRPC server that does nothing, and beside each peer whose
// binary the environment names: RATELIMIT_BIN for envoyproxy/ratelimit, and LIMITADOR_BIN for Limitador.
// BASELINE_BIN names another build of the service, to compare a change with.
//
// It starts every server itself, on loopback. It needs Linux, and `make bench` runs it.
package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"time"

	"envoy-rls/test/sample"
)

var (
	only     = flag.String("only", "", "regular expression for the workloads to run")
	against  = flag.String("against", "", "regular expression for the servers to run")
	duration = flag.Duration("duration", 5*time.Second, "load on each server for one workload, in turns with the others")
	chart    = flag.String("chart", "", "file for an SVG chart of the first two workloads")
	page     = flag.String("page", "", "file for the page that the replay workload makes")
)

const (
	serviceBinary = "bin/envoy-rls"
	floorBinary   = "bin/floor"
	redisBinary   = ".tools/bin/redis-server"
	envoyBinary   = ".tools/bin/envoy-1.40.2"
)

var baselineBinary = os.Getenv("BASELINE_BIN")

// others are the measurements that have no peers in them.
var others = []struct {
	name string
	run  func(title string) error
}{
	{"scale", func(title string) error { return compareScaled(title, shortTurns(2), scaled...) }},
	{"full buckets", func(title string) error {
		return compareScaled(title, schedule{connections: 2, rounds: 4, turn: time.Second, warmUp: fullBuckets.window}, fullBuckets)
	}},
	{"through Envoy", func(title string) error { return compareGateways(title, http.MethodGet, "/items", "") }},
	{"through Envoy, with a body", func(title string) error {
		return compareGateways(title, http.MethodPost, "/mcp", sample.ToolCalls("search", 1))
	}},
	{"memory", measureMemory},
	{"replay", measureReplay},
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	servers, err := regexp.Compile(*against)
	if err != nil {
		return err
	}
	var tables []table
	for _, w := range workloads {
		if wanted.MatchString(w.name) {
			t, err := w.compare(contenders(servers))
			if err != nil {
				return err
			}
			tables = append(tables, t)
		}
	}
	for _, other := range others {
		if wanted.MatchString(other.name) {
			if err := other.run(other.name); err != nil {
				return err
			}
		}
	}
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, drawChart(tables[:min(2, len(tables))]), 0o644)
}
