package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"envoy-rls/envoy/generate"
)

// chartService is where the Helm chart puts the service, when it is installed as envoy-rls in that namespace.
const chartService = "envoy-rls-headless.envoy-rls.svc.cluster.local:8081"

type proxyKind string

const (
	gatewayProxy proxyKind = "gateway"
	sidecarProxy proxyKind = "sidecar"
)

type istioFlags struct {
	proxy    proxyKind
	workload generate.Workload
}

func newGenerateIstioCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "istio --policy PATH",
		Short: "An EnvoyFilter for the gateways or sidecars of Istio 1.28 and later",
		Long: `Print an EnvoyFilter for the gateways or sidecars of Istio 1.28 and later. Waypoints are not supported.

The defaults fit Istio's ingress gateway, and the Helm chart installed as envoy-rls in the namespace envoy-rls.`,
		Example: `  envoy-rls generate istio --policy policy.yaml | kubectl apply -f -
  envoy-rls generate istio --policy policy.yaml --mode sidecar --namespace shop --selector app=api`,
	}
	f := istioFlags{proxy: gatewayProxy}
	addChoice(command, &f.proxy, "mode", "the kind of proxy", gatewayProxy, sidecarProxy)
	flags := command.Flags()
	flags.StringVar(&f.workload.Namespace, "namespace", "",
		"namespace of the proxies (default istio-system, or default for sidecars)")
	flags.StringToStringVar(&f.workload.Selector, "selector", nil,
		"`label=value` of their pods (default istio=ingressgateway for gateways)")
	flags.StringVar(&f.workload.Name, "name", "envoy-rls", "name of the resource")
	makeGenerator(command, chartService, f.render)
	return command
}

func (f *istioFlags) render(options generate.Options) ([]byte, error) {
	workload := f.workload
	switch f.proxy {
	case sidecarProxy:
		if len(workload.Selector) == 0 {
			return nil, usageErrorf("--mode sidecar needs the labels of your pods: add --selector app=NAME")
		}
		workload.Sidecar = true
		workload.Namespace = cmp.Or(workload.Namespace, "default")
	case gatewayProxy:
		if len(workload.Selector) == 0 {
			workload.Selector = map[string]string{"istio": "ingressgateway"}
		}
		workload.Namespace = cmp.Or(workload.Namespace, "istio-system")
	}
	return generate.Istio(options, workload)
}
