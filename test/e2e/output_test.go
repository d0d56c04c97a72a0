package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"envoy-rls/test/testbed"
)

const (
	outputPolicy = "domain: test\nclasses: { api: { routes: [/*], on_store_failure: closed, " +
		"limits: [{ per: ip, limit: 1, window: 1h }] } }\n"
	// outputWait is far more than anything here needs, so that only a hang outlasts it.
	outputWait = 30 * time.Second
)

// outputFullPipe returns a pipe that nobody reads, and that has no room left.
func outputFullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(reader.Close(), writer.Close()) })
	for written := 1; written > 0; {
		if err := writer.SetWriteDeadline(time.Now().Add(100 * time.Millisecond)); err != nil {
			t.Fatal(err)
		}
		written, _ = writer.Write(make([]byte, 1<<20))
	}
	return writer
}

func outputAwaitMetric(t *testing.T, r *replica, pattern string, wanted func(int) bool) {
	t.Helper()
	testbed.Eventually(t, outputWait, func() error {
		got := r.metric(t, pattern)
		if !wanted(got) {
			return fmt.Errorf("%s is %d", pattern, got)
		}
		return nil
	})
}

func outputIsZero(n int) bool     { return n == 0 }
func outputIsPositive(n int) bool { return n > 0 }

func outputPasses(t *testing.T, client testbed.Client, domain string) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), outputWait)
	defer cancel()
	request := testbed.Request(domain, "method=GET path=/ remote_address=192.0.2.1")
	response, err := ratelimitv3.NewRateLimitServiceClient(client.Conn).ShouldRateLimit(ctx, request)
	if err != nil {
		t.Fatal(err)
	}
	return testbed.Reply{RateLimitResponse: response}.OK()
}

func TestOutputThatNobodyReadsStopsNothing(t *testing.T) {
	t.Parallel()
	redis := testbed.StartRedis(t, testbed.RedisOptions{})
	policy := testbed.WriteFile(t, filepath.Join(t.TempDir(), "policy.yaml"), outputPolicy)
	command := exec.Command(binary("envoy-rls"), "serve", "--policy", policy, "--drain", "0s",
		"--redis-url", redis.URL(), "--key-secret", "not-for-reading", "--store-timeout", "5s")
	// This makes gRPC log at its start, and for each connection.
	command.Env = []string{"GRPC_GO_LOG_SEVERITY_LEVEL=info", "GRPC_GO_LOG_VERBOSITY_LEVEL=2"}
	pipe := outputFullPipe(t)
	command.Stdout, command.Stderr = pipe, pipe
	r := serveWith(t, command)
	client := testbed.Dial(t, r.grpc)

	outputAwaitMetric(t, r, "envoy_rls_store_up", outputIsPositive)
	testbed.Equal(t, "the first request", outputPasses(t, client, "test"), true)
	testbed.Equal(t, "an unknown domain, which is logged", outputPasses(t, client, "unknown"), true)
	redis.Stop()
	outputAwaitMetric(t, r, "envoy_rls_store_up", outputIsZero)
	testbed.Equal(t, "a request in the outage", outputPasses(t, client, "test"), false)

	// Each rejection logs a thousand long lines.
	unknownKey := "{ " + strings.Repeat("k", 900) + ": 1 },"
	testbed.WriteFile(t, policy, outputPolicy+"callers: ["+strings.Repeat(unknownKey, 1000)+"]")
	testbed.Eventually(t, outputWait, func() error {
		if r.metric(t, "envoy_rls_log_lines_dropped_total") > 0 {
			return nil
		}
		return errors.Join(errors.New("no line is dropped"), r.Signal(syscall.SIGHUP))
	})
	testbed.WriteFile(t, policy, strings.Replace(outputPolicy, "test", "renamed", 1))
	outputAwaitMetric(t, r, "envoy_rls_policy_last_reload_successful", outputIsPositive)
	testbed.Equal(t, "a request under the new policy", outputPasses(t, client, "renamed"), false)

	if err := r.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if status, err := r.Wait(outputWait); status != 0 || err != nil {
		t.Errorf("exit status %d, %v", status, err)
	}
}

func TestALastErrorIsPrintedButNotWaitedFor(t *testing.T) {
	t.Parallel()
	for _, stuck := range []bool{false, true} {
		command := exec.Command(binary("envoy-rls"), "serve", "--policy", filepath.Join(t.TempDir(), "missing.yaml"))
		if stuck {
			command.Stderr = outputFullPipe(t)
		}
		service := testbed.Start(t, command)
		if status, err := service.Wait(outputWait); status != 1 || err != nil {
			t.Errorf("stuck %t: exit status %d, %v", stuck, status, err)
		}
		testbed.Equal(t, "printed", strings.Contains(service.Output(), "there is no policy file"), !stuck)
	}
}

func TestEventsFollowARotationAndTheirLossIsCounted(t *testing.T) {
	t.Parallel()
	const fullDisk = "/dev/full"
	if _, err := os.Stat(fullDisk); err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "events.jsonl")
	if err := os.Symlink(fullDisk, path); err != nil {
		t.Fatal(err)
	}
	policy := testbed.WriteFile(t, filepath.Join(dir, "policy.yaml"), outputPolicy)
	r := serve(t, "--policy", policy, "--store", "memory", "--events", path)
	client := testbed.Dial(t, r.grpc)
	const refusals = 5
	for range 1 + refusals {
		outputPasses(t, client, "test")
	}
	outputAwaitMetric(t, r, "envoy_rls_events_lost_total", func(lost int) bool { return lost == refusals })

	if err := errors.Join(os.Rename(path, path+".1"), r.Signal(syscall.SIGHUP)); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, outputWait, func() error {
		outputPasses(t, client, "test")
		text, err := os.ReadFile(path)
		if err == nil && !strings.Contains(string(text), `"rate_limited"`) {
			return errors.New("the new file has no refusal")
		}
		return err
	})
}
