package main

import (
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc/grpclog"
)

// logTo redirects every logger in the process. The log package follows slog, and the store silences go-redis.
// gRPC and OpenTelemetry each took standard error when the process started, and would write to it directly.
func logTo(output io.Writer) {
	slog.SetDefault(slog.New(slog.NewTextHandler(output, nil)))
	otel.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(output, &slog.HandlerOptions{Level: slog.LevelError})))
	grpclog.SetLoggerV2(newGRPCLogger(output))
}

// newGRPCLogger follows gRPC's own variables for how much to log.
func newGRPCLogger(output io.Writer) grpclog.LoggerV2 {
	// Each of the three also gets the levels above its own.
	infos, warnings, failures := io.Discard, io.Discard, io.Discard
	switch strings.ToLower(os.Getenv("GRPC_GO_LOG_SEVERITY_LEVEL")) {
	case "info":
		infos = output
	case "warning":
		warnings = output
	case "error", "":
		failures = output
	}
	verbosity, _ := strconv.Atoi(os.Getenv("GRPC_GO_LOG_VERBOSITY_LEVEL")) // Anything but a number means 0.
	return grpclog.NewLoggerV2WithVerbosity(infos, warnings, failures, verbosity)
}
