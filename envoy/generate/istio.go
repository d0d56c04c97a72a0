package generate

import (
	"os"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Workload is the proxies that get the filters.
type Workload struct {
	Name, Namespace string
	Selector        map[string]string
	// Sidecar limits what comes in to the selected pods. Otherwise they are gateways.
	Sidecar bool
}

// These are the parts of Istio's EnvoyFilter that we use. A test decodes them into Istio's own types.
type (
	envoyFilter struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   struct{ Name, Namespace string }
		Spec       struct {
			WorkloadSelector struct{ Labels map[string]string } `yaml:"workloadSelector"`
			ConfigPatches    []configPatch                      `yaml:"configPatches"`
		}
	}
	configPatch struct {
		ApplyTo string `yaml:"applyTo"`
		Match   patchMatch
		Patch   patch
	}
	patch struct {
		Operation string
		Value     message
	}
	patchMatch struct {
		Context  string
		Listener listenerMatch `yaml:",omitempty"`
	}
	listenerMatch struct {
		FilterChain struct{ Filter filterMatch } `yaml:"filterChain"`
	}
	filterMatch struct {
		Name      string
		SubFilter struct{ Name string } `yaml:"subFilter,omitempty"`
	}
)

// Istio returns an EnvoyFilter.
//
// Istio builds its own filters first, and a patch that matches nothing is silent. So the patches lean on
// nothing but the start of the chain and the router: the front part goes before Istio's authentication,
// and the back part after its authorization and CORS.
func Istio(o Options, workload Workload) ([]byte, error) {
	resource := envoyFilter{APIVersion: "networking.istio.io/v1alpha3", Kind: "EnvoyFilter"}
	resource.Metadata.Name, resource.Metadata.Namespace = workload.Name, workload.Namespace
	resource.Spec.WorkloadSelector.Labels = workload.Selector
	add := func(applyTo string, match patchMatch, operation string, value proto.Message) {
		resource.Spec.ConfigPatches = append(resource.Spec.ConfigPatches, configPatch{applyTo, match, patch{operation, message{value}}})
	}
	inbound, outbound := patchMatch{Context: "GATEWAY"}, patchMatch{Context: "GATEWAY"}
	if workload.Sidecar {
		inbound.Context, outbound.Context = "SIDECAR_INBOUND", "SIDECAR_OUTBOUND"
	}
	manager := inbound
	manager.Listener.FilterChain.Filter.Name = connectionManager
	router := manager
	router.Listener.FilterChain.Filter.SubFilter.Name = filterRouter

	front, back := o.filters()
	if err := embedKeyFiles(slices.Concat(front, back)); err != nil {
		return nil, err
	}
	for _, filter := range slices.Backward(front) {
		add("HTTP_FILTER", manager, "INSERT_FIRST", filter)
	}
	for _, filter := range back {
		add("HTTP_FILTER", router, "INSERT_BEFORE", filter)
	}
	if source := o.Chain.Identity.IP; source.Resolved {
		add("NETWORK_FILTER", manager, "MERGE", networkFilter(&hcmv3.HttpConnectionManager{
			UseRemoteAddress: wrapperspb.Bool(true), XffNumTrustedHops: uint32(source.TrustedHops),
		}))
	}
	if policy := o.corsPolicy(); policy != nil {
		add("VIRTUAL_HOST", inbound, "MERGE", &routev3.VirtualHost{TypedPerFilterConfig: policy})
	}
	// Clusters of our own have health checks and open breakers, whatever the mesh's rules and scoping say.
	for _, cluster := range o.clusters() {
		add("CLUSTER", outbound, "ADD", cluster)
	}
	notes := []string{
		o.heading("istio"), "Each INSERT_FIRST goes before the last, so those filters are listed in reverse.",
		"", uploadNote,
	}
	return render(strings.Join(notes, "\n"), resource)
}

// embedKeyFiles puts key sets in the resource, since a mesh's proxies do not have the operator's files.
func embedKeyFiles(filters []*hcmv3.HttpFilter) error {
	for _, filter := range filters {
		var config jwtv3.JwtAuthentication
		if filter.GetTypedConfig().UnmarshalTo(&config) != nil {
			continue
		}
		for _, provider := range config.GetProviders() {
			if path := provider.GetLocalJwks().GetFilename(); path != "" {
				keys, err := os.ReadFile(path)
				if err != nil {
					return err
				}
				provider.GetLocalJwks().Specifier = inline(strings.ToValidUTF8(string(keys), "")).GetSpecifier()
			}
		}
		filter.ConfigType = httpFilter(filter.GetName(), &config).GetConfigType()
	}
	return nil
}
