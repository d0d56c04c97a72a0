package generate

import (
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const upstreamCluster = "upstream"

const (
	headersTimeout = time.Minute
	// longestSilence is long because an event stream may be quiet for long, and has no end.
	longestSilence = time.Hour
)

// Gateway is what a whole bootstrap needs beyond Options.
type Gateway struct {
	Listen, Upstream Address
	// Admin is off when it has no host.
	Admin Address
	// AccessLog is a path, or empty for no log.
	AccessLog string
	// BodyTimeout and MaxMemory bound the bodies that Envoy holds for the service. Zero is the default.
	BodyTimeout time.Duration
	MaxMemory   uint64
}

// Bootstrap returns the configuration of an Envoy that limits all traffic to one upstream.
func Bootstrap(o Options, gateway Gateway) ([]byte, error) {
	upstream := newCluster(upstreamCluster, gateway.Upstream)
	upstream.CircuitBreakers = openBreakers()
	bootstrap := &bootstrapv3.Bootstrap{
		StaticResources: &bootstrapv3.Bootstrap_StaticResources{
			Listeners: []*listenerv3.Listener{{
				Name: "ingress", Address: gateway.Listen.socket(),
				FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{networkFilter(o.connectionManager(gateway))}}},
			}},
			Clusters: append(o.clusters(), upstream),
		},
		OverloadManager: gateway.overloadManager(),
		// One connection's flood of requests must not keep Envoy from reading the service's answers.
		LayeredRuntime: &bootstrapv3.LayeredRuntime{Layers: []*bootstrapv3.RuntimeLayer{{
			Name: "static",
			LayerSpecifier: &bootstrapv3.RuntimeLayer_StaticLayer{StaticLayer: &structpb.Struct{
				Fields: map[string]*structpb.Value{"http.max_requests_per_io_cycle": structpb.NewNumberValue(1)},
			}},
		}}},
	}
	if gateway.Admin.Host != "" {
		bootstrap.Admin = &bootstrapv3.Admin{Address: gateway.Admin.socket()}
	}
	return render(o.heading("envoy"), message{bootstrap})
}

func networkFilter(manager *hcmv3.HttpConnectionManager) *listenerv3.Filter {
	return &listenerv3.Filter{Name: connectionManager, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(manager)}}
}

func (o Options) connectionManager(gateway Gateway) *hcmv3.HttpConnectionManager {
	return &hcmv3.HttpConnectionManager{
		StatPrefix:        "ingress",
		UseRemoteAddress:  wrapperspb.Bool(true),
		XffNumTrustedHops: uint32(o.Chain.Identity.IP.TrustedHops),
		NormalizePath:     wrapperspb.Bool(true),
		MergeSlashes:      true,
		// An idle timeout here would shrink with those of uploads, so these two and the route's stand in for it.
		StreamIdleTimeout:     durationpb.New(0),
		RequestHeadersTimeout: durationpb.New(headersTimeout),
		StreamFlushTimeout:    durationpb.New(longestSilence),
		Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			MaxConcurrentStreams: wrapperspb.UInt32(100), InitialStreamWindowSize: wrapperspb.UInt32(bufferLimit),
		},
		AccessLog: o.accessLog(gateway.AccessLog),
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{{
			Name: "all", Domains: []string{"*"}, TypedPerFilterConfig: o.corsPolicy(),
			Routes: append(gateway.uploadRoutes(), ordinaryRoute()),
		}}}},
		HttpFilters: append(withUploadRouting(o.wholeChain()), httpFilter(filterRouter, &routerv3.Router{})),
	}
}

func upstreamRoute() *routev3.Route {
	return &routev3.Route{
		Match: &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}},
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: upstreamCluster}, Timeout: durationpb.New(0),
		}},
	}
}

// ordinaryRoute ends a response that has fallen silent. Its retry policy names no condition, and so retries nothing.
func ordinaryRoute() *routev3.Route {
	route := upstreamRoute()
	// Without this a request that comes back from an upload's route would keep that one's timer.
	route.GetRoute().IdleTimeout = durationpb.New(0)
	route.GetRoute().RetryPolicy = &routev3.RetryPolicy{PerTryIdleTimeout: durationpb.New(longestSilence)}
	return route
}
