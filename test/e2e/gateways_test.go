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

// plainBootstrap has Envoy's defaults, under which remote_address is whatever the caller says.
func plainBootstrap(s *stack, filters, clusters string) string {
	indent := func(text string, by int) string { return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", by)) }
	return fmt.Sprintf(`
admin: { address: { socket_address: { address: 127.0.0.1, port_value: %s } } }
static_resources:
  listeners:
    - address: { socket_address: { address: 127.0.0.1, port_value: %s } }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: mine
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: { prefix: /labelled }
                          route: { cluster: app }
                          metadata: { filter_metadata: { envoy-rls: { route_class: oauth_token } } }
                        - { match: { prefix: / }, route: { cluster: app } }
                http_filters:%s
                  - name: envoy.filters.http.router
                    typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router }
  clusters:%s
    - { name: app, load_assignment: { cluster_name: app, endpoints: [{ lb_endpoints: [{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: %s } } } }] }] } }
`, process.Port(s.admin), process.Port(s.gateway), indent(filters, 16), indent(clusters, 2), process.Port(s.upstream))
}

// snippet is the text under each of the two keys, as a person would copy it.
func (s *stack) snippet() (filters, clusters string) {
	_, rest, _ := strings.Cut(s.generate("filters"), "\nhttp_filters:")
	filters, clusters, _ = strings.Cut(rest, "\nclusters:")
	return filters, clusters
}

func forwardedFor(list string) request {
	return request{headers: http.Header{"X-Forwarded-For": {list}}}
}

func TestPastedFilters(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{policy: testbed.Policy(t, "public-api")})
		filters, clusters := s.snippet()
		s.startEnvoy(envoy, plainBootstrap(s, filters, clusters))
		s.expect(request{token: tokenOf("alice")}, 200, "599")
		s.expect(forwardedFor("203.0.113.1"), 200, "119")
		s.expect(forwardedFor("203.0.113.2"), 200, "118")
		s.expect(request{token: forger.Token(nil)}, 401, "117")
		s.expect(request{line: "GET /labelled"}, 200, "29")
		testbed.Contains(t, s.expect(request{line: "GET /api/v0/usage/rate-limit"}, 200, "116").body, "quotaTier")
	})
}

func TestAGatewayThatCannotVerifyOrSkipEntries(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{policy: perUser})
		_, clusters := s.snippet()
		s.startEnvoy(envoy, plainBootstrap(s, `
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
		testbed.Equal(t, "a user", s.inTurn(61, request{token: tokenOf("alice")}), "60×200 1×429")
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
	proxy.Listen, proxy.Admin, proxy.Upstream = s.gateway, s.admin, s.upstream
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
			s := startInMesh(t, testbed.Policy(t, "public-api"), proxy, "--cors-origin", "https://app.example.com")
			testbed.Equal(t, "a user's writes", s.inTurn(30, request{line: "POST /items", token: issuer.Token(jwt.MapClaims{"jti": "one"})}), "30×200")
			refusal := s.expect(request{
				line: "POST /items", token: issuer.Token(jwt.MapClaims{"jti": "one"}), headers: http.Header{"Origin": {"https://app.example.com"}},
			}, 429, "0")
			testbed.Contains(t, refusal.header("Access-Control-Expose-Headers"), "Retry-After")
			s.expect(forwardedFor("203.0.113.1"), 200, "119")
			s.expect(forwardedFor("203.0.113.2"), 200, "118")
			testbed.Equal(t, "forged tokens", s.inTurn(18, request{token: forger.Token(nil)}), "18×401")
			s.awaitUsed("ip_1m", 20, "ip=127.0.0.1", "path=/items", "method=GET")

			s = startInMesh(t, strings.Replace(testbed.Policy(t, "mcp-server"), "identity:\n", "identity:\n  ip: { trusted_hops: 1 }\n", 1), proxy)
			for i, http2 := range []bool{false, true, false, true} {
				s.expect(request{line: "POST /mcp", token: tokenOf("alice"), body: padded([]int{100 << 10, 4 << 20}[i/2]), http2: http2}, 200, fmt.Sprint(59-i))
				s.expect(request{line: "POST /mcp", token: tokenOf("alice"), body: padded(5 << 20), http2: http2}, 413, "")
			}
			anonymous := forwardedFor("198.51.100.1, 203.0.113.1")
			anonymous.line = "POST /mcp"
			s.expect(anonymous, 200, "599")
			s.awaitUsed("ip_1m", 1, "ip=203.0.113.1")
			s.neverFailedOpen()
		})
	}
}

func TestIstiosOwnClaimsServeAPolicyWithoutIssuers(t *testing.T) {
	t.Parallel()
	s := startInMesh(t, hundredAnHour, mesh.Proxy{Issuer: issuerName, Keys: issuer.Keys()})
	s.expect(request{token: tokenOf("alice")}, 200, "99")
	s.expect(request{token: tokenOf("alice"), from: 2}, 200, "98")
	s.expect(request{}, 200, "99")
}
