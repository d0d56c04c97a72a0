package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/internal/display"
	"envoy-rls/internal/telemetry/events"
	"envoy-rls/test/process"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const (
	issuerName = "https://auth.example.com"
	keysURL    = issuerName + "/.well-known/jwks.json"
	keySecret  = "not-for-reading"
	// identity starts the policies that the tests write.
	identity = "domain: test\nidentity:\n  jwt: [{ issuer: '" + issuerName + "', audiences: [api], jwks: '" + keysURL + "' }]\n"
)

var issuer, forger = sample.NewIssuer(issuerName), sample.NewIssuer(issuerName)

func tokenOf(user string) string { return issuer.Token(jwt.MapClaims{"sub": user}) }

// setup needs only a policy.
type setup struct {
	// policy has keysURL replaced by a local server's.
	policy string
	// envoy is empty for no Envoy.
	envoy    string
	upstream http.Handler
	// serve and generate are more arguments.
	serve, generate []string
	// store, if set, gives the flags by which the replicas reach the stack's Redis.
	store func(s *stack) []string
	// configure, if set, makes Envoy's configuration out of the generated one.
	configure func(s *stack, generated string) string
}

// stack is Envoy in front of an upstream, and two replicas that share a Redis.
type stack struct {
	t                        *testing.T
	dir, policyFile, keys    string
	gateway, admin, upstream string
	redis                    *testbed.Redis
	replicas                 []*replica
}

type replica struct {
	*process.Process
	grpc, http string
}

func start(t *testing.T, options setup) *stack {
	t.Helper()
	keys, upstream := httptest.NewServer(issuer), httptest.NewServer(cmp.Or[http.Handler](options.upstream, http.HandlerFunc(sample.Echo)))
	t.Cleanup(keys.Close)
	t.Cleanup(upstream.Close)
	s := &stack{
		t: t, dir: t.TempDir(), keys: keys.URL + "/jwks", upstream: upstream.Listener.Addr().String(),
		gateway: testbed.FreeAddress(t), admin: testbed.FreeAddress(t), redis: testbed.StartRedis(t, testbed.RedisOptions{}),
	}
	s.policyFile = filepath.Join(s.dir, "policy.yaml")
	s.writePolicy(options.policy)
	// Other tests keep the machine busy, so Redis gets more time unless the test says otherwise.
	flags := s.storeFlags("--store-timeout", "5s")
	if options.store != nil {
		flags = append([]string{"--policy", s.policyFile, "--key-secret", keySecret}, options.store(s)...)
	}
	for range 2 {
		s.replicas = append(s.replicas, serve(t, slices.Concat(flags, options.serve)...))
	}
	if options.envoy != "" {
		config := s.generate("envoy", append([]string{"--listen", s.gateway, "--admin", s.admin, "--upstream", s.upstream}, options.generate...)...)
		if options.configure != nil {
			config = options.configure(s, config)
		}
		s.startEnvoy(options.envoy, config)
	}
	return s
}

func (s *stack) storeFlags(more ...string) []string {
	return append([]string{"--policy", s.policyFile, "--redis-url", s.redis.URL(), "--key-secret", keySecret}, more...)
}

func (s *stack) writePolicy(text string) {
	testbed.WriteFile(s.t, s.policyFile, strings.ReplaceAll(text, keysURL, s.keys))
}

func (s *stack) generate(kind string, more ...string) string {
	arguments := []string{"generate", kind, "--policy", s.policyFile, "--rls", s.replicas[0].grpc, "--rls", s.replicas[1].grpc}
	return output(s.t, binary("envoy-rls"), append(arguments, more...)...)
}

func (s *stack) startEnvoy(version, config string) {
	s.t.Helper()
	file := testbed.WriteFile(s.t, filepath.Join(s.dir, "envoy.yaml"), config)
	command := process.EnvoyCommand(testbed.Program(s.t, version), file, "--concurrency", "2", "--file-flush-interval-msec", "50")
	if err := testbed.Start(s.t, command).AwaitOK("http://" + s.admin + "/ready"); err != nil {
		s.t.Fatal(err)
	}
	// Ready comes a moment before the workers listen.
	testbed.Eventually(s.t, 10*time.Second, func() error { return s.statIs(`listener_manager.workers_started`, 1) })
}

func serve(t *testing.T, arguments ...string) *replica {
	t.Helper()
	return serveWith(t, exec.Command(binary("envoy-rls"), append([]string{"serve"}, arguments...)...))
}

func serveWith(t *testing.T, command *exec.Cmd) *replica {
	t.Helper()
	r := &replica{grpc: testbed.FreeAddress(t), http: testbed.FreeAddress(t)}
	command.Args = append(command.Args, "--grpc", r.grpc, "--http", r.http)
	r.Process = testbed.Start(t, command)
	if err := r.AwaitOK("http://" + r.http + "/readyz"); err != nil {
		t.Fatal(err)
	}
	return r
}

func get(t *testing.T, url string) string {
	t.Helper()
	body, err := process.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// sum adds up the numbers that end the lines on which pattern is found.
func sum(text, pattern string) (total int) {
	for _, match := range regexp.MustCompile(`(?m)^[^#\n]*`+pattern+`.* (\S+)$`).FindAllStringSubmatch(text, -1) {
		n, _ := strconv.ParseFloat(match[1], 64)
		total += int(n)
	}
	return total
}

func (s *stack) stat(pattern string) int { return sum(get(s.t, "http://"+s.admin+"/stats"), pattern) }

func (s *stack) statIs(pattern string, want int) error {
	if got := s.stat(pattern); got != want {
		return fmt.Errorf("Envoy's %s is %d, not %d", pattern, got, want)
	}
	return nil
}

func (r *replica) metric(t *testing.T, pattern string) int {
	return sum(get(t, "http://"+r.http+"/metrics"), pattern)
}

func (s *stack) metric(pattern string) int {
	return s.replicas[0].metric(s.t, pattern) + s.replicas[1].metric(s.t, pattern)
}

// reload returns once both replicas have applied the policy.
func (s *stack) reload(policy string) {
	s.t.Helper()
	const applied = `policy_reloads_total{result="applied"}`
	before := s.metric(applied)
	s.writePolicy(policy)
	testbed.Eventually(s.t, 10*time.Second, func() error {
		if s.metric(applied) < before+2 {
			return fmt.Errorf("the policy is not applied")
		}
		return nil
	})
}

// awaitUsed waits until inspect shows so much used of a limit, for what Envoy settles after a response.
func (s *stack) awaitUsed(limit string, used int, entries ...string) {
	s.t.Helper()
	row := regexp.MustCompile(`(?m)^\S+ +` + limit + ` +\S+ +` + display.Number(int64(used)) + ` `)
	testbed.Eventually(s.t, 5*time.Second, func() error {
		if table := output(s.t, binary("envoy-rls"), append([]string{"inspect"}, s.storeFlags(entries...)...)...); !row.MatchString(table) {
			return fmt.Errorf("%s is not at %d:\n%s", limit, used, table)
		}
		return nil
	})
}

func (s *stack) output() string { return s.replicas[0].Output() + s.replicas[1].Output() }

// countEvents counts damped lines in full.
func countEvents(output string, matches func(events.Line) bool) (count int64) {
	for text := range strings.Lines(output) {
		var line events.Line
		if json.Unmarshal([]byte(text), &line) == nil && matches(line) {
			count += 1 + line.Suppressed
		}
	}
	return count
}

func awaitEvents(t *testing.T, output func() string, want int64, matches func(events.Line) bool) {
	t.Helper()
	testbed.Eventually(t, 10*time.Second, func() error {
		if got := countEvents(output(), matches); got != want {
			return fmt.Errorf("%d such events, want %d", got, want)
		}
		return nil
	})
}
