// Package rls is Envoy's two gRPC services: rate limiting, and external authorization for the body stage.
// It turns protobufs into requests, and decisions into protobufs, headers and bodies.
package rls

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"envoy-rls/internal/limiter"
)

const (
	limitService = "envoy.service.ratelimit.v3.RateLimitService"
	checkService = "envoy.service.auth.v3.Authorization"
	// peerHealthName is what envoyproxy/ratelimit's probes ask for.
	peerHealthName = "ratelimit"
)

const (
	// MaxBodyBytes is the largest body that Envoy may be told to send.
	MaxBodyBytes = 16 << 20
	// DefaultConnectionAge is how soon a new replica gets its share of long-lived connections.
	DefaultConnectionAge = 2 * time.Minute
)

// Options has a working zero value.
type Options struct {
	TLS           *tls.Config
	ConnectionAge time.Duration
	// Tracer, if set, gets a span for each decision.
	Tracer trace.Tracer
	// Answered, if set, hears how long each decision took.
	Answered func(time.Duration)
	// Panicked, if set, hears of each call that was refused for a fault in the service, with the stack.
	Panicked func(error)
}

// Server serves one limiter.
type Server struct {
	limiter *limiter.Limiter
	options Options
	grpc    *grpc.Server
	health  *health.Server

	smallBodies, largeBodies *bodyQueue
}

// NewServer returns a server that is ready to Serve.
func NewServer(l *limiter.Limiter, options Options) *Server {
	settings := []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(2 * MaxBodyBytes),
		// Workers keep their grown stacks, and fixed windows spare the pings that would measure the link.
		grpc.NumStreamWorkers(256),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(16 << 20),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			MaxConnectionAge: cmp.Or(options.ConnectionAge, DefaultConnectionAge), MaxConnectionAgeGrace: time.Minute,
		}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}
	if options.TLS != nil {
		settings = append(settings, grpc.Creds(credentials.NewTLS(options.TLS)))
	}
	s := &Server{
		limiter: l, options: options,
		grpc: grpc.NewServer(settings...), health: health.NewServer(),
		smallBodies: newBodyQueue(smallBodyLimits), largeBodies: newBodyQueue(largeBodyLimits),
	}
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: limitService, Methods: []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: s.shouldRateLimit}},
	}, nil)
	// As a stream, so that the handler chooses when the body is received.
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: checkService, Streams: []grpc.StreamDesc{{StreamName: "Check", Handler: s.check}},
	}, nil)
	healthpb.RegisterHealthServer(s.grpc, s.health)
	for _, name := range []string{limitService, checkService, peerHealthName} {
		s.health.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	}
	return s
}

// Serve returns once Stop is called, or the listener fails.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Drain fails the health checks, and goes on answering.
func (s *Server) Drain() { s.health.Shutdown() }

// Stop lets open calls finish, for at most grace.
func (s *Server) Stop(grace time.Duration) {
	defer time.AfterFunc(grace, s.grpc.Stop).Stop()
	s.grpc.GracefulStop()
}

func (s *Server) shouldRateLimit(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (answer any, err error) { //nolint:revive // gRPC fixes the order.
	defer func() {
		if s.survive(recover()) {
			answer, err = rawReply(failedLimitReply()), nil
		}
	}()
	call := limitCalls.Get().(*limitCall)
	defer limitCalls.Put(call)
	if err := decode(call); err != nil {
		return nil, err
	}
	return rawReply(s.decide(ctx, call)), nil
}

func (s *Server) decide(ctx context.Context, call *limitCall) []byte {
	started := time.Now()
	var d *limiter.Decision
	if call.err != nil {
		d = s.limiter.Refuse(call.request.Domain, limiter.BadCall)
	} else {
		d = s.limiter.Decide(ctx, &call.request)
	}
	defer d.Recycle()
	s.report(ctx, started, limitService+"/ShouldRateLimit", d)
	return encodeReply(d, len(call.request.Descriptors))
}
