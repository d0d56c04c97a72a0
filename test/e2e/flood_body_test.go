package e2e

import (
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const openBodyCalls = `envoy-rls-body\.upstream_rq_active`

func TestOneCallersLargeBodiesDoNotHoldUpOthers(t *testing.T) {
	aloneOnEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		const (
			flood = 64
			size  = 2 << 20
		)
		var mu sync.Mutex
		var arrivals []string
		record := func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			arrivals = append(arrivals, r.URL.RawQuery)
			mu.Unlock()
			sample.Echo(w, r)
		}
		s := start(t, setup{policy: readsMCPBodies, upstream: http.HandlerFunc(record)})
		only := s.replicas[0]
		s.startOneWorkerEnvoy(envoy, withLongTimeouts(t, s.envoyConfig(envoy, []string{only.grpc})))
		large := paddedToolCall(size)
		small := sample.ToolCalls("search", 1)
		// This opens the connection that the body calls share.
		testbed.Equal(t, "the first call", s.send(toolCalls(tokenOf("bob"), 1)).status, http.StatusOK)

		var uploads []upload
		begin := func(name, user, body string) {
			call := request{line: "POST /mcp?" + name, token: tokenOf(user), body: body}
			uploads = append(uploads, s.startUpload(call))
		}
		for range flood {
			begin("flood", "mallory", large)
		}
		begin("another-large", "bob", large)
		begin("another-small", "bob", small)
		begin("own-small", "mallory", small)
		s.awaitStatAtLeast(passedLimitCalls, 1+len(uploads))

		// The pause lines the body calls up, with the flood in front.
		pause(t, only.Process)
		for _, u := range uploads[:flood] {
			u.finish()
		}
		s.awaitStatAtLeast(openBodyCalls, flood)
		for _, u := range uploads[flood:] {
			u.finish()
		}
		s.awaitStatAtLeast(openBodyCalls, len(uploads))
		signal(t, only.Process, syscall.SIGCONT)

		for _, u := range uploads {
			testbed.Equal(t, "status", <-u.status, http.StatusOK)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, name := range []string{"another-large", "another-small", "own-small"} {
			place := slices.Index(arrivals, name)
			t.Logf("%s came in place %d", name, place)
			if place > flood/2 {
				t.Errorf("%s waited for most of the flood", name)
			}
		}
	})
}
