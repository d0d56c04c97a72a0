package testbed

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"envoy-rls/test/process"
)

const (
	shownOutputBytes = 4000
	pollInterval     = 20 * time.Millisecond
)

// Start runs cmd until the test ends. A failed test shows the end of its output.
func Start(t testing.TB, cmd *exec.Cmd) *process.Process {
	t.Helper()
	p, err := process.Start(cmd)
	NoError(t, err)
	t.Cleanup(func() {
		p.Stop()
		output := p.Output()
		if t.Failed() && output != "" {
			tail := output[max(0, len(output)-shownOutputBytes):]
			t.Logf("%s printed:\n%s", filepath.Base(cmd.Path), tail)
		}
	})
	return p
}

// FreeAddress returns a loopback address for a server to take.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := process.FreeAddress()
	NoError(t, err)
	return address
}

// Eventually polls check, and fails the test with its last error unless it succeeds in time.
func Eventually(t testing.TB, within time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(within)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", within, err)
		}
		time.Sleep(pollInterval)
	}
}
