// Package spans traces the calls that a replica answers. A span holds only names from the policy.
package spans

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"

	"envoy-rls/internal/limiter"
	"envoy-rls/rls/calls"
)

// Record makes the span of a call that has its decision, as a child of the gateway's span.
func Record(ctx context.Context, tracer trace.Tracer, call calls.Call, d *limiter.Decision) {
	_, span := tracer.Start(withParent(ctx), call.Method,
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(call.Started))
	defer span.End()
	span.SetAttributes(
		attribute.String("envoy_rls.reason", string(d.Reason)),
		attribute.String("envoy_rls.class", d.ClassName()))
	if d.Policy != nil {
		span.SetAttributes(attribute.String("envoy_rls.domain", d.Policy.Domain))
	}
	if d.StoreError != nil {
		span.SetStatus(codes.Error, "the store did not decide")
	}
}

// withParent reads the W3C trace context from the call's gRPC headers.
func withParent(ctx context.Context) context.Context {
	var format propagation.TraceContext
	headers := propagation.MapCarrier{}
	for _, name := range format.Fields() {
		for _, value := range metadata.ValueFromIncomingContext(ctx, name) {
			headers[name] = value
		}
	}
	return format.Extract(ctx, headers)
}
