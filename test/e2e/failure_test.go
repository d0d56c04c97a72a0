package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/store/redis/resp"
	"envoy-rls/test/process"
	"envoy-rls/test/testbed"
)

const hundredAnHour = "domain: test\nclasses: { api: { routes: [/*], limits: [{ per: sub or ip, limit: 100, window: 1h }] } }"

var defaultTimeout = []string{"--store-timeout", resp.DefaultTimeout.String()}

func signal(t *testing.T, p *process.Process, s syscall.Signal) {
	t.Helper()
	if err := p.Signal(s); err != nil {
		t.Fatal(err)
	}
}

// The tests that use the store's real timeout, or fill the machine, do not run beside others.
func TestAFloodDoesNotSwitchTheLimiterOff(t *testing.T) {
	for _, envoy := range []string{oldestEnvoy, newestEnvoy} {
		s := start(t, setup{envoy: envoy, policy: hundredAnHour, serve: defaultTimeout})
		testbed.Equal(t, "4,000 connections", s.atOnce(4000, request{}), "map[200:100 429:3900]")
		testbed.Equal(t, "4,000 streams", s.atOnce(4000, request{from: 2, http2: true}), "map[200:100 429:3900]")
		s.neverFailedOpen()
	}
}

func TestAFrozenRedisUnderOpen(t *testing.T) {
	s := start(t, setup{policy: hundredAnHour + "\ndefaults: { on_store_failure: open }", serve: defaultTimeout})
	r := s.replicas[0]
	client := testbed.Dial(t, r.grpc)
	for range 100 {
		client.Ask(t, "test", "sub=spent")
	}

	signal(t, s.redis.Process, syscall.SIGSTOP)
	began := time.Now()
	for range 500 {
		if reply := client.Ask(t, "test", "sub=spent"); !reply.OK() || reply.Header("RateLimit-Limit") != "" {
			t.Fatalf("with the store frozen: %v", reply)
		}
	}
	t.Logf("500 calls took %s", time.Since(began))
	// One call waits for the timeout, and after that only probes do.
	const probesInASecond = 7
	if timeouts, most := r.metric(t, "store_errors_total"), 2+probesInASecond*int(time.Since(began)/time.Second); timeouts < 1 || timeouts > most {
		t.Errorf("500 calls met %d timeouts", timeouts)
	}
	get(t, "http://"+r.http+"/readyz")
	testbed.Contains(t, get(t, "http://"+r.http+"/"), "not answering")
	testbed.Equal(t, "store_up", r.metric(t, "store_up"), 0)
	testbed.Equal(t, "failed_open", r.metric(t, `result="failed_open"`), 500)
	awaitEvents(t, r.Output, 500, func(e events.Line) bool { return e.FailedOpen })
	if lines := strings.Count(r.Output(), `"failed_open":true`); lines > 10 {
		t.Errorf("%d lines for one outage", lines)
	}

	signal(t, s.redis.Process, syscall.SIGCONT)
	testbed.Eventually(t, 10*time.Second, func() error {
		if client.Ask(t, "test", "sub=spent").OK() {
			return errors.New("limiting has not resumed")
		}
		return nil
	})
	testbed.Equal(t, "store_up", r.metric(t, "store_up"), 1)
}

func TestAFrozenServiceFailsAsGenerated(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]int{"open": 200, "closed": 503} {
		s := start(t, setup{envoy: oldestEnvoy, policy: testbed.Policy(t, "mcp-server"), generate: []string{"--on-service-failure", mode}})
		alice := tokenOf("alice")
		s.expect(toolCalls(alice, 60), 200, "0")
		for _, r := range s.replicas {
			signal(t, r.Process, syscall.SIGSTOP)
		}
		testbed.Eventually(t, 15*time.Second, func() error { return s.statIs(`envoy-rls\.membership_healthy`, 0) })
		time.Sleep(100 * time.Millisecond) // The workers hear of it after the statistics do.
		s.expect(toolCalls(alice, 1), want, "")
		testbed.Equal(t, "calls that waited for a timeout", s.stat("upstream_rq_timeout"), 0)
		if mode == "open" {
			s.expect(toolCalls(forger.Token(nil), 1), 401, "")
		}
		signal(t, s.replicas[0].Process, syscall.SIGCONT)
		s.eventually(toolCalls(alice, 1), 429)
	}
}

// keepCalling sends requests from a few clients until stop, which returns how many got each status.
func (s *stack) keepCalling(r request) (stop func() map[int]int) {
	var stopped atomic.Bool
	var mu sync.Mutex
	var callers sync.WaitGroup
	statuses := map[int]int{}
	for range 8 {
		callers.Go(func() {
			client := r.client()
			defer client.CloseIdleConnections()
			for deadline := time.Now().Add(time.Minute); !stopped.Load() && time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
				status := s.sendBy(client, r).status
				mu.Lock()
				statuses[status]++
				mu.Unlock()
			}
		})
	}
	return func() map[int]int {
		stopped.Store(true)
		callers.Wait()
		return statuses
	}
}

func TestReplicasComeAndGoWithoutAnError(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		policy := strings.Replace(testbed.Policy(t, "mcp-server"), "limit: 60,", "limit: 1000000,", 1)
		s := start(t, setup{envoy: envoy, policy: policy, generate: []string{"--on-service-failure", "closed"}, serve: []string{"--grpc-max-connection-age", "1s"}})
		leaving, stop := s.replicas[0], s.keepCalling(toolCalls(tokenOf("alice"), 1))
		time.Sleep(1500 * time.Millisecond)
		signal(t, leaving.Process, syscall.SIGTERM)
		testbed.Eventually(t, 2*time.Second, func() error {
			if _, err := process.Get("http://" + leaving.http + "/readyz"); !strings.Contains(fmt.Sprint(err), "503") {
				return fmt.Errorf("readiness has not dropped: %w", err)
			}
			return nil
		})
		if status, err := leaving.Wait(15 * time.Second); status != 0 || err != nil {
			t.Errorf("the replica ended with %d: %v", status, err)
		}

		arriving := &replica{grpc: leaving.grpc, http: leaving.http}
		arriving.Process = testbed.Start(t, exec.Command(binary("envoy-rls"),
			append([]string{"serve"}, s.storeFlags("--store-timeout", "5s", "--grpc", leaving.grpc, "--http", leaving.http)...)...))
		if err := arriving.AwaitOK("http://" + arriving.http + "/readyz"); err != nil {
			t.Fatal(err)
		}
		awaitEvenLoad(t, arriving, s.replicas[1])
		statuses := stop()
		if len(statuses) != 1 || statuses[http.StatusOK] == 0 {
			t.Errorf("statuses: %v", statuses)
		}
		s.awaitUsed("sub_or_org_id_tools_call_1m", statuses[http.StatusOK], "sub=alice")
	})
}

func awaitEvenLoad(t *testing.T, a, b *replica) {
	t.Helper()
	const calls = "decision_duration_seconds_count"
	testbed.Eventually(t, 10*time.Second, func() error {
		first, second := -a.metric(t, calls), -b.metric(t, calls)
		time.Sleep(500 * time.Millisecond)
		first, second = first+a.metric(t, calls), second+b.metric(t, calls)
		if first == 0 || first > 2*second || second > 2*first {
			return fmt.Errorf("the replicas took %d and %d calls", first, second)
		}
		return nil
	})
}

// Behind one address, as with a Kubernetes Service, only a connection's age makes a client find a new replica.
func TestAnOldConnectionMovesToANewReplica(t *testing.T) {
	t.Parallel()
	s := start(t, setup{policy: hundredAnHour, serve: []string{"--grpc-max-connection-age", "500ms"}})
	balancer := testbed.StartProxy(t, s.replicas[0].grpc)
	client := testbed.Dial(t, balancer.Address)
	client.Ask(t, "test", "sub=a")
	balancer.Retarget(s.replicas[1].grpc)
	testbed.Eventually(t, 10*time.Second, func() error {
		if client.Ask(t, "test", "sub=a"); s.replicas[1].metric(t, "decisions_total") == 0 {
			return errors.New("the new replica has no calls")
		}
		return nil
	})
}

func TestMutualTLSWithRotation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert, key := testbed.WriteCertificate(t, dir)
	envoyFlags := []string{"--on-service-failure", "closed", "--rls-tls-ca", cert, "--rls-tls-cert", cert, "--rls-tls-key", key}
	s := start(t, setup{
		envoy: oldestEnvoy, policy: hundredAnHour, generate: envoyFlags,
		serve: []string{"--grpc-tls-cert", cert, "--grpc-tls-key", key, "--grpc-tls-ca", cert},
	})
	s.expect(request{}, 200, "99")

	testbed.WriteCertificate(t, dir)
	for flags, want := range map[int]int{len(envoyFlags): 200, 4: 503} {
		s.gateway, s.admin = testbed.FreeAddress(t), testbed.FreeAddress(t)
		s.startEnvoy(oldestEnvoy, s.generate("envoy", append([]string{"--listen", s.gateway, "--admin", s.admin, "--upstream", s.upstream}, envoyFlags[:flags]...)...))
		testbed.Equal(t, "after the rotation, with or without a client certificate", s.send(request{}).status, want)
	}
}
