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

const floodOpenBodyCalls = `envoy-rls-body\.upstream_rq_active`

func TestOneCallersLargeBodiesDoNotHoldUpOthers(t *testing.T) {
	floodOnBothEnvoys(t, func(t *testing.T, envoy string) {
		const flood, size = 64, 2 << 20
		var mu sync.Mutex
		var arrivals []string
		record := func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			arrivals = append(arrivals, r.URL.RawQuery)
			mu.Unlock()
			sample.Echo(w, r)
		}
		s := start(t, setup{policy: floodBodyPolicy, upstream: http.HandlerFunc(record)})
		only := s.replicas[0]
		floodStartEnvoy(s, envoy, replicaMayPause(t, floodConfig(s, only.grpc)))
		large, small := padded(size), sample.ToolCalls("search", 1)
		// This opens the connection that the body calls share.
		testbed.Equal(t, "the first call", s.send(toolCalls(tokenOf("bob"), 1)).status, http.StatusOK)

		var uploads []floodUpload
		upload := func(name, user, body string) {
			call := request{line: "POST /mcp?" + name, token: tokenOf(user), body: body}
			uploads = append(uploads, floodStartUpload(s, call))
		}
		for range flood {
			upload("flood", "mallory", large)
		}
		upload("another-large", "bob", large)
		upload("another-small", "bob", small)
		upload("own-small", "mallory", small)
		floodAwait(s, floodLimitCalls, 1+len(uploads))

		// The pause lines the body calls up, with the flood in front.
		floodPause(t, only.Process)
		for _, u := range uploads[:flood] {
			u.finish()
		}
		floodAwait(s, floodOpenBodyCalls, flood)
		for _, u := range uploads[flood:] {
			u.finish()
		}
		floodAwait(s, floodOpenBodyCalls, len(uploads))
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
