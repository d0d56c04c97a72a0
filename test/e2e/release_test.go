package e2e

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

// besideTheRelease makes the stack's first replica the last release.
func (s *stack) besideTheRelease() {
	arguments := append([]string{"serve"}, s.storeFlags("--store-timeout", "5s")...)
	s.replicas[0].Stop()
	s.replicas[0] = serveWith(s.t, exec.Command(testbed.Program(s.t, "envoy-rls-released"), arguments...))
}

func TestTheLastReleaseSharesEveryKindOfBucket(t *testing.T) {
	t.Parallel()
	policy := "domain: test\nidentity: { headers: { api_key: x-api-key } }\ntiers: { pro: 2 }\nclasses:\n"
	limits := map[string]string{
		"sliding": "window: 1h", "fixed": "algorithm: fixed, window: 1h", "tokens": "algorithm: token_bucket, window: 30d",
		"year": "algorithm: calendar, window: year",
	}
	for class, limit := range limits {
		policy += fmt.Sprintf("  %s: { routes: /%[1]s, tiered: true, limits: [{ per: sub or ip, limit: 20, %s }] }\n", class, limit)
	}
	policy += "  slots: { routes: /slots, limits: [{ per: sub or ip, in_flight: 20 }] }\n"
	limits["slots"] = ""
	s := start(t, setup{policy: policy})
	s.besideTheRelease()
	clients := []testbed.Client{testbed.Dial(t, s.replicas[0].grpc), testbed.Dial(t, s.replicas[1].grpc)}
	for class := range limits {
		passed := 0
		for call := range 30 {
			// A token bucket that changes its rate is stored with more bytes.
			tier := map[bool]string{true: "pro", false: "standard"}[call == 3]
			if clients[call%2].Ask(t, "test", "sub=alice path=/"+class+" trust_tier="+tier).OK() {
				passed++
			}
			time.Sleep(time.Millisecond)
		}
		testbed.Equal(t, class, passed, 20)
	}
	testbed.Equal(t, "errors", s.metric("store_errors_total"), 0)
}

// In a rolling upgrade Envoy still has the release's configuration, and any stage may reach either version.
func TestTheLastReleaseSharesAnEnvoy(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{policy: oneClass(`limits: [
			{ name: slots, per: ip, in_flight: 2 },
			{ name: tokens, per: ip, limit: 1000, window: 1h, charge: { header: x-tokens-used } },
			{ name: calls, per: ip, counts: tools/call, limit: 30, window: 1h }]`)})
		s.besideTheRelease()
		s.startEnvoy(envoy, output(t, testbed.Program(t, "envoy-rls-released"), "generate", "envoy", "--policy", s.policyFile,
			"--rls", s.replicas[0].grpc, "--rls", s.replicas[1].grpc, "--listen", s.gateway, "--admin", s.admin, "--upstream", s.upstream))
		call := request{line: "POST /?tokens=7", body: sample.ToolCalls("search", 1)}
		// The plain calls in between shift Envoy's round robin, so that every pair of versions meets.
		for range 10 {
			testbed.Equal(t, "three calls", s.inTurn(3, call), "3×200")
			s.send(request{line: "GET /?status=204"})
		}
		testbed.Equal(t, "past the limit", s.inTurn(4, call), "4×429")
		s.awaitUsed("tokens", 210, "ip=127.0.0.1")
		s.awaitUsed("slots", 0, "ip=127.0.0.1")
		testbed.Equal(t, "calls from filters that look stale", s.metric("envoy_config_stale_total"), 0)
	})
}
