package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"envoy-rls/test/testbed"
)

// fullPipe returns a pipe that nobody reads, and that has no room left.
func fullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	testbed.NoError(t, err)
	t.Cleanup(func() { _ = errors.Join(reader.Close(), writer.Close()) })
	for written := 1; written > 0; {
		testbed.NoError(t, writer.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		written, _ = writer.Write(make([]byte, 1<<20))
	}
	return writer
}

// passesInTime asks about one request, and ends the test if the replica hangs.
func passesInTime(t *testing.T, client testbed.Client, domain string) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	defer cancel()
	request := testbed.Request(domain, "method=GET path=/ remote_address=192.0.2.1")
	response, err := ratelimitv3.NewRateLimitServiceClient(client.Conn).ShouldRateLimit(ctx, request)
	testbed.NoError(t, err)
	return testbed.Reply{RateLimitResponse: response}.OK()
}

func TestOutputThatNobodyReadsStopsNothing(t *testing.T) {
	t.Parallel()
	redis := testbed.StartRedis(t, testbed.RedisOptions{})
	policy := writeTemp(t, "policy.yaml", oneAnHourClosed)
	command := serveCommand("--policy", policy, "--drain", "0s",
		"--redis-url", redis.URL(), "--key-secret", keySecret, "--store-timeout", "5s")
	// This makes gRPC log at its start, and for each connection.
	command.Env = []string{"GRPC_GO_LOG_SEVERITY_LEVEL=info", "GRPC_GO_LOG_VERBOSITY_LEVEL=2"}
	pipe := fullPipe(t)
	command.Stdout = pipe
	command.Stderr = pipe
	r := serveWith(t, command)
	client := testbed.Dial(t, r.grpc)

	r.awaitMetric(t, "envoy_rls_store_up", isPositive)
	testbed.Equal(t, "the first request", passesInTime(t, client, "test"), true)
	testbed.Equal(t, "an unknown domain, which is logged", passesInTime(t, client, "unknown"), true)
	redis.Stop()
	r.awaitMetric(t, "envoy_rls_store_up", isZero)
	testbed.Equal(t, "a request in the outage", passesInTime(t, client, "test"), false)

	// Each rejection logs a thousand long lines.
	unknownKey := "{ " + strings.Repeat("k", 900) + ": 1 },"
	testbed.WriteFile(t, policy, oneAnHourClosed+"callers: ["+strings.Repeat(unknownKey, 1000)+"]")
	testbed.Eventually(t, hangTimeout, func() error {
		if r.metric(t, "envoy_rls_log_lines_dropped_total") > 0 {
			return nil
		}
		signal(t, r.Process, syscall.SIGHUP)
		return errors.New("no line is dropped")
	})
	testbed.WriteFile(t, policy, strings.Replace(oneAnHourClosed, "test", "renamed", 1))
	r.awaitMetric(t, "envoy_rls_policy_last_reload_successful", isPositive)
	testbed.Equal(t, "a request under the new policy", passesInTime(t, client, "renamed"), false)

	signal(t, r.Process, syscall.SIGTERM)
	r.awaitCleanExit(t, hangTimeout)
}

func TestALastErrorIsPrintedButNotWaitedFor(t *testing.T) {
	t.Parallel()
	for _, stuck := range []bool{false, true} {
		command := serveCommand("--policy", filepath.Join(t.TempDir(), "missing.yaml"))
		if stuck {
			command.Stderr = fullPipe(t)
		}
		service := testbed.Start(t, command)
		if status, err := service.Wait(hangTimeout); status != 1 || err != nil {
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
	testbed.NoError(t, os.Symlink(fullDisk, path))
	policy := testbed.WriteFile(t, filepath.Join(dir, "policy.yaml"), oneAnHourClosed)
	r := serve(t, "--policy", policy, "--store", "memory", "--events", path)
	client := testbed.Dial(t, r.grpc)
	const refusals = 5
	for range 1 + refusals {
		passesInTime(t, client, "test")
	}
	r.awaitMetric(t, "envoy_rls_events_lost_total", func(lost int) bool { return lost == refusals })

	testbed.NoError(t, os.Rename(path, path+".1"))
	signal(t, r.Process, syscall.SIGHUP)
	testbed.Eventually(t, hangTimeout, func() error {
		passesInTime(t, client, "test")
		text, err := os.ReadFile(path)
		if err == nil && !strings.Contains(string(text), `"rate_limited"`) {
			return errors.New("the new file has no refusal")
		}
		return err
	})
}
