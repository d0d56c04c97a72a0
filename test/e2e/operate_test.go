package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/health/grpc_health_v1"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/internal/tuning/replay"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

func TestReplayPredictsTheLiveService(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		log := filepath.Join(t.TempDir(), "access.log")
		s := start(t, setup{envoy: envoy, generate: []string{"--access-log", log}, policy: identity + `
tiers: { pro: 3 }
classes:
  api:
    routes: [/*]
    anonymous: visitors
    tiered: true
    limits: [{ per: sub, limit: 15, window: 1m }, { per: org_id, limit: 50, window: 1h, algorithm: fixed }]
  mcp: { routes: [POST /mcp], anonymous: visitors, tools: { dear: 3 }, limits: [{ per: sub, counts: tools/call, limit: 25, window: 1m }] }
  visitors: { limits: [{ per: ip, limit: 12, window: 1m }] }
`})
		random, refused := rand.New(rand.NewPCG(1, 2)), 0
		const requests = 400
		for range requests {
			user := random.IntN(1 + random.IntN(8))
			r := request{from: byte(1 + user%3), token: issuer.Token(jwt.MapClaims{
				"sub": fmt.Sprint("user", user), "org_id": 100000 * (1 + user%2), "trust_tier": []string{"pro", "none", "none"}[user%3],
			})}
			switch random.IntN(6) {
			case 0:
				r.token = []string{"", forger.Token(nil)}[user%2]
			case 1, 2:
				r.line, r.body = "POST /mcp", sample.ToolCalls([]string{"cheap", "dear"}[random.IntN(2)], 1+random.IntN(3))
			}
			if s.send(r).status == http.StatusTooManyRequests {
				refused++
			}
		}
		testbed.Eventually(t, 10*time.Second, func() error {
			if lines := strings.Count(testbed.ReadFile(t, log), "\n"); lines != requests {
				return fmt.Errorf("the log has %d lines", lines)
			}
			return nil
		})
		var report replay.Report
		if err := json.Unmarshal([]byte(output(t, binary("envoy-rls"), "replay", "--policy", s.policyFile, "--json", log)), &report); err != nil {
			t.Fatal(err)
		}
		if refused < 50 || report.Refused != int64(refused) {
			t.Errorf("replay predicts %d refusals, and there were %d", report.Refused, refused)
		}
		for _, row := range report.Rows {
			if row.Figures == nil || row.Tier != "pro" && row.RefusedRequests == 0 && row.Name != "org_id_1h" {
				t.Errorf("%s %s is not measured: %+v", row.Class, row.Name, row.Figures)
			}
		}

		awaitEvents(t, s.output, int64(refused), func(e events.Line) bool { return e.Kind == events.RateLimited })
		written := testbed.WriteFile(t, filepath.Join(s.dir, "events.jsonl"), s.output())
		testbed.Contains(t, output(t, binary("envoy-rls"), "report", written), fmt.Sprint(refused, " refusals"))
		testbed.Eventually(t, 5*time.Second, func() error {
			counts := output(t, binary("envoy-rls"), append([]string{"counts", "--json"}, s.storeFlags()...)...)
			if counted := sum(strings.ReplaceAll(counts, ",", ""), `"requests"`); counted != requests {
				return fmt.Errorf("counts has %d requests", counted)
			}
			return nil
		})
	})
}

func TestReplayReadsEnvoysDefaultFormat(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		log := filepath.Join(t.TempDir(), "access.log")
		s := start(t, setup{envoy: envoy, policy: perUser, configure: func(_ *stack, config string) string {
			return strings.Replace(config, "stat_prefix: ingress\n", `stat_prefix: ingress
                access_log: [{ name: file, typed_config: { "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog, path: "`+log+`" } }]
`, 1)
		}})
		headers := http.Header{"User-Agent": {`an "odd" one`}, "X-Forwarded-For": {"203.0.113.1"}}
		testbed.Equal(t, "one address", s.inTurn(8, request{headers: headers}), "5×200 3×429")
		s.expect(request{from: 2}, 200, "4")
		testbed.Eventually(t, 10*time.Second, func() error {
			if strings.Count(testbed.ReadFile(t, log), "\n") != 9 {
				return errors.New("the log is not whole")
			}
			return nil
		})
		testbed.Contains(t, output(t, binary("envoy-rls"), "replay", "--policy", s.policyFile, log), "9 requests", "Would be refused: at least 3.", "The log has no claims")
	})
}

func TestRulesAndDashboardUseLiveMetrics(t *testing.T) {
	t.Parallel()
	monitoring := filepath.Join(testbed.Root(), "deploy/monitoring")
	testbed.Contains(t, output(t, testbed.Program(t, "promtool"), "test", "rules", filepath.Join(monitoring, "alerts_test.yaml")), "SUCCESS")

	dashboard := testbed.ReadFile(t, filepath.Join(monitoring, "dashboard.json"))
	queries := "groups: [{ name: dashboard, rules: ["
	for _, expression := range regexp.MustCompile(`"expr": (".*")`).FindAllStringSubmatch(dashboard, -1) {
		queries += "{ record: panel, expr: " + strings.ReplaceAll(expression[1], "$__rate_interval", "1m") + " },"
	}
	queries = testbed.WriteFile(t, filepath.Join(t.TempDir(), "queries.yaml"), queries+"] }]")
	testbed.Contains(t, output(t, testbed.Program(t, "promtool"), "check", "rules", "--lint=none", queries), "SUCCESS: 20 rules")

	s := start(t, setup{envoy: oldestEnvoy, policy: strings.Replace(hundredAnHour, "1h }", "1h }, { per: ip, limit: 1, window: 1m, shadow: true }", 1)})
	live := get(t, "http://"+s.replicas[0].http+"/metrics")
	lint := exec.Command(testbed.Program(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(live)
	if complaints, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, complaints)
	}
	s.replicas[0].Stop()
	s.replicas[1].Stop()
	s.expect(request{}, 200, "")
	live += get(t, "http://"+s.admin+"/stats/prometheus")
	used := dashboard + testbed.ReadFile(t, filepath.Join(monitoring, "alerts.yaml"))
	for _, name := range regexp.MustCompile(`\benvoy_\w+`).FindAllString(used, -1) {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(live) {
			t.Errorf("%s is not a live metric", name)
		}
	}
}

func TestTracesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	spans := make(chan string, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		spans <- string(body)
	}))
	defer collector.Close()
	policy := testbed.WriteFile(t, filepath.Join(t.TempDir(), "policy.yaml"), hundredAnHour)
	for _, exporter := range []string{"none", "otlp"} {
		command := exec.Command(binary("envoy-rls"), "serve", "--policy", policy, "--drain", "0s")
		command.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_TRACES_EXPORTER=" + exporter}
		r := serveWith(t, command)
		testbed.Dial(t, r.grpc).Ask(t, "test", "sub=secret-user remote_address=203.0.113.1 path=/?secret")
		signal(t, r.Process, syscall.SIGTERM)
		if _, err := r.Wait(20 * time.Second); err != nil || (len(spans) > 0) != (exporter == "otlp") {
			t.Fatalf("%s: %d exports: %v", exporter, len(spans), err)
		}
	}
	span := <-spans
	testbed.Contains(t, span, "ShouldRateLimit", "envoy_rls.class", "allowed")
	if regexp.MustCompile(`secret|203\.0|127\.0`).MatchString(span) {
		t.Errorf("a span holds an identity: %q", span)
	}
}

func TestAReplicaByItself(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	policy := testbed.WriteFile(t, filepath.Join(dir, "policy.yaml"), strings.Replace(hundredAnHour, "/*", `"/*", "/<script>"`, 1))
	r := serve(t, "--policy", policy, "--events", filepath.Join(dir, "events"))
	written := func() string { return testbed.ReadFile(t, filepath.Join(dir, "events")) }
	awaitEvents(t, written, 1, func(e events.Line) bool { return e.Reason == string(events.RedisNotConfigured) })
	client := testbed.Dial(t, r.grpc)
	for _, name := range []string{"", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"} {
		health, err := grpc_health_v1.NewHealthClient(client.Conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: name})
		testbed.Equal(t, "health of "+name, fmt.Sprint(health.GetStatus(), err), "SERVING <nil>")
	}
	testbed.Equal(t, "healthcheck", get(t, "http://"+r.http+"/healthcheck"), "OK")
	for i := range 50 {
		testbed.Equal(t, "an unknown domain passes", client.Ask(t, fmt.Sprint("\x1b[2Jother", i), "sub=a").OK(), true)
	}

	testbed.Equal(t, "before", client.Ask(t, "test", "sub=a").Header("RateLimit-Remaining"), "99")
	signal(t, r.Process, syscall.SIGHUP)
	awaitEvents(t, written, 1, func(e events.Line) bool { return e.Kind == events.PolicyReloaded })
	testbed.Contains(t, get(t, "http://"+r.http+"/"), "/&lt;script&gt;")
	testbed.WriteFile(t, policy, hundredAnHour+"\n<b>: 1")
	awaitEvents(t, written, 1, func(e events.Line) bool { return e.Reason == string(events.PolicyRejected) })
	testbed.Equal(t, "after a bad change", client.Ask(t, "test", "sub=a").Header("RateLimit-Remaining"), "98")
	testbed.Equal(t, "the gauge", r.metric(t, "last_reload_successful"), 0)
	testbed.Contains(t, get(t, "http://"+r.http+"/"), "policy.yaml:3:1", "&lt;b&gt;")
	if log := r.Output(); strings.Count(log, "unknown domain") != 1 || strings.Contains(log, "\x1b") {
		t.Errorf("the log: %q", log)
	}

	if text, err := exec.Command(binary("envoy-rls"), "serve", "--policy", filepath.Join(testbed.Root(), "examples/policies"), "--grpc", r.grpc).CombinedOutput(); err == nil ||
		strings.Count(string(text), "\n") != 1 || !strings.Contains(string(text), "address already in use") {
		t.Errorf("on a taken port: %v: %s", err, text)
	}
}

func TestTheJSONEndpointIsBehindAFlag(t *testing.T) {
	t.Parallel()
	policy := testbed.WriteFile(t, filepath.Join(t.TempDir(), "rules.yaml"),
		"domain: d\ndescriptors: [{ key: k, rate_limit: { unit: year, requests_per_unit: 1 } }]")
	post := func(r *replica, body string) string {
		response, err := http.Post("http://"+r.http+"/json", "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return fmt.Sprint(response.StatusCode, " ", strings.Join(strings.Fields(string(text)), ""))
	}
	const call = `{"domain":"d","descriptors":[{"entries":[{"key":"k","value":"v"}]}]}`
	testbed.Contains(t, post(serve(t, "--policy", policy), call), "404 ")
	r := serve(t, "--policy", policy, "--http-json")
	testbed.Contains(t, post(r, call), `200 {"overallCode":"OK"`, `"unit":"YEAR"`)
	testbed.Contains(t, post(r, call), `429 {"overallCode":"OVER_LIMIT"`)
	testbed.Contains(t, post(r, "{"), "400 ")
}

func TestTheOtherStoresFromTheCommandLine(t *testing.T) {
	t.Parallel()
	dir, redis := t.TempDir(), testbed.StartRedis(t, testbed.RedisOptions{})
	policy, token := testbed.WriteFile(t, filepath.Join(dir, "policy.yaml"), hundredAnHour), testbed.WriteFile(t, filepath.Join(dir, "token"), "wrong\r\n")
	r := serve(t, "--policy", policy, "--store", "upstash", "--redis-rest-url", testbed.StartRESTFront(t, redis, "right"), "--redis-rest-token-file", token,
		"--env", "production", "--key-secret", "s", "--key-prefix", "mine")
	awaitEvents(t, r.Output, 1, func(e events.Line) bool { return e.Reason == string(events.StoreUnavailable) })
	if err := os.WriteFile(token, []byte("right\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, 10*time.Second, func() error {
		if r.metric(t, "store_up") != 1 {
			return errors.New("the rotated token is not used")
		}
		return nil
	})
	testbed.Equal(t, "over REST", testbed.Dial(t, r.grpc).Ask(t, "test", "sub=a").Header("RateLimit-Remaining"), "99")
	direct := serve(t, "--policy", policy, "--redis-url", redis.URL(), "--key-secret", "s", "--key-prefix", "mine", "--store-timeout", "5s")
	testbed.Equal(t, "the same bucket without REST", testbed.Dial(t, direct.grpc).Ask(t, "test", "sub=a").Header("RateLimit-Remaining"), "98")

	disabled := testbed.Dial(t, serve(t, "--policy", policy, "--store", "disabled").grpc)
	for range 101 {
		testbed.Equal(t, "a call on the disabled store", disabled.Ask(t, "test", "sub=a").OK(), true)
	}
}
