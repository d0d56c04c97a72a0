package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
	"envoy-rls/envoy/generate"
)

func newGenerateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "generate",
		Short: "Print the Envoy or Istio configuration for a policy",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("say what to generate: envoy, filters or istio")
		},
	}
	command.AddCommand(newGenerateEnvoyCommand(), newGenerateFiltersCommand(), newGenerateIstioCommand())
	return command
}

// generateFlags are those that all generators take.
type generateFlags struct {
	policy    policyFlags
	options   generate.Options
	service   []string
	maxBody   string
	onFailure descriptors.FailureMode
}

// attach makes command print what generate returns.
func (f *generateFlags) attach(command *cobra.Command, service string, render func(generate.Options) ([]byte, error)) {
	f.policy.add(command)
	f.onFailure = descriptors.FailOpen
	flags := command.Flags()
	flags.StringSliceVar(&f.service, "rls", []string{service}, "`address` of the service; repeat it for replicas, or give a name that resolves to all")
	addChoice(command, &f.onFailure, "on-service-failure", "pass, or answer 503, while the service is down", descriptors.FailOpen, descriptors.FailClosed)
	flags.StringVar(&f.maxBody, "max-body", "4MiB", "largest body on routes whose limits read it, as a `size` from 1KiB to 16MiB")
	flags.StringSliceVar(&f.options.CORSOrigins, "cors-origin", nil, "`origin` whose pages may call the API and read refusals; may be repeated")
	flags.StringVar(&f.options.CAFile, "ca-file", generate.DefaultCAFile, "`file`, as Envoy sees it, of the authorities for https key sets")
	addTLSFlags(flags, &f.options.ServiceTLS, "rls", "the certificate that Envoy shows the service", "the authority of the service's certificate; turns on TLS")
	command.Args = cobra.NoArgs
	command.RunE = work(func(command *cobra.Command, _ []string) error {
		if err := f.resolve(); err != nil {
			return err
		}
		text, err := render(f.options)
		if err == nil {
			_, err = command.OutOrStdout().Write(text)
		}
		return err
	})
}

var (
	sizeForm   = regexp.MustCompile(`(?i)^(\d{1,9}) ?(?:([kmg])i?)?b?$`)
	originForm = regexp.MustCompile(`^(\*|[a-z][a-z0-9+.-]*://[\w.:\[\]-]+)$`)
)

func (f *generateFlags) resolve() error {
	_, policy, err := f.policy.loadOne()
	if err != nil {
		return err
	}
	if policy.Chain == nil {
		return usageErrorf("%s is in envoyproxy/ratelimit's format, whose descriptors come from your own rate_limits in Envoy: "+
			"keep those, and point their cluster at this service", policy.Domain)
	}
	f.options.Chain, f.options.FailClosed = *policy.Chain, f.onFailure == descriptors.FailClosed
	for _, text := range f.service {
		address, err := generate.ParseAddress(text)
		if err != nil {
			return usageErrorf("--rls: %w", err)
		}
		f.options.Service = append(f.options.Service, address)
	}
	size := parseSize(f.maxBody)
	switch tls := f.options.ServiceTLS; {
	case len(f.options.Service) == 0:
		return usageErrorf("--rls needs an address")
	case size < 1<<10 || size > chain.LargestBody:
		return usageErrorf("--max-body must be from 1KiB to 16MiB")
	case (tls.Cert == "") != (tls.Key == "") || tls.Cert != "" && tls.CA == "":
		return usageErrorf("--rls-tls-cert needs --rls-tls-key and --rls-tls-ca")
	}
	f.options.MaxBody = uint32(size)
	for i, origin := range f.options.CORSOrigins {
		if f.options.CORSOrigins[i] = strings.ToLower(strings.TrimSuffix(origin, "/")); !originForm.MatchString(f.options.CORSOrigins[i]) {
			return usageErrorf("--cors-origin %q is not an origin: write one such as https://app.example.com, or *", origin)
		}
	}
	return nil
}

// parseSize is 0 for what it cannot read. K, M and G are powers of two, however they are spelled.
func parseSize(text string) int64 {
	match := sizeForm.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	size, _ := strconv.ParseInt(match[1], 10, 64)
	return size << map[string]int{"k": 10, "m": 20, "g": 30}[strings.ToLower(match[2])]
}

// addressFlag holds host:port.
type addressFlag struct {
	*generate.Address
	// binds is for an address to listen on, which cannot be a name.
	binds bool
}

func (addressFlag) Type() string { return "address" }

func (f addressFlag) String() string {
	if f.Host == "" {
		return ""
	}
	return f.Address.String()
}

func (f addressFlag) Set(text string) (err error) {
	if *f.Address, err = generate.ParseAddress(text); err != nil || !f.binds || f.IsIP() {
		return err
	}
	if f.Host != "localhost" {
		return usageErrorf("Envoy listens only on an IP address, such as 127.0.0.1 or 0.0.0.0")
	}
	f.Host = "127.0.0.1"
	return nil
}

const localService = "127.0.0.1:8081"

const (
	mebibyte = 1 << 20
	// leastMaxMemory leaves room for an idle Envoy and one body of the largest size.
	leastMaxMemory = 128 * mebibyte
)

func newGenerateEnvoyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "envoy --policy PATH --upstream ADDRESS",
		Short:   "A whole bootstrap for an Envoy in front of one upstream",
		Example: "  envoy-rls generate envoy --policy policy.yaml --listen 0.0.0.0:10000 --upstream 127.0.0.1:3000 > envoy.yaml",
	}
	gateway := generate.Gateway{Listen: generate.Address{Host: "127.0.0.1", Port: 10000}}
	flags := command.Flags()
	flags.Var(addressFlag{&gateway.Listen, true}, "listen", "where Envoy takes requests")
	flags.Var(addressFlag{&gateway.Upstream, false}, "upstream", "your application")
	flags.Var(addressFlag{&gateway.Admin, true}, "admin", "where Envoy serves its admin pages; off unless set")
	flags.StringVar(&gateway.AccessLog, "access-log", "", "`file` for a log that replay can read, such as /dev/stdout")
	flags.DurationVar(&gateway.BodyTimeout, "body-timeout", generate.DefaultBodyTimeout,
		"longest that an upload may take on routes whose limits read the body")
	maxMemory := flags.String("max-memory", fmt.Sprintf("%dMiB", generate.DefaultMaxMemory/mebibyte),
		"`size` of Envoy's heap at which it drops large uploads on those routes")
	_ = command.MarkFlagRequired("upstream")
	new(generateFlags).attach(command, localService, func(options generate.Options) ([]byte, error) {
		gateway.MaxMemory = uint64(parseSize(*maxMemory))
		if gateway.MaxMemory < leastMaxMemory {
			return nil, usageErrorf("--max-memory must be a size of at least %dMiB", leastMaxMemory/mebibyte)
		}
		if gateway.BodyTimeout < time.Second {
			return nil, usageErrorf("--body-timeout must be at least 1s")
		}
		if len(options.Chain.Identity.Issuers) == 0 {
			command.PrintErrln("note: the policy has no identity.jwt, so this Envoy verifies nobody, and every request is anonymous")
		}
		return generate.Bootstrap(options, gateway)
	})
	return command
}

func newGenerateFiltersCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "filters --policy PATH",
		Short:   "The filters and clusters to paste into an Envoy that you run",
		Example: "  envoy-rls generate filters --policy policy.yaml --rls rls.internal:8081",
	}
	new(generateFlags).attach(command, localService, generate.Filters)
	return command
}

type proxyKind string

const gatewayProxy, sidecarProxy proxyKind = "gateway", "sidecar"

func newGenerateIstioCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "istio --policy PATH",
		Short: "An EnvoyFilter for the gateways or sidecars of Istio 1.28 and later",
		Long: `Print an EnvoyFilter for the gateways or sidecars of Istio 1.28 and later. Waypoints are not supported.

The defaults fit Istio's ingress gateway, and the Helm chart installed as envoy-rls in the namespace envoy-rls.`,
		Example: `  envoy-rls generate istio --policy policy.yaml | kubectl apply -f -
  envoy-rls generate istio --policy policy.yaml --mode sidecar --namespace shop --selector app=api`,
	}
	var workload generate.Workload
	kind, flags := gatewayProxy, command.Flags()
	addChoice(command, &kind, "mode", "the kind of proxy", gatewayProxy, sidecarProxy)
	flags.StringVar(&workload.Namespace, "namespace", "", "namespace of the proxies (default istio-system, or default for sidecars)")
	flags.StringToStringVar(&workload.Selector, "selector", nil, "`label=value` of their pods (default istio=ingressgateway for gateways)")
	flags.StringVar(&workload.Name, "name", "envoy-rls", "name of the resource")
	new(generateFlags).attach(command, "envoy-rls-headless.envoy-rls.svc.cluster.local:8081", func(options generate.Options) ([]byte, error) {
		if workload.Sidecar = kind == sidecarProxy; workload.Sidecar {
			if len(workload.Selector) == 0 {
				return nil, usageErrorf("--mode sidecar needs the labels of your pods: add --selector app=NAME")
			}
			workload.Namespace = cmp.Or(workload.Namespace, "default")
		} else if len(workload.Selector) == 0 {
			workload.Selector = map[string]string{"istio": "ingressgateway"}
		}
		workload.Namespace = cmp.Or(workload.Namespace, "istio-system")
		return generate.Istio(options, workload)
	})
	return command
}
