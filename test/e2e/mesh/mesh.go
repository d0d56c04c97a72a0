// Package mesh stands in for Istio's control plane in tests. It builds a proxy's configuration in Istio's shape,
// and applies an EnvoyFilter in the order that Istio does. Unlike Istio, it fails on a patch that matches nothing.
package mesh

import (
	"fmt"
	"net"
	"slices"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
)

// Proxy is a gateway with the edge profile's small buffers, or an inbound sidecar.
type Proxy struct {
	Sidecar                 bool
	Listen, Admin, Upstream string
	// Issuer and Keys, if set, make a RequestAuthentication.
	Issuer, Keys string
}

const shape = `
admin: { address: %[1]s }
static_resources:
  clusters:
    - { name: app, circuit_breakers: { thresholds: [{ max_connections: 4294967295, max_pending_requests: 4294967295 }] },
        load_assignment: { cluster_name: app, endpoints: [{ lb_endpoints: [{ endpoint: { address: %[2]s } }] }] } }
  listeners:
    - address: %[3]s
      per_connection_buffer_limit_bytes: %[4]d
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: istio
                use_remote_address: %[5]t
                normalize_path: true
                stream_idle_timeout: 0s
                upgrade_configs: [{ upgrade_type: websocket }]
                http2_protocol_options: %[6]s
                route_config:
                  virtual_hosts: [{ name: app, domains: ["*"], routes: [{ match: { prefix: / }, route: { cluster: app, timeout: 0s } }] }]
                http_filters:%[7]s
                  - { name: envoy.filters.http.cors, typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors } }
                  - { name: envoy.filters.http.router, typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router } }
`

// It rejects a bad token, lets a missing one pass, and removes a good one.
const requestAuthentication = `
                  - name: envoy.filters.http.jwt_authn
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                      bypass_cors_preflight: true
                      providers: { origins-0: { issuer: %q, payload_in_metadata: payload, local_jwks: { inline_string: %q } } }
                      rules: [{ match: { prefix: / }, requires: { requires_any: { requirements: [{ provider_name: origins-0 }, { allow_missing: {} }] } } }]`

func (p Proxy) unpatched() string {
	socket := func(address string) string {
		host, port, _ := net.SplitHostPort(address)
		return fmt.Sprintf("{ socket_address: { address: %q, port_value: %s } }", host, port)
	}
	buffer, http2, authentication := 1<<20, "{}", ""
	if !p.Sidecar {
		buffer, http2 = 32<<10, "{ max_concurrent_streams: 100, initial_stream_window_size: 65536, initial_connection_window_size: 1048576 }"
	}
	if p.Issuer != "" {
		authentication = fmt.Sprintf(requestAuthentication, p.Issuer, p.Keys)
	}
	return fmt.Sprintf(shape, socket(p.Admin), socket(p.Upstream), socket(p.Listen), buffer, !p.Sidecar, http2, authentication)
}

// Apply returns the proxy's bootstrap in JSON, with the resource's patches.
func Apply(t testing.TB, resource string, proxy Proxy) string {
	t.Helper()
	var bootstrap bootstrapv3.Bootstrap
	DecodeYAML(t, proxy.unpatched(), &bootstrap)
	network := bootstrap.GetStaticResources().GetListeners()[0].GetFilterChains()[0].GetFilters()[0]
	var manager hcmv3.HttpConnectionManager
	check(t, network.GetTypedConfig().UnmarshalTo(&manager))

	for _, patch := range decodeEnvoyFilter(t, resource).GetConfigPatches() {
		if patch.GetMatch().GetContext() != proxy.contextOf(patch.GetApplyTo()) {
			t.Fatalf("a patch is for %s", patch.GetMatch().GetContext())
		}
		filter := patch.GetMatch().GetListener().GetFilterChain().GetFilter()
		switch kind := patch.GetApplyTo().String() + " " + patch.GetPatch().GetOperation().String(); {
		case kind == "CLUSTER ADD":
			bootstrap.StaticResources.Clusters = append(bootstrap.StaticResources.Clusters, valueOf(t, patch, &clusterv3.Cluster{}))
		case kind == "VIRTUAL_HOST MERGE":
			proto.Merge(manager.GetRouteConfig().GetVirtualHosts()[0], valueOf(t, patch, &routev3.VirtualHost{}))
		case filter.GetName() != network.GetName():
			t.Fatalf("a patch matches no network filter: %v", filter)
		case kind == "NETWORK_FILTER MERGE":
			var settings hcmv3.HttpConnectionManager
			check(t, valueOf(t, patch, &listenerv3.Filter{}).GetTypedConfig().UnmarshalTo(&settings))
			proto.Merge(&manager, &settings)
		case kind == "HTTP_FILTER INSERT_FIRST":
			manager.HttpFilters = slices.Insert(manager.HttpFilters, 0, valueOf(t, patch, &hcmv3.HttpFilter{}))
		case kind == "HTTP_FILTER INSERT_BEFORE":
			at := slices.IndexFunc(manager.HttpFilters, func(f *hcmv3.HttpFilter) bool { return f.GetName() == filter.GetSubFilter().GetName() })
			if at < 0 {
				t.Fatalf("a patch matches no HTTP filter: %v", filter)
			}
			manager.HttpFilters = slices.Insert(manager.HttpFilters, at, valueOf(t, patch, &hcmv3.HttpFilter{}))
		default:
			t.Fatalf("%s is not modelled", kind)
		}
	}
	check(t, network.GetTypedConfig().MarshalFrom(&manager))
	validate(t, &bootstrap)
	return protojson.MarshalOptions{UseProtoNames: true}.Format(&bootstrap)
}

func (p Proxy) contextOf(target networking.EnvoyFilter_ApplyTo) networking.EnvoyFilter_PatchContext {
	switch {
	case !p.Sidecar:
		return networking.EnvoyFilter_GATEWAY
	case target == networking.EnvoyFilter_CLUSTER:
		return networking.EnvoyFilter_SIDECAR_OUTBOUND
	default:
		return networking.EnvoyFilter_SIDECAR_INBOUND
	}
}
