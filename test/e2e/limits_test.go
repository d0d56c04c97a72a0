package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const perUser = identity + `
classes:
  api:
    routes: [/*]
    anonymous: visitors
    limits: [{ per: sub, limit: 60, window: 1m }]
  visitors:
    limits: [{ per: ip, limit: 5, window: 1m }]
`

func TestAUsersBudgetIsSharedAndExact(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: perUser})
		began := time.Now().Unix()
		testbed.Equal(t, "300 at once", s.atOnce(300, request{token: tokenOf("alice")}), "map[200:60 429:240]")
		for _, r := range s.replicas {
			if r.metric(t, "decisions_total") == 0 {
				t.Error("a replica decided nothing")
			}
		}

		refusal := s.expect(request{token: tokenOf("alice"), from: 2}, 429, "0")
		testbed.Equal(t, "limit", refusal.header("RateLimit-Limit"), "60")
		testbed.Equal(t, "type", refusal.header("Content-Type"), "application/problem+json")
		testbed.Contains(t, refusal.body, `"status":429`, `"retry_after":`+refusal.header("Retry-After"))
		if reset, _ := strconv.ParseInt(refusal.header("RateLimit-Reset"), 10, 64); reset < began+60 || reset > time.Now().Unix()+61 {
			t.Errorf("the reset is %d seconds after the start", reset-began)
		}
		s.expect(request{token: tokenOf("bob")}, 200, "59")
		s.neverFailedOpen()
	})
}

func TestForgeryBuysNothing(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: perUser})
		s.expect(request{token: forger.Token(jwt.MapClaims{"sub": "alice"})}, 401, "4")
		s.expect(request{token: issuer.Token(jwt.MapClaims{"sub": "alice", "exp": 1})}, 401, "3")
		s.expect(request{headers: http.Header{"X-Forwarded-For": {"203.0.113.1"}, "X-Envoy-External-Address": {"203.0.113.2"}}}, 200, "2")
		s.expect(request{token: "an-opaque-token"}, 200, "1")
		s.expect(request{headers: http.Header{"Sub": {"alice"}}}, 200, "0")
		s.expect(request{headers: http.Header{"X-Forwarded-For": {"203.0.113.3"}}}, 429, "0")
		s.expect(request{from: 2}, 200, "4")
		s.expect(request{token: tokenOf("alice")}, 200, "59")
		awaitEvents(t, s.output, 2, func(e events.Line) bool { return e.Kind == events.AuthFailed })
	})
}

// The upstream sees each request a little after its decision, so spans are measured between what is known
// to precede one decision and to follow another.
func TestAGreedyCallerGetsNoMoreAtAWindowsEdge(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: "domain: test\nclasses: { api: { routes: [/*], limits: [{ per: ip, limit: 20, window: 1s }] } }"})
		type pass struct{ sent, answered time.Time }
		var passes []pass
		client := request{}.client()
		defer client.CloseIdleConnections()
		for end := time.Now().Add(2500 * time.Millisecond); time.Now().Before(end) || len(passes) <= 40; time.Sleep(2 * time.Millisecond) {
			if sent := time.Now(); s.sendBy(client, request{}).status == 200 {
				if passes = append(passes, pass{sent, time.Now()}); len(passes) == 1 {
					time.Sleep(850 * time.Millisecond)
				}
			} else if time.Since(end) > 20*time.Second {
				t.Fatalf("only %d passed", len(passes))
			}
		}
		for i := 20; i < len(passes); i++ {
			if span := passes[i].answered.Sub(passes[i-20].sent); span < time.Second {
				t.Fatalf("21 passed within %s", span)
			}
		}
	})
}

func TestInFlight(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		arrived, proceed := make(chan struct{}, 10), make(chan struct{})
		s := start(t, setup{envoy: envoy, policy: testbed.Policy(t, "public-api"), upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("hold") {
				arrived <- struct{}{}
				select {
				case <-proceed:
				case <-r.Context().Done():
				}
			}
			sample.Echo(w, r)
		})})
		const parse = "POST /api/v0/time/parse"

		var senders sync.WaitGroup
		statuses := make(chan response, 3)
		for range 3 {
			senders.Go(func() { statuses <- s.send(request{line: parse + "?hold", token: tokenOf("alice")}) })
		}
		for range 2 {
			refusal := <-statuses
			testbed.Equal(t, "a second request at once", refusal.status, 429)
			testbed.Equal(t, "its wait", refusal.header("Retry-After"), "1")
			testbed.Equal(t, "the window's limit", refusal.header("RateLimit-Limit"), "6")
		}
		<-arrived
		proceed <- struct{}{}
		senders.Wait()
		testbed.Equal(t, "the first", (<-statuses).status, 200)

		client := request{}.client()
		defer client.CloseIdleConnections()
		for user := range 20 {
			tokens, got := []string{}, []int{}
			for range 7 {
				tokens = append(tokens, tokenOf(strconv.Itoa(user)))
			}
			for _, token := range tokens {
				got = append(got, s.sendBy(client, request{line: parse, token: token}).status)
			}
			if !slices.Equal(got, []int{200, 200, 200, 200, 200, 200, 429}) {
				t.Fatalf("a client that waits for each response got %v", got)
			}
		}

		impatient := request{line: parse + "?hold", token: tokenOf("bob")}
		aborting := impatient.client()
		aborting.Timeout = time.Second
		testbed.Equal(t, "an abort", s.sendBy(aborting, impatient).status, 0)
		<-arrived
		s.eventually(request{line: parse, token: tokenOf("bob")}, 200)
	})
}

func TestPlansAndBudgets(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: testbed.Policy(t, "saas")})
		member := func(user string) string { return issuer.Token(jwt.MapClaims{"sub": user, "org_id": 7}) }
		for user := range 10 {
			testbed.Equal(t, "a member's burst", s.inTurn(99, request{line: "GET /v1/items", token: member(strconv.Itoa(user))}), "99×200")
		}
		testbed.Equal(t, "the month's last", s.inTurn(11, request{line: "POST /v1/completions", token: member("late")}), "10×200 1×429")
		refusal := s.expect(request{line: "GET /v1/items", token: member("later")}, 429, "0")
		now := time.Now().UTC()
		testbed.Equal(t, "reset", refusal.header("RateLimit-Reset"), strconv.FormatInt(time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC).Unix(), 10))

		pro := issuer.Token(jwt.MapClaims{"sub": "bob", "plan": "pro"})
		s.expect(request{line: "POST /v1/completions?tokens=49999", token: pro}, 200, "50000")
		s.awaitUsed("tokens", 49999, "sub=bob")
		s.expect(request{line: "POST /v1/completions?tokens=500", token: pro}, 200, "1")
		s.eventually(request{line: "POST /v1/completions", token: pro}, 429)

		app := http.Header{"Host": {"App.Example.com:443"}}
		for from := byte(2); from < 8; from++ {
			testbed.Equal(t, "good logins", s.inTurn(10, request{line: "POST /login", headers: app, from: from}), "10×200")
			testbed.Equal(t, "failed logins", s.inTurn(7, request{line: "POST /login?status=401", headers: app, from: from}), "5×401 2×429")
		}
		s.expect(request{line: "POST /login?status=401", from: 2}, 401, "")

		s.expect(request{line: "GET /v1/items", headers: http.Header{"X-Api-Key": {"k"}}, from: 9}, 200, "59")
		s.expect(request{line: "GET /v1/items", from: 9}, 200, "298")
		testbed.Contains(t, s.expect(request{line: "GET /elsewhere", token: tokenOf("mallory")}, 429, "").body, "suspended")
		s.neverFailedOpen()
	})
}

func TestACostFromHitsAddend(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{
			envoy: envoy, policy: "domain: test\nclasses: { api: { routes: [/*], limits: [{ per: ip, limit: 100, window: 1m }] } }",
			configure: func(_ *stack, config string) string {
				return insertBefore(config, "envoy-rls.limit", `{ name: cost, typed_config: {
					"@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config,
					on_request_headers: [{ object_key: envoy.ratelimit.hits_addend, format_string: { text_format_source: { inline_string: "60" } } }] } }`)
			},
		})
		s.expect(request{}, 200, "40")
		s.expect(request{}, 429, "40")
	})
}
