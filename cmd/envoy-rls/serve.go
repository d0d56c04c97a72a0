package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/reload"
	"envoy-rls/internal/service"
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
standard error.`,
		Example: "  envoy-rls serve --policy policy.yaml --redis-url redis://127.0.0.1:6379 --key-secret-file secret.txt",
		Args:    cobra.NoArgs,
		RunE:    work(func(command *cobra.Command, _ []string) error { return f.serve(command.Context()) }),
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

func (f *serveFlags) serve(ctx context.Context) (err error) {
	options := service.Options{
		Version: version(), StoreName: string(f.store.kind()), OpenStore: f.store.open, SharedStore: f.store.kind().shared(),
		Degraded: f.store.degradation(), ServeJSON: f.serveJSON, Drain: f.drain, Events: os.Stdout,
		RLS: rls.Options{ConnectionAge: f.connectionAge},
	}
	if err := f.store.validate(); err != nil {
		return err
	}
	options.Reloads, options.Stops = notify(syscall.SIGHUP), notify(syscall.SIGTERM, os.Interrupt)
	// A reader of events that goes away must not end the service.
	signal.Ignore(syscall.SIGPIPE)
	if options.Watcher, options.Policies, err = reload.Load(f.policy.path); err != nil {
		return err
	}
	if f.grpcTLS != (tlsfiles.Files{}) {
		if options.RLS.TLS, err = f.grpcTLS.Server(); err != nil {
			return fmt.Errorf("TLS for gRPC: %w", err)
		}
	}
	if f.eventsPath != "" {
		var file io.WriteCloser
		if file, err = os.OpenFile(f.eventsPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640); err != nil {
			return fmt.Errorf("--events: %w", err)
		}
		defer file.Close()
		options.Events = file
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
	options.RLS.Tracer = tracer
	defer paceCollector()()
	return service.Run(ctx, options)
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
