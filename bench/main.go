// Command bench measures the service beside a gRPC server that does nothing, and beside each peer whose
// binary the environment names: RATELIMIT_BIN for envoyproxy/ratelimit, and LIMITADOR_BIN for Limitador.
//
// It starts every server itself, on loopback. It needs Linux, and `make bench` runs it.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"time"
)

var (
	only     = flag.String("only", "", "regular expression for the workloads to run")
	against  = flag.String("against", "", "regular expression for the servers to run")
	repeats  = flag.Int("repeats", 3, "runs of each server, in turn with the others; the median is shown")
	duration = flag.Duration("duration", 3*time.Second, "length of one run")
	chart    = flag.String("chart", "", "file for an SVG chart of the first two workloads")
)

const (
	serviceBinary = "bin/envoy-rls"
	floorBinary   = "bin/floor"
	redisBinary   = ".tools/bin/redis-server"
	envoyBinary   = ".tools/bin/envoy-1.40.2"
)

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
			t, err := compare(w.name, w.trials(contenders(servers)))
			if err != nil {
				return err
			}
			tables = append(tables, t)
		}
	}
	for _, withBody := range []bool{false, true} {
		if name, trials := gatewayTrials(withBody); wanted.MatchString(name) {
			if _, err := compare(name, trials); err != nil {
				return err
			}
		}
	}
	if wanted.MatchString("memory") {
		if err := measureMemory(); err != nil {
			return err
		}
	}
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, drawChart(tables[:min(2, len(tables))]), 0o644) //nolint:gosec // It is for the docs.
}
