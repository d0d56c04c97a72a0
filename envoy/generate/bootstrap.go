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

const (
	connectionManagerName = "envoy.filters.network.http_connection_manager"
	routerName            = "envoy.filters.http.router"
	listenerName          = "ingress"
	upstreamCluster       = "upstream"
)

// These keep one connection's flood of requests from delaying Envoy's reading of the service's answers.
// A bootstrap sets them, and a snippet asks the operator to.
const (
	maxStreamsPerConnection = 100
	// connectionBufferBytes is Envoy's default.
	connectionBufferBytes = 1 << 20
	// requestsPerCycle is how many requests Envoy takes from one connection before it turns to the others.
	requestsPerCycle    = 1
	requestsPerCycleKey = "http.max_requests_per_io_cycle"
)

const (
	headersTimeout = time.Minute
	// longestSilence is long because an event stream may be quiet for long, and has no end.
	longestSilence = time.Hour
	// noTimeout is how Envoy is told to turn a timeout off.
	noTimeout time.Duration = 0
)

// Gateway is what a whole bootstrap needs beyond Options.
type Gateway struct {
	Listen, Upstream Address
	// Admin is off when it has no host.
	Admin Address
	// AccessLog is a path, or empty for no log.
	AccessLog string
	// MaxMemory bounds the bodies that the chain holds for the service. Zero is the default.
	MaxMemory uint64
}

// Bootstrap returns the configuration of an Envoy that limits all traffic to one upstream.
func Bootstrap(options Options, gateway Gateway) ([]byte, error) {
	g := generator{Options: options, output: outputBootstrap, hasAccessLog: gateway.AccessLog != ""}
	upstream := newCluster(upstreamCluster, gateway.Upstream)
	upstream.CircuitBreakers = unlimitedBreakers()
	upstream.TypedExtensionProtocolOptions = protocolOptions(http1WithTrailers())
	bootstrap := &bootstrapv3.Bootstrap{
		StaticResources: &bootstrapv3.Bootstrap_StaticResources{
			Listeners: []*listenerv3.Listener{g.listener(gateway)},
			Clusters:  append(g.clusters(), upstream),
		},
		LayeredRuntime: layeredRuntime(),
	}
	if g.hasUploadRoutes() {
		bootstrap.OverloadManager = gateway.overloadManager()
	}
	if gateway.Admin.Host != "" {
		bootstrap.Admin = &bootstrapv3.Admin{Address: gateway.Admin.socket()}
	}
	return render(g.heading(), yamlMessage{Message: bootstrap})
}

func layeredRuntime() *bootstrapv3.LayeredRuntime {
	settings := &structpb.Struct{Fields: map[string]*structpb.Value{
		requestsPerCycleKey: structpb.NewNumberValue(requestsPerCycle),
	}}
	return &bootstrapv3.LayeredRuntime{Layers: []*bootstrapv3.RuntimeLayer{{
		Name:           "static",
		LayerSpecifier: &bootstrapv3.RuntimeLayer_StaticLayer{StaticLayer: settings},
	}}}
}

func (g generator) listener(gateway Gateway) *listenerv3.Listener {
	manager := networkFilter(g.connectionManager(gateway))
	return &listenerv3.Listener{
		Name:         listenerName,
		Address:      gateway.Listen.socket(),
		FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{manager}}},
	}
}

func networkFilter(manager *hcmv3.HttpConnectionManager) *listenerv3.Filter {
	return &listenerv3.Filter{
		Name:       connectionManagerName,
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: typedConfig(manager)},
	}
}

func (g generator) connectionManager(gateway Gateway) *hcmv3.HttpConnectionManager {
	router := httpFilter(routerName, &routerv3.Router{})
	return &hcmv3.HttpConnectionManager{
		StatPrefix:        listenerName,
		UseRemoteAddress:  wrapperspb.Bool(true),
		XffNumTrustedHops: uint32(g.addressInEnvoy().TrustedHops),
		NormalizePath:     wrapperspb.Bool(true),
		MergeSlashes:      true,
		// Envoy shortens every idle timeout as its memory fills, which is meant only for large uploads.
		// So this one is off, and the next two and that of ordinaryRoute do its work.
		StreamIdleTimeout:     durationpb.New(noTimeout),
		RequestHeadersTimeout: durationpb.New(headersTimeout),
		StreamFlushTimeout:    durationpb.New(longestSilence),
		Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			MaxConcurrentStreams:    wrapperspb.UInt32(maxStreamsPerConnection),
			InitialStreamWindowSize: wrapperspb.UInt32(connectionBufferBytes),
		},
		AccessLog:      g.accessLog(gateway.AccessLog),
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: g.routes()},
		HttpFilters:    append(g.allHTTPFilters(), router),
	}
}

func (g generator) routes() *routev3.RouteConfiguration {
	return &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{{
		Name:                 "all",
		Domains:              []string{"*"},
		TypedPerFilterConfig: g.corsPolicy(),
		Routes:               append(g.uploadRoutes(), ordinaryRoute()),
	}}}
}

// ordinaryRoute takes every request that is not an upload at the moment.
func ordinaryRoute() *routev3.Route {
	route := upstreamRoute()
	action := route.GetRoute()
	// Without this, a request that comes back from an upload's route would keep that route's timer.
	action.IdleTimeout = durationpb.New(noTimeout)
	// This ends a response that has fallen silent. It names no condition for a retry, and so retries nothing.
	action.RetryPolicy = &routev3.RetryPolicy{PerTryIdleTimeout: durationpb.New(longestSilence)}
	return route
}

func upstreamRoute() *routev3.Route {
	return &routev3.Route{
		Match: matchAllPaths(),
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: upstreamCluster},
			Timeout:          durationpb.New(noTimeout),
		}},
	}
}
