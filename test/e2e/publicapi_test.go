package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/test/testbed"
)

func TestOAuthFanOutAndTheOperatorsWord(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		policy := testbed.Policy(t, "public-api")
		s := start(t, setup{envoy: envoy, policy: policy})
		write := func(client string) request {
			return request{line: "POST /items", token: issuer.Token(jwt.MapClaims{"client_id": client, "owner_id": "owner"})}
		}
		for range 10 {
			testbed.Equal(t, "a token of the client", s.inTurn(31, write("app")), "30×200 1×429")
		}
		testbed.Equal(t, "the client's limit", s.expect(write("app"), 429, "0").header("RateLimit-Limit"), "300")
		for i := range 15 {
			testbed.Equal(t, "another client", s.inTurn(30, write(fmt.Sprint("other", i))), "30×200")
		}
		testbed.Equal(t, "the owner's limit", s.expect(write("new"), 429, "0").header("RateLimit-Limit"), "750")

		s.reload(policy + "callers: [{ client_id: app, tier: trusted_partner }, { client_id: new, exempt: true }, { sub: eve, suspended: true }]")
		s.expect(write("app"), 200, "2999")
		s.expect(write("new"), 200, "")
		testbed.Equal(t, "a suspension's wait", s.expect(request{token: tokenOf("eve")}, 429, "").header("Retry-After"), "")
		testbed.Equal(t, "the named client's passes", s.metric(`client_decisions_total{client_id="app".*"allowed"`), 1)

		s.reload(policy + "callers: [{ sub: partner, tier: standard }]")
		s.expect(write("app"), 429, "0")
		s.expect(request{token: issuer.Token(jwt.MapClaims{"sub": "partner", "trust_tier": "trusted_partner"})}, 200, "599")
		testbed.Equal(t, "stale configurations", s.metric("envoy_config_stale_total"), 0)

		s.reload(strings.Replace(policy, "identity:\n", "identity:\n  claims: { trust_tier: plan }\n", 1))
		s.expect(request{token: tokenOf("bob")}, 200, "599")
		awaitEvents(t, s.output, 1, func(e events.Line) bool { return e.Reason == string(events.EnvoyConfigStale) })
	})
}

func TestRegistrationAndUsage(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: testbed.Policy(t, "public-api")})
		register := func(from int, body string) request {
			return request{line: "POST /oauth/register", from: byte(from), body: body}
		}
		for from := 1; from <= 25; from++ {
			software := fmt.Sprintf(`"client_name":%q`, []string{" Editor", "EDITOR "}[from%2])
			if from > 10 {
				software = fmt.Sprintf(`"client_name":"editor","software_id":"%d"`, from)
			}
			body := `{` + software + `,"redirect_uris":["https://a.example/1","https://A.example/2","http://127.0.0.1:1/"]}`
			testbed.Equal(t, "one address", s.inTurn(11, register(from, body)), "10×200 1×429")
		}
		refusal := s.expect(register(30, `{"client_name":"editor"}`), 429, "0")
		testbed.Equal(t, "the software's limit", refusal.header("RateLimit-Limit"), "100")
		testbed.Contains(t, refusal.body, `"error":"temporarily_unavailable"`)
		testbed.Equal(t, "the host's limit", s.expect(register(30, `{"redirect_uris":["https://a.example"]}`), 429, "0").header("RateLimit-Limit"), "250")
		s.expect(register(30, `{"redirect_uris":["http://localhost/cb"]}`), 200, "7")
		s.expect(register(30, "not JSON \xff"), 200, "6")
		var uris []string
		for i := range 17 {
			uris = append(uris, fmt.Sprintf(`"https://%d.example"`, i))
		}
		testbed.Contains(t, s.expect(register(30, `{"redirect_uris":[`+strings.Join(uris, ",")+`]}`), 400, "5").body, "invalid_client_metadata")

		const usage = "GET /api/v0/usage/rate-limit"
		token := issuer.Token(jwt.MapClaims{"sub": "alice", "client_id": "app", "trust_tier": "trusted_partner"})
		s.expect(request{token: token}, 200, "59999")
		answer := s.expect(request{line: usage, token: token}, 200, "59998")
		var report struct {
			RouteClass, QuotaTier string
			Limits                []struct {
				Name                    string
				Limit, Remaining, Reset int64
			}
			Policy []json.RawMessage
		}
		if err := json.Unmarshal([]byte(answer.body), &report); err != nil || len(report.Limits) != 3 || report.Limits[0].Reset < time.Now().Unix() {
			t.Fatalf("%v: %s", err, answer.body)
		}
		testbed.Equal(t, "the report", fmt.Sprint(report.RouteClass, " ", report.QuotaTier, " ", report.Limits[1].Limit, report.Limits[1].Remaining, len(report.Policy)),
			"authenticated_public_read trusted_partner 600000 599998 24")
		testbed.Equal(t, "its type", answer.header("Content-Type"), "application/json")
		testbed.Contains(t, s.expect(request{line: usage}, 200, "119").body, "anonymous_public_read")
		testbed.Equal(t, "with a forged token", s.send(request{line: usage, token: forger.Token(nil)}).status, 401)
		s.neverFailedOpen()
	})
}

func TestNoIdentityIsWrittenAnywhere(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "access.log")
	policy := strings.Replace(testbed.Policy(t, "saas"), "limit: 300,", "limit: 3,", 1) + `
  all: { routes: [/*], anonymous: visitors, limits: [{ per: token_id, limit: 1, window: 1m }, { per: sub and client_id, in_flight: 1 }] }`
	s := start(t, setup{envoy: newestEnvoy, policy: policy, generate: []string{"--access-log", log}})
	token := issuer.Token(jwt.MapClaims{"sub": "secret-user", "jti": "secret-jti", "org_id": "secret-org", "client_id": "secret-client"})
	forged := forger.Token(jwt.MapClaims{"sub": "secret-forger"})
	for _, r := range []request{
		{line: "GET /items?secret-query", token: token},
		{line: "GET /v1/secret-path", token: token},
		{line: "GET /v1/items?access_token=" + forged, headers: http.Header{"X-Api-Key": {"secret-key"}}},
	} {
		r.from = 77
		s.inTurn(5, r)
	}
	awaitEvents(t, s.output, 6, func(e events.Line) bool { return e.Kind == events.RateLimited && e.IdentityKind != "" })

	written := s.output()
	for _, r := range s.replicas {
		written += get(t, "http://"+r.http+"/metrics") + get(t, "http://"+r.http+"/")
	}
	keys := s.redis.Client.Keys(t.Context(), "*").Val()
	for _, key := range keys {
		written += key + s.redis.Client.Dump(t.Context(), key).Val()
		if s.redis.Client.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
	}
	testbed.Contains(t, written, ":saas:all:token_id_1m:", ":saas:visitors:api_key_1m:")
	for _, secret := range []string{"secret-", "127.0.0.77", "not-for-reading", token[len(token)-20:], forged[len(forged)-20:]} {
		if at := strings.Index(written, secret); at >= 0 {
			t.Errorf("%q is written: %.200s", secret, written[max(0, at-100):])
		}
	}
	logged := testbed.ReadFile(t, log)
	testbed.Contains(t, logged, `"/v1/items"`)
	for _, secret := range []string{"secret-query", "secret-key", "eyJ"} {
		if strings.Contains(logged, secret) {
			t.Errorf("%q is in Envoy's access log", secret)
		}
	}
}
