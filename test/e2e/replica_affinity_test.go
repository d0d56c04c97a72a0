package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"envoy-rls/test/testbed"
)

// While the store is down a replica counts alone, so it must hear the end of each request that it admitted.
func TestOneReplicaTakesAllCallsOfARequest(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		const (
			requests        = 45
			callsOfARequest = 4
		)
		s := startThreeReplicas(t, envoy, usesEveryStage)
		call := toolCalls(tokenOf("alice"), 1)
		// Neither one connection nor one request id keeps a client on one replica.
		call.headers = http.Header{"X-Request-Id": {"the-same-each-time"}}
		client := call.client()
		defer client.CloseIdleConnections()

		for sent := 1; sent <= requests; sent++ {
			testbed.Equal(t, "status", s.sendBy(client, call).status, http.StatusOK)
			for i, calls := range s.awaitCalls(sent * callsOfARequest) {
				if calls%callsOfARequest != 0 {
					t.Fatalf("after %d requests, replica %d has taken %d calls", sent, i, calls)
				}
			}
		}
		for i, calls := range s.awaitCalls(requests * callsOfARequest) {
			if calls == 0 {
				t.Errorf("replica %d took no request", i)
			}
		}
	})
}

// awaitCalls waits until the replicas have answered total calls, and returns how many each has.
func (s *stack) awaitCalls(total int) []int {
	s.t.Helper()
	calls := make([]int, len(s.replicas))
	testbed.Eventually(s.t, 10*time.Second, func() error {
		answered := 0
		for i, r := range s.replicas {
			calls[i] = r.metric(s.t, answeredCalls)
			answered += calls[i]
		}
		if answered != total {
			return fmt.Errorf("the replicas have answered %v calls, not %d in all", calls, total)
		}
		return nil
	})
	return calls
}
