package testbed

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"envoy-rls/test/process"
)

// Start runs cmd until the test ends. A failed test shows the end of its output.
func Start(t testing.TB, cmd *exec.Cmd) *process.Process {
	t.Helper()
	p, err := process.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Stop()
		if output := p.Output(); t.Failed() && output != "" {
			t.Logf("%s printed:\n%s", filepath.Base(cmd.Path), output[max(0, len(output)-4000):])
		}
	})
	return p
}

// FreeAddress returns a loopback address for a server to take.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := process.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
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
		time.Sleep(20 * time.Millisecond)
	}
}
