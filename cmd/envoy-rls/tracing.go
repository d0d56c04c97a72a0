package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// flushTimeout is how long a replica that stops may take to send its last spans.
const flushTimeout = 2 * time.Second

// startTracing returns no tracer unless the standard OTEL_ variables ask for one.
func startTracing(ctx context.Context) (tracer trace.Tracer, stop func(), err error) {
	exporter, err := newSpanExporter(ctx)
	if exporter == nil || err != nil {
		return nil, func() {}, err
	}
	serviceAttributes := resource.WithAttributes(
		attribute.String("service.name", "envoy-rls"),
		attribute.String("service.version", version()))
	// The environment comes last, so that it may give the service another name.
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), serviceAttributes, resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	damped := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		damped.Do(func() { slog.Warn("traces are being lost", "error", err) })
	}))
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	stop = func() {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
	return provider.Tracer("envoy-rls"), stop, nil
}

// newSpanExporter returns nil when tracing is off.
func newSpanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	kind := os.Getenv("OTEL_TRACES_EXPORTER")
	endpoint := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"))
	isDisabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || kind == "none"
	isAskedFor := kind != "" || endpoint != ""
	switch {
	case isDisabled || !isAskedFor:
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, usageErrorf("OTEL_TRACES_EXPORTER must be otlp or none")
	case protocol == "grpc":
		return otlptracegrpc.New(ctx)
	case protocol == "http/protobuf" || protocol == "":
		return otlptracehttp.New(ctx)
	default:
		return nil, usageErrorf("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf")
	}
}
