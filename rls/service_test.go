package rls_test

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/limiter"
	"envoy-rls/internal/telemetry/metrics"
	"envoy-rls/rls"
	"envoy-rls/rls/calls"
	"envoy-rls/store"
	"envoy-rls/store/memory"
	"envoy-rls/store/storetest"
	"envoy-rls/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// service is the gRPC server on the memory store, at a time that the test sets.
type service struct {
	testbed.Client
	calls.Unobserved
	t       *testing.T
	clock   storetest.Clock
	limiter *limiter.Limiter
	metrics *metrics.Metrics
	panics  atomic.Int64
}

func (s *service) Panicked(error) { s.panics.Add(1) }

// noon is Unix time 1803902400.
var noon = time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC)

func parse(t *testing.T, policy string) *descriptors.Set {
	t.Helper()
	set, err := load.Parse(load.File{Path: "policy.yaml", Content: []byte(policy)})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func serve(t *testing.T, policy string) *service { return serveOn(t, policy, nil) }

func serveOn(t *testing.T, policy string, counts store.Store) *service {
	t.Helper()
	s := &service{t: t, metrics: metrics.New("test")}
	if s.clock.Set(noon); counts == nil {
		counts = memory.New(memory.Options{Clock: s.clock.Now, MaxBytes: 1 << 20})
	}
	s.limiter = limiter.New(parse(t, policy), limiter.Options{Store: counts, Clock: s.clock.Now, Observer: s.metrics})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := rls.NewServer(s.limiter, rls.Options{Observer: s})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Stop(time.Second) })
	s.Client = testbed.Dial(t, listener.Addr().String())
	return s
}

func (s *service) ask(descriptors ...string) testbed.Reply { return s.Ask(s.t, "d", descriptors...) }

func costing(cost uint64, descriptors ...string) *ratelimitv3.RateLimitRequest {
	request := testbed.Request("d", descriptors...)
	request.Descriptors[0].HitsAddend = wrapperspb.UInt64(cost)
	return request
}

// told spells a reply's code and its Limit, Remaining, Reset and Retry-After headers.
func told(reply testbed.Reply) string {
	words := []string{reply.GetOverallCode().String()}
	for _, name := range []string{"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset", "Retry-After"} {
		words = append(words, reply.Header(name))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (s *service) expect(reply testbed.Reply, want string) testbed.Reply {
	s.t.Helper()
	testbed.Equal(s.t, "reply", told(reply), want)
	return reply
}

func classWith(limits string) string {
	return "domain: d\nheaders: seconds\ndefaults: { window: 1m }\nclasses: { c: { routes: /*, anonymous: unlimited, limits: [" + limits + "] } }"
}
