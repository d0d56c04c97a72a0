package e2e

import (
	"os/exec"
	"testing"
	"time"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

// releasedProgram is the last release, as scripts/tool builds it.
const releasedProgram = "envoy-rls-released"

// besideTheRelease makes the stack's first replica the last release.
func (s *stack) besideTheRelease() {
	arguments := append([]string{"serve"}, s.replicaFlags()...)
	s.replicas[0].Stop()
	s.replicas[0] = serveWith(s.t, exec.Command(testbed.Program(s.t, releasedProgram), arguments...))
}

func TestTheLastReleaseSharesEveryKindOfBucket(t *testing.T) {
	t.Parallel()
	const policy = `
domain: test
identity: { headers: { api_key: x-api-key } }
tiers: { pro: 2 }
classes:
  sliding: { routes: /sliding, tiered: true, limits: [{ per: sub or ip, limit: 20, window: 1h }] }
  fixed: { routes: /fixed, tiered: true, limits: [{ per: sub or ip, limit: 20, algorithm: fixed, window: 1h }] }
  tokens:
    routes: /tokens
    tiered: true
    limits: [{ per: sub or ip, limit: 20, algorithm: token_bucket, window: 30d }]
  year: { routes: /year, tiered: true, limits: [{ per: sub or ip, limit: 20, algorithm: calendar, window: year }] }
  slots: { routes: /slots, limits: [{ per: sub or ip, in_flight: 20 }] }
`
	s := start(t, setup{policy: policy})
	s.besideTheRelease()
	clients := []testbed.Client{testbed.Dial(t, s.replicas[0].grpc), testbed.Dial(t, s.replicas[1].grpc)}
	for _, class := range []string{"sliding", "fixed", "tokens", "year", "slots"} {
		passed := 0
		for call := range 30 {
			tier := "standard"
			if call == 3 {
				tier = "pro" // A token bucket that changes its rate is stored with more bytes.
			}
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
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		s := start(t, setup{policy: oneClass(`limits: [
			{ name: slots, per: ip, in_flight: 2 },
			{ name: tokens, per: ip, limit: 1000, window: 1h, charge: { header: x-tokens-used } },
			{ name: calls, per: ip, counts: tools/call, limit: 30, window: 1h }]`)})
		s.besideTheRelease()
		arguments := s.generateArguments("envoy", s.replicaAddresses())
		s.startEnvoy(envoy, runProgram(t, testbed.Program(t, releasedProgram), arguments...))
		call := request{line: "POST /?tokens=7", body: sample.ToolCalls("search", 1)}
		// The requests in between shift Envoy's round robin, so that every pair of versions meets.
		for range 10 {
			s.expectInTurn("three calls", call, streak{count: 3, status: 200})
			s.send(request{line: "GET /?status=204"})
		}
		s.expectInTurn("past the limit", call, streak{count: 4, status: 429})
		s.awaitUsed("tokens", 210, "ip=127.0.0.1")
		s.awaitUsed("slots", 0, "ip=127.0.0.1")
		testbed.Equal(t, "calls from filters that look stale", s.metric("envoy_config_stale_total"), 0)
	})
}
