package e2e

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"envoy-rls/test/testbed"
)

func TestOnAClusterASpentCallerTakesNothingFromALimitForAll(t *testing.T) {
	const (
		others    = 30
		callsOpen = 200
		mostCalls = 10_000
	)
	policy := writeTemp(t, "policy.yaml", `
domain: test
classes:
  api:
    routes: [/api]
    limits:
      - { per: all, limit: 30, window: 1h }
      - &daily { shared: daily, per: sub or ip, limit: 1000, window: 1d }
  bulk: { routes: [/bulk], limits: [*daily] }
`)
	node := testbed.StartCluster(t, testbed.PrimariesOnly)[0]
	flags := []string{"--policy", policy, "--redis-mode", "cluster", "--redis-url", node.URL(), "--store-timeout", "5s"}
	// Another replica sees the budget spent, so that this one starts with nothing to remember.
	spending := testbed.Request("test", "path=/bulk sub=spent")
	spending.HitsAddend = 1000
	testbed.Dial(t, serve(t, flags...).grpc).Send(t, spending)
	client := testbed.Dial(t, serve(t, flags...).grpc)

	var stop atomic.Bool
	var flood sync.WaitGroup
	for range callsOpen {
		flood.Go(func() {
			for calls := 0; !stop.Load() && calls < mostCalls; calls++ {
				testbed.Equal(t, "the spent caller passes", client.Ask(t, "test", "path=/api sub=spent").OK(), false)
			}
		})
	}
	for caller := range others {
		reply := client.Ask(t, "test", fmt.Sprint("path=/api sub=", caller))
		testbed.Equal(t, "another caller passes", reply.OK(), true)
	}
	stop.Store(true)
	flood.Wait()
}
