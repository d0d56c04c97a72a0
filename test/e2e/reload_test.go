package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"envoy-rls/test/testbed"
)

func TestAHundredThousandClientsFitTheChartsMemory(t *testing.T) {
	t.Parallel()
	const chartMemory, maxScrapeBytes = 512 << 20, 1 << 20
	var policy strings.Builder
	policy.WriteString(outputPolicy + "callers:\n")
	for i := range 100_000 {
		fmt.Fprintf(&policy, "  - { client_id: client-%06d, suspended: true }\n", i)
	}
	path := testbed.WriteFile(t, filepath.Join(t.TempDir(), "policy.yaml"), policy.String())
	command := exec.Command(binary("envoy-rls"), "serve", "--policy", path, "--store", "memory")
	command.Env = []string{fmt.Sprint("GOMEMLIMIT=", chartMemory)}
	r := serveWith(t, command)
	if err := r.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	outputAwaitMetric(t, r, `policy_reloads_total{result="applied"}`, outputIsPositive)

	reply := testbed.Dial(t, r.grpc).Ask(t, "test", "method=GET path=/ remote_address=192.0.2.1 client_id=client-099999")
	testbed.Equal(t, "the last client passes", reply.OK(), false)
	if size := len(get(t, "http://"+r.http+"/metrics")); size > maxScrapeBytes {
		t.Errorf("a scrape has %d bytes", size)
	}
	usage, err := r.Usage()
	if err != nil || usage.PeakResident > chartMemory {
		t.Errorf("a peak of %d MiB, %v", usage.PeakResident>>20, err)
	}
}
