package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/service"
	"envoy-rls/internal/service/reload"
	"envoy-rls/internal/telemetry/events"
	"envoy-rls/internal/tlsfiles"
	"envoy-rls/rls"
)

type serveFlags struct {
	policy                   policyFlags
	store                    storeFlags
	grpcAddress, httpAddress string
	eventsPath               string
	grpcTLS                  tlsfiles.Files
	connectionAge, drain     time.Duration
	serveJSON                bool
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use:   "serve --policy PATH",
		Short: "Run the rate-limit service",
		Long: `Run the rate-limit service.

A change to the policy applies within two seconds, and on SIGHUP. Events go to standard output, and logs to
standard error. SIGHUP also reopens the file of --events.`,
		Example: "  envoy-rls serve --policy policy.yaml --redis-url redis://127.0.0.1:6379 --key-secret-file secret.txt",
		Args:    cobra.NoArgs,
		RunE: work(func(command *cobra.Command, _ []string) error {
			// Nothing in a replica may wait for standard error, not even its last error. main closes the queue.
			logs := events.NewLogQueue(events.Stream(os.Stderr))
			command.SetErr(logs)
			logTo(logs)
			return f.serve(command.Context(), logs)
		}),
	}
	f.policy.addPath(command)
	flags := command.Flags()
	flags.StringVar(&f.grpcAddress, "grpc", "127.0.0.1:8081", "`address` that Envoy calls")
	flags.StringVar(&f.httpAddress, "http", "127.0.0.1:8080", "`address` for health, metrics and the status page")
	flags.StringVar(&f.eventsPath, "events", "", "`file` to append events to, in place of standard output")
	f.store.add(command)
	addTLSFlags(flags, &f.grpcTLS, "grpc", "the certificate that turns on TLS for gRPC", "the authority that clients' certificates must come from")
	flags.DurationVar(&f.connectionAge, "grpc-max-connection-age", rls.DefaultConnectionAge, "age at which a connection is renewed, so that new replicas get load")
	flags.DurationVar(&f.drain, "drain", 3*time.Second, "time between failing health checks and stopping, on SIGTERM")
	flags.BoolVar(&f.serveJSON, "http-json", false, "answer POST /json as envoyproxy/ratelimit does; it spends budgets")
	return command
}

func (f *serveFlags) serve(ctx context.Context, logs *events.LogQueue) (err error) {
	options := service.Options{
		Version: version(), StoreName: string(f.store.kind()), OpenStore: f.store.open, SharedStore: f.store.kind().shared(),
		Degraded: f.store.degradation(), ServeJSON: f.serveJSON, Drain: f.drain,
		Events: events.Stream(os.Stdout), Logs: logs,
		RLS: rls.Options{ConnectionAge: f.connectionAge},
	}
	if err := f.store.validate(); err != nil {
		return err
	}
	options.Reloads = notify(syscall.SIGHUP)
	options.Reopens = notify(syscall.SIGHUP)
	options.Stops = notify(syscall.SIGTERM, os.Interrupt)
	// A reader of events that goes away must not end the service.
	signal.Ignore(syscall.SIGPIPE)
	// The headroom counts towards GOMEMLIMIT, and so keeps even the first load clear of the container's limit.
	defer paceCollector()()
	watcher, policies, err := reload.Load(f.policy.path)
	if err != nil {
		return err
	}
	options.Watcher = watcher
	if f.grpcTLS != (tlsfiles.Files{}) {
		if options.RLS.TLS, err = f.grpcTLS.Server(); err != nil {
			return fmt.Errorf("TLS for gRPC: %w", err)
		}
	}
	if f.eventsPath != "" {
		options.Events, err = events.OpenFile(f.eventsPath)
		if err != nil {
			return fmt.Errorf("--events: %w", err)
		}
	}
	if options.GRPC, err = listen("grpc", f.grpcAddress); err != nil {
		return err
	}
	if options.HTTP, err = listen("http", f.httpAddress); err != nil {
		return err
	}
	tracer, stopTracing, err := startTracing(ctx)
	if err != nil {
		return err
	}
	defer stopTracing()
	options.Tracer = tracer
	return service.Run(ctx, policies, options)
}

func notify(signals ...os.Signal) <-chan os.Signal {
	received := make(chan os.Signal, 1)
	signal.Notify(received, signals...)
	return received
}

func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give --%s a free host:port", err, flag)
	}
	return listener, nil
}
