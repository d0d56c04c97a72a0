package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/limiter"
	"envoy-rls/store/memory"
	"envoy-rls/test/testbed"
)

// policy has a class, a limit and a client for each name.
func policy(domain string, names ...string) string {
	text := "---\ndomain: " + domain + "\nclasses:\n"
	var limits, callers []string
	for _, name := range names {
		limits = append(limits, "{ name: "+name+", per: ip, limit: 1, window: 1h }")
		callers = append(callers, "{ client_id: "+name+", tier: standard }")
	}
	for _, name := range names {
		text += fmt.Sprintf("  %s: { routes: [/%[1]s], limits: [%s] }\n", name, strings.Join(limits, ","))
	}
	return text + "callers: [" + strings.Join(callers, ",") + "]\n"
}

func declare(t *testing.T, m *Metrics, text string) *limiter.Limiter {
	set, err := load.Parse(load.File{Content: []byte(text)})
	testbed.NoError(t, err)
	m.Declare(set)
	return limiter.New(set, limiter.Options{Store: memory.New(memory.Options{}), Observer: m})
}

func ask(t *testing.T, l *limiter.Limiter, domain, path, client string) {
	request := descriptors.NewRequest(domain, descriptors.Entries{
		{Key: "method", Value: "GET"}, {Key: "path", Value: path},
		{Key: "remote_address", Value: "192.0.2.1"}, {Key: "client_id", Value: client},
	})
	l.Admit(t.Context(), request, descriptors.Capabilities{})
}

func scrape(m *Metrics) string {
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func TestAReloadRemovesOnlyTheSeriesOfWhatIsGone(t *testing.T) {
	m := New("test")
	old := declare(t, m, policy("kept", "kept", "gone")+policy("gone", "kept"))
	for range 3 {
		ask(t, old, "kept", "/kept", "kept")
	}
	testbed.Contains(t, scrape(m), `domain="gone"`, `class="gone"`, `limit="gone"`, `client_id="gone"`)

	declare(t, m, policy("kept", "kept"))
	// These were under way at the reload.
	ask(t, old, "kept", "/gone", "gone")
	ask(t, old, "gone", "/kept", "kept")
	text := scrape(m)
	testbed.Equal(t, "series of what is gone", strings.Count(text, `"gone"`), 0)
	testbed.Contains(t, text,
		`envoy_rls_decisions_total{class="kept",domain="kept",result="refused"} 2`,
		`envoy_rls_near_limit_total{class="kept",domain="kept",limit="kept"} 1`,
		`envoy_rls_client_decisions_total{client_id="kept",domain="kept",result="refused"} 2`,
		`envoy_rls_store_undecided_total{cause="outage"} 0`)

	declare(t, m, policy("kept", "kept", "gone"))
	testbed.Contains(t, scrape(m), `envoy_rls_decisions_total{class="gone",domain="kept",result="allowed"} 0`)
}

func TestALongListOfClientsIsBoundedAndCrowdsOutNobody(t *testing.T) {
	var clients strings.Builder
	for i := range 3 * maxClients {
		fmt.Fprintf(&clients, "{ client_id: c%d, exempt: true },", i)
	}
	m := New("test")
	long := strings.TrimSuffix(policy("long", "z"), "]\n") + "," + clients.String() + "]\n"
	l := declare(t, m, long+policy("short", "a", "b"))
	ask(t, l, "long", "/z", "c2998")
	ask(t, l, "long", "/z", "c2999")

	text := scrape(m)
	testbed.Equal(t, "series", strings.Count(text, `client_id="`), (maxClients+1)*len(limiter.Results))
	testbed.Contains(t, text, `{client_id="_other",domain="long",result="allowed"} 2`,
		`{client_id="z",domain="long"`, `{client_id="b",domain="short"`)
}
