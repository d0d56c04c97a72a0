package rls

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"

	"envoy-rls/internal/limiter"
)

// report times and traces a call that is answered. A span holds only names from the policy.
func (s *Server) report(ctx context.Context, started time.Time, method string, d *limiter.Decision) {
	if s.options.Answered != nil {
		s.options.Answered(time.Since(started))
	}
	if s.options.Tracer == nil {
		return
	}
	parent := propagation.MapCarrier{}
	for _, name := range (propagation.TraceContext{}).Fields() {
		for _, value := range metadata.ValueFromIncomingContext(ctx, name) {
			parent[name] = value
		}
	}
	_, span := s.options.Tracer.Start(propagation.TraceContext{}.Extract(ctx, parent), method,
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(started))
	defer span.End()
	span.SetAttributes(attribute.String("envoy_rls.reason", string(d.Reason)), attribute.String("envoy_rls.class", d.ClassName()))
	if d.Policy != nil {
		span.SetAttributes(attribute.String("envoy_rls.domain", d.Policy.Domain))
	}
	if d.StoreError != nil {
		span.SetStatus(codes.Error, "the store did not decide")
	}
}
