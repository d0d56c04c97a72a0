package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/envoy/chain"
	"envoy-rls/envoy/generate"
)

const (
	defaultListenPort = 10000
	// leastMaxMemory leaves room for an idle Envoy and one body of the largest size.
	leastMaxMemory = 128 * mebibyte
)

type envoyFlags struct {
	gateway     generate.Gateway
	maxMemory   string
	bodyTimeout time.Duration
}

func newGenerateEnvoyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "envoy --policy PATH --upstream ADDRESS",
		Short: "A whole bootstrap for an Envoy in front of one upstream",
		Example: "  envoy-rls generate envoy --policy policy.yaml --listen 0.0.0.0:10000 --upstream 127.0.0.1:3000" +
			" > envoy.yaml",
	}
	var f envoyFlags
	f.gateway.Listen = generate.Address{Host: "127.0.0.1", Port: defaultListenPort}
	flags := command.Flags()
	flags.Var(addressFlag{value: &f.gateway.Listen, isListener: true}, "listen", "where Envoy takes requests")
	flags.Var(addressFlag{value: &f.gateway.Upstream}, "upstream", "your application")
	flags.Var(addressFlag{value: &f.gateway.Admin, isListener: true}, "admin",
		"where Envoy serves its admin pages; off unless set")
	flags.StringVar(&f.gateway.AccessLog, "access-log", "",
		"`file` for a log that replay can read, such as /dev/stdout")
	flags.DurationVar(&f.bodyTimeout, "body-timeout", chain.DefaultBodyTimeout,
		"longest that an upload may take on routes whose limits read the body")
	flags.StringVar(&f.maxMemory, "max-memory", fmt.Sprintf("%dMiB", generate.DefaultMaxMemory/mebibyte),
		"`size` of Envoy's heap at which it drops large uploads on those routes")
	_ = command.MarkFlagRequired("upstream")
	makeGenerator(command, localService, f.render)
	return command
}

func (f *envoyFlags) render(options generate.Options) ([]byte, error) {
	gateway := f.gateway
	gateway.MaxMemory = uint64(parseSize(f.maxMemory))
	if gateway.MaxMemory < leastMaxMemory {
		return nil, usageErrorf("--max-memory must be a size of at least %dMiB", leastMaxMemory/mebibyte)
	}
	options.BodyTimeout = f.bodyTimeout
	if options.BodyTimeout < time.Second {
		return nil, usageErrorf("--body-timeout must be at least 1s")
	}
	if len(options.Chain.Identity.Issuers) == 0 && options.Hook == generate.HookRateLimit {
		fmt.Fprintln(os.Stderr,
			"note: the policy has no identity.jwt, so this Envoy verifies nobody, and every request is anonymous")
	}
	return generate.Bootstrap(options, gateway)
}
