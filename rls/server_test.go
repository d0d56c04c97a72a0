package rls_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/limiter"
	"envoy-rls/internal/telemetry/metrics"
	"envoy-rls/rls"
	"envoy-rls/rls/calls"
	"envoy-rls/store"
	"envoy-rls/store/memory"
	"envoy-rls/store/storetest"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// noon is Unix time 1803902400.
var noon = time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC)

// server is the gRPC server with a client, at a time that the test sets.
type server struct {
	testbed.Client
	t       *testing.T
	clock   *storetest.Clock
	limiter *limiter.Limiter
	metrics *metrics.Metrics
	panics  atomic.Int64
	// faults counts the decisions that have any limiter.Faults.
	faults atomic.Int64
}

// Answered implements calls.Observer.
func (s *server) Answered(_ context.Context, _ calls.Call, d *limiter.Decision) {
	if d.Faults != (limiter.Faults{}) {
		s.faults.Add(1)
	}
}

// Panicked implements calls.Observer.
func (s *server) Panicked(error) { s.panics.Add(1) }

// serve uses a memory store that follows the server's clock.
func serve(t *testing.T, policy string) *server {
	t.Helper()
	clock := &storetest.Clock{}
	return start(t, policy, memory.New(memory.Options{Clock: clock.Now, MaxBytes: 1 << 20}), clock)
}

// serveOn uses a store that keeps its own time.
func serveOn(t *testing.T, policy string, counts store.Store) *server {
	t.Helper()
	return start(t, policy, counts, &storetest.Clock{})
}

func start(t *testing.T, policy string, counts store.Store, clock *storetest.Clock) *server {
	t.Helper()
	clock.Set(noon)
	s := &server{t: t, clock: clock, metrics: metrics.New("test")}
	options := limiter.Options{Store: counts, Clock: clock.Now, Observer: s.metrics}
	s.limiter = limiter.New(policytest.Set(t, policy), options)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.NoError(t, err)
	running := rls.NewServer(s.limiter, rls.Options{Observer: s})
	go func() { _ = running.Serve(listener) }()
	t.Cleanup(func() { running.Stop(t.Context()) })
	s.Client = testbed.Dial(t, listener.Addr().String())
	return s
}

// classWith is a policy whose one class takes every route.
func classWith(limits string) string {
	return policytest.Preamble + "headers: seconds\n" +
		"classes: { c: { routes: /*, anonymous: unlimited, limits: [" + limits + "] } }"
}

func (s *server) reload(policy string) { s.limiter.SetPolicies(policytest.Set(s.t, policy)) }

// ask takes each descriptor as key=value, with spaces between.
func (s *server) ask(descriptors ...string) testbed.Reply {
	return s.Ask(s.t, policytest.Domain, descriptors...)
}

func (s *server) askCosting(cost uint64, descriptor string) testbed.Reply {
	return s.Send(s.t, costing(cost, descriptor))
}

func (s *server) refund(cost uint64, descriptor string) testbed.Reply {
	request := costing(cost, descriptor)
	request.Descriptors[0].IsNegativeHits = true
	return s.Send(s.t, request)
}

func costing(cost uint64, descriptor string) *ratelimitv3.RateLimitRequest {
	request := testbed.Request(policytest.Domain, descriptor)
	request.Descriptors[0].HitsAddend = wrapperspb.UInt64(cost)
	return request
}

func (s *server) metricsPage() string {
	page := httptest.NewRecorder()
	s.metrics.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}
