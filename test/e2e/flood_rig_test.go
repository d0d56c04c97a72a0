package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"envoy-rls/test/process"
	"envoy-rls/test/testbed"
)

// floodOnBothEnvoys takes the Envoys in turn, and runs beside no other test, since a flood fills the machine.
func floodOnBothEnvoys(t *testing.T, test func(t *testing.T, envoy string)) {
	for _, envoy := range []string{oldestEnvoy, newestEnvoy} {
		t.Run(envoy, func(t *testing.T) { test(t, envoy) })
	}
}

// floodAwait waits until one of Envoy's statistics has reached a number.
func floodAwait(s *stack, pattern string, least int) {
	s.t.Helper()
	testbed.Eventually(s.t, 30*time.Second, func() error {
		if got := s.stat(pattern); got < least {
			return fmt.Errorf("Envoy's %s is %d, below %d", pattern, got, least)
		}
		return nil
	})
}

// floodPause returns once every thread of the process has stopped, which a signal alone does not wait for.
func floodPause(t *testing.T, p *process.Process) {
	t.Helper()
	const stopped = "T"
	signal(t, p, syscall.SIGSTOP)
	testbed.Eventually(t, 10*time.Second, func() error {
		threads, err := procfs.AllThreads(p.PID())
		if err != nil {
			return err
		}
		for _, thread := range threads {
			stat, err := thread.Stat()
			if err != nil {
				return err
			}
			if stat.State != stopped {
				return fmt.Errorf("thread %d is in the state %s", thread.PID, stat.State)
			}
		}
		return nil
	})
}

// floodStartEnvoy returns the process, for a test to pause or to measure. It has one worker, which all clients share.
func floodStartEnvoy(s *stack, version, config string) *process.Process {
	s.t.Helper()
	file := testbed.WriteFile(s.t, filepath.Join(s.dir, "envoy.yaml"), config)
	gateway := testbed.Start(s.t, process.EnvoyCommand(testbed.Program(s.t, version), file, "--concurrency", "1"))
	if err := gateway.AwaitOK("http://" + s.admin + "/ready"); err != nil {
		s.t.Fatal(err)
	}
	floodAwait(s, `listener_manager\.workers_started`, 1)
	return gateway
}

// floodConfig is what generate prints for an Envoy that knows one replica.
func floodConfig(s *stack, replica string, more ...string) string {
	s.t.Helper()
	arguments := []string{
		"generate", "envoy", "--policy", s.policyFile, "--rls", replica,
		"--listen", s.gateway, "--admin", s.admin, "--upstream", s.upstream,
	}
	return output(s.t, binary("envoy-rls"), append(arguments, more...)...)
}
