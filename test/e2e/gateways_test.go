package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/test/e2e/mesh"
	"envoy-rls/test/process"
	"envoy-rls/test/testbed"
)

// ownEnvoyConfig pastes filters and clusters into an operator's own configuration.
func (s *stack) ownEnvoyConfig(filters, clusters string) string {
	indent := func(text string, by int) string { return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", by)) }
	return strings.NewReplacer(
		"ADMIN_PORT", process.Port(s.admin),
		"GATEWAY_PORT", process.Port(s.gateway),
		"UPSTREAM_PORT", process.Port(s.upstream),
		" # PASTED_FILTERS", indent(filters, 16),
		" # PASTED_CLUSTERS", indent(clusters, 2),
	).Replace(testbed.ReadFile(s.t, "test/e2e/testdata/own-envoy.yaml"))
}

// snippet is the text under each of the two keys, as a person would copy it.
func (s *stack) snippet() (filters, clusters string) {
	_, rest, _ := strings.Cut(s.generate("filters"), "\nhttp_filters:")
	filters, clusters, _ = strings.Cut(rest, "\nclusters:")
	return filters, clusters
}

func TestPastedFilters(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		s := start(t, setup{policy: testbed.Policy(t, "public-api")})
		filters, clusters := s.snippet()
		s.startEnvoy(envoy, s.ownEnvoyConfig(filters, clusters))
		s.expect(request{token: tokenOf("alice")}, 200, "599")
		s.expect(forwardedFor("203.0.113.1"), 200, "119")
		s.expect(forwardedFor("203.0.113.2"), 200, "118")
		s.expect(request{token: forger.Token(nil)}, 401, "117")
		s.expect(request{line: "GET /labelled"}, 200, "29")
		testbed.Contains(t, s.expect(request{line: "GET /api/v0/usage/rate-limit"}, 200, "116").body, "quotaTier")
	})
}

func TestAGatewayThatCannotVerifyOrSkipEntries(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		s := start(t, setup{policy: perUser})
		_, clusters := s.snippet()
		s.startEnvoy(envoy, s.ownEnvoyConfig(`
  - name: ratelimit
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
      domain: test
      timeout: 5s
      rate_limit_service: { transport_api_version: V3, grpc_service: { envoy_grpc: { cluster_name: envoy-rls } } }
      rate_limits:
        - actions: [{ request_headers: { header_name: ":path", descriptor_key: path } }]
        - actions: [{ request_headers: { header_name: authorization, descriptor_key: authorization } }]
        - actions: [{ remote_address: {} }]`, clusters))
		s.expectInTurn("a user", request{token: tokenOf("alice")},
			streak{count: 60, status: 200}, streak{count: 1, status: 429})
		s.expect(request{token: tokenOf("bob")}, 200, "59")
		s.expect(request{}, 200, "4")
		s.expect(request{token: forger.Token(jwt.MapClaims{"sub": "bob"})}, 200, "3")
		s.expect(request{token: "ey\xff.b.c"}, 200, "2")
		s.neverFailedOpen()
	})
}

func startInMesh(t *testing.T, policy string, proxy mesh.Proxy, flags ...string) *stack {
	s := start(t, setup{policy: policy})
	if proxy.Sidecar {
		flags = append(flags, "--mode", "sidecar", "--selector", "app=api")
	}
	proxy.Listen = s.gateway
	proxy.Admin = s.admin
	proxy.Upstream = s.upstream
	s.startEnvoy(oldestEnvoy, mesh.Apply(t, s.generate("istio", flags...), proxy))
	return s
}

func TestIstio(t *testing.T) {
	t.Parallel()
	for name, proxy := range map[string]mesh.Proxy{
		"gateway":                            {},
		"sidecar":                            {Sidecar: true},
		"gateway with RequestAuthentication": {Issuer: issuerName, Keys: issuer.Keys()},
		"sidecar with RequestAuthentication": {Issuer: issuerName, Keys: issuer.Keys(), Sidecar: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkPublicAPIInMesh(t, proxy)
			checkMCPServerInMesh(t, proxy)
		})
	}
}

func checkPublicAPIInMesh(t *testing.T, proxy mesh.Proxy) {
	s := startInMesh(t, testbed.Policy(t, "public-api"), proxy, "--cors-origin", "https://app.example.com")
	write := request{line: "POST /items", token: issuer.Token(jwt.MapClaims{"jti": "one"})}
	s.expectInTurn("a user's writes", write, streak{count: 30, status: 200})
	write.token = issuer.Token(jwt.MapClaims{"jti": "one"})
	write.headers = http.Header{"Origin": {"https://app.example.com"}}
	refusal := s.expect(write, 429, "0")
	testbed.Contains(t, refusal.header("Access-Control-Expose-Headers"), "Retry-After")

	s.expect(forwardedFor("203.0.113.1"), 200, "119")
	s.expect(forwardedFor("203.0.113.2"), 200, "118")
	s.expectInTurn("forged tokens", request{token: forger.Token(nil)}, streak{count: 18, status: 401})
	s.awaitUsed("ip_1m", 20, "ip=127.0.0.1", "path=/items", "method=GET")
}

func checkMCPServerInMesh(t *testing.T, proxy mesh.Proxy) {
	s := startInMesh(t, withIdentitySetting(testbed.Policy(t, "mcp-server"), "ip: { trusted_hops: 1 }"), proxy)
	left := 59
	for _, size := range []int{100 << 10, 4 << 20} {
		for _, http2 := range []bool{false, true} {
			call := request{line: "POST /mcp", token: tokenOf("alice"), body: paddedToolCall(size), http2: http2}
			s.expect(call, 200, fmt.Sprint(left))
			left--
			tooLarge := request{line: "POST /mcp", token: tokenOf("alice"), body: paddedToolCall(5 << 20), http2: http2}
			s.expect(tooLarge, 413, "")
		}
	}

	anonymous := forwardedFor("198.51.100.1, 203.0.113.1")
	anonymous.line = "POST /mcp"
	s.expect(anonymous, 200, "599")
	s.awaitUsed("ip_1m", 1, "ip=203.0.113.1")
	s.neverFailedOpen()
}

func TestIstiosOwnClaimsServeAPolicyWithoutIssuers(t *testing.T) {
	t.Parallel()
	s := startInMesh(t, hundredAnHour, mesh.Proxy{Issuer: issuerName, Keys: issuer.Keys()})
	s.expect(request{token: tokenOf("alice")}, 200, "99")
	s.expect(request{token: tokenOf("alice"), from: 2}, 200, "98")
	s.expect(request{}, 200, "99")
}
