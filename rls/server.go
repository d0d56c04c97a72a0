// Package rls is the gRPC server, and Envoy's rate-limit protocol, ratelimit.v3.
//
// A protocol is a thin translation. It decodes a call (request.go), takes the limiter's step that the call is for
// (stages.go), and encodes the decision (response.go). What the client is told comes from the package reply.
// The package extauthz is a second protocol on the same server.
package rls

import (
	"cmp"
	"crypto/tls"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"envoy-rls/envoy/chain"
	"envoy-rls/internal/limiter"
	"envoy-rls/rls/bodies"
	"envoy-rls/rls/calls"
	"envoy-rls/rls/extauthz"
)

// DefaultConnectionAge is how soon a new replica gets its share of long-lived connections.
const DefaultConnectionAge = 2 * time.Minute

const (
	// maxMessageBytes has room for the largest body with all that Envoy sends beside it.
	maxMessageBytes = 2 * chain.LargestBody
	// streamWorkers serve call after call, so a goroutine's stack does not grow anew for each.
	streamWorkers = 256
	// connectionWindow is fixed, as the stream window is. That spares the pings by which gRPC would size them.
	connectionWindow = 16 << 20
	// connectionGrace is how long the open calls of an aged connection may go on.
	connectionGrace = time.Minute
	// compatHealthName is what envoyproxy/ratelimit's probes ask for.
	compatHealthName = "ratelimit"
)

// Options has a working zero value.
type Options struct {
	TLS           *tls.Config
	ConnectionAge time.Duration
	Observer      calls.Observer
}

// Server serves one limiter.
type Server struct {
	rateLimit *service
	grpc      *grpc.Server
	health    *health.Server
}

// NewServer returns a server that is ready to Serve.
func NewServer(l *limiter.Limiter, options Options) *Server {
	observer := cmp.Or[calls.Observer](options.Observer, calls.Unobserved{})
	s := &Server{
		rateLimit: &service{limiter: l, observer: observer},
		grpc:      grpc.NewServer(grpcOptions(options)...),
		health:    health.NewServer(),
	}
	s.rateLimit.register(s.grpc)
	extauthz.Register(s.grpc, l, bodies.NewQueues(), observer)

	healthpb.RegisterHealthServer(s.grpc, s.health)
	for _, name := range []string{serviceName, extauthz.ServiceName, compatHealthName} {
		s.health.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	}
	return s
}

func grpcOptions(options Options) []grpc.ServerOption {
	settings := []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(bodies.StreamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			MaxConnectionAge:      cmp.Or(options.ConnectionAge, DefaultConnectionAge),
			MaxConnectionAgeGrace: connectionGrace,
		}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}
	if options.TLS != nil {
		settings = append(settings, grpc.Creds(credentials.NewTLS(options.TLS)))
	}
	return settings
}

// Serve returns once Stop is called, or the listener fails.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Drain fails the health checks, and goes on answering.
func (s *Server) Drain() { s.health.Shutdown() }

// Stop lets open calls finish, for at most grace.
func (s *Server) Stop(grace time.Duration) {
	cutOff := time.AfterFunc(grace, s.grpc.Stop)
	defer cutOff.Stop()
	s.grpc.GracefulStop()
}
