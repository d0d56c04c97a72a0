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
	errorsOnly := slog.NewTextHandler(output, &slog.HandlerOptions{Level: slog.LevelError})
	otel.SetLogger(logr.FromSlogHandler(errorsOnly))
	grpclog.SetLoggerV2(newGRPCLogger(output))
}

// newGRPCLogger follows gRPC's own variables for how much to log.
func newGRPCLogger(output io.Writer) grpclog.LoggerV2 {
	// gRPC writes a line to the writer of its level and to those of all lower levels, so one writer is enough.
	infos := io.Discard
	warnings := io.Discard
	failures := io.Discard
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
