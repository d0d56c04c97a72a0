package main

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/test/process"
	"envoy-rls/test/sample"
)

const gatewayPolicy = `
domain: bench
identity: { jwt: [{ issuer: bench, audiences: [api], jwks: keys.json }] }
classes:
  api: { routes: [/*], anonymous: unlimited, limits: [{ per: sub, limit: 1000000, window: 1m }] }
  mcp: { routes: [POST /mcp], anonymous: unlimited, limits: [{ per: sub, counts: tools/call, limit: 1000000, window: 1m }] }
`

var credentials = sync.OnceValues(func() (keys string, tokens []string) {
	issuer := sample.NewIssuer("bench")
	for user := range 200 {
		tokens = append(tokens, "Bearer "+issuer.Token(jwt.MapClaims{"sub": strconv.Itoa(user)}))
	}
	return issuer.Keys(), tokens
})

// compareGateways sends whole requests with a JWT through Envoy, without and with the generated chain.
func compareGateways(title, method, path, body string) error {
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer upstream.Close()
	start := func(binary string, limited bool) func(*rig) load {
		return func(r *rig) load {
			url := "http://" + r.startGateway(binary, upstream.Listener.Addr().String(), limited) + path
			return func(until time.Time) (tally, error) { return request(method, url, body, until) }
		}
	}
	trials := []trial{
		{name: "Envoy with no filters", start: start(serviceBinary, false)},
		{name: "with JWT checks and limits", start: start(serviceBinary, true)},
	}
	if baselineBinary != "" {
		trials = append(trials,
			trial{name: "baseline, no filters", start: start(baselineBinary, false)},
			trial{name: "baseline, with limits", start: start(baselineBinary, true)})
	}
	_, err := compare(title, shortTurns(32), trials)
	return err
}

var ourFilters = regexp.MustCompile(`(?s)- name: envoy-rls\.settle.*(- name: envoy\.filters\.http\.router)`)

func (r *rig) startGateway(binary, upstream string, limited bool) (address string) {
	keys, _ := credentials()
	r.write("keys.json", keys)
	address, admin, service := r.address(), r.address(), r.startService(binary, gatewayPolicy, true)
	var config []byte
	if r.err == nil {
		config, r.err = exec.Command(binary, "generate", "envoy", "--policy", r.dir+"/policy.yaml",
			"--listen", address, "--admin", admin, "--upstream", upstream, "--rls", service).Output()
	}
	if !limited {
		config = ourFilters.ReplaceAll(config, []byte("$1"))
	}
	if r.envoy = r.start(process.EnvoyCommand(envoyBinary, r.write("envoy.yaml", string(config)), "--concurrency", "2"), address); r.err == nil {
		r.err = r.envoy.AwaitOK("http://" + admin + "/ready")
	}
	return address
}

func request(method, url, body string, until time.Time) (t tally, err error) {
	_, tokens := credentials()
	client := &http.Client{Transport: &http.Transport{}, Timeout: 10 * time.Second}
	defer client.CloseIdleConnections()
	for started := time.Now(); started.Before(until); started = time.Now() {
		outgoing, err := http.NewRequest(method, url, strings.NewReader(body))
		if err != nil {
			return t, err
		}
		outgoing.Header.Set("Authorization", tokens[rand.IntN(len(tokens))])
		response, err := client.Do(outgoing)
		if err != nil {
			return t, err
		}
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
			t.failed++
		}
		t.latencies = append(t.latencies, time.Since(started))
	}
	return t, nil
}
