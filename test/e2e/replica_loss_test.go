package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"envoy-rls/test/testbed"
)

// replicaPolicy makes a request with a token take all four calls: guard, limit, body and settle.
const replicaPolicy = identity + `
classes:
  api:
    routes: [/*]
    anonymous: signed_out
    limits:
      - { name: requests, per: sub, limit: 1000, window: 1h }
      - { name: tools, per: sub, counts: tools/call, limit: 1000, window: 1h }
      - { name: successes, per: sub, charge: { status: [200] }, limit: 1000, window: 1h }
  signed_out:
    guard: true
    limits:
      - { per: ip, limit: 1000, window: 1h }
`

// replicaMayPause makes Envoy's health checks too rare to notice a fault, and its calls wait a minute.
// So a test sees the first moment of the fault for as long as it needs, however busy the machine is.
func replicaMayPause(t *testing.T, config string) string {
	t.Helper()
	for generated, slower := range map[string]string{
		"interval: 1s": "interval: 3600s", "timeout: 1s": "timeout: 60s", ": 5s": ": 60s",
	} {
		testbed.Contains(t, config, generated)
		config = strings.ReplaceAll(config, generated, slower)
	}
	return config
}

// replicaTrio starts three replicas behind an Envoy that is slow to notice the loss of one.
func replicaTrio(t *testing.T, envoy, policy string) *stack {
	t.Helper()
	s := start(t, setup{policy: policy})
	third := serve(t, s.storeFlags("--store-timeout", "5s")...)
	config := s.generate("envoy",
		"--listen", s.gateway, "--admin", s.admin, "--upstream", s.upstream, "--rls", third.grpc)
	s.replicas = append(s.replicas, third)
	s.startEnvoy(envoy, replicaMayPause(t, config))
	return s
}

func TestAKilledReplicaLosesNoLaterCallAndDoublesNone(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		const each = 40
		s := replicaTrio(t, envoy, replicaPolicy)
		small := toolCalls(tokenOf("alice"), 1)
		large := request{line: small.line, token: small.token, body: padded(1 << 20)}
		allPass := fmt.Sprintf("%d×%d", each, http.StatusOK)
		testbed.Equal(t, "before the kill", s.inTurn(each, small), allPass)
		s.awaitUsed("successes", each, "sub=alice")
		testbed.Eventually(t, 10*time.Second, func() error { return s.statIs(`envoy-rls\.upstream_rq_active`, 0) })

		s.replicas[2].Stop()
		testbed.Equal(t, "small bodies", s.inTurn(each, small), allPass)
		// Envoy cannot send a large body again, so these pass only if the failures above have ejected the replica.
		testbed.Equal(t, "large bodies", s.inTurn(each, large), allPass)
		for _, limit := range []string{"requests", "tools", "successes"} {
			s.awaitUsed(limit, 3*each, "sub=alice")
		}
		s.neverFailedOpen()
		for _, cluster := range []string{"envoy-rls", "envoy-rls-body"} {
			if s.stat(cluster+`\.upstream_rq_retry_success`) == 0 {
				t.Errorf("no call of %s met the killed replica", cluster)
			}
		}
	})
}

func TestACallThatReachedAReplicaIsNotSentAgain(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{policy: replicaPolicy})
		lossy := testbed.StartProxy(t, s.replicas[0].grpc)
		config := floodConfig(s, lossy.Address, "--on-service-failure", "closed")
		s.startEnvoy(envoy, replicaMayPause(t, config))
		// One connection stays on one of Envoy's workers, and so on one connection to the replica.
		client := request{}.client()
		defer client.CloseIdleConnections()
		testbed.Equal(t, "the first request", s.sendBy(client, request{}).remaining(), "999")

		lossy.DropNextReply()
		lost := s.sendBy(client, request{})
		testbed.Equal(t, "the request whose answer is lost", lost.status, http.StatusServiceUnavailable)
		testbed.Equal(t, "retries", s.stat(`upstream_rq_retry:`), 0)
		testbed.Equal(t, "the next request", s.sendBy(client, request{}).remaining(), "997")
	})
}
