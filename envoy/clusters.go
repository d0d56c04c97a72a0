package envoy

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/tlsfiles"
)

const (
	serviceCluster = "envoy-rls"
	// bodyCluster has connections of its own, so that large bodies never delay a limit call.
	bodyCluster = "envoy-rls-body"
)

func keysCluster(issuer int) string { return "envoy-rls-keys-" + strconv.Itoa(issuer+1) }

// grpcService tries another replica only for a call that never reached one, so nothing is charged twice.
func grpcService(cluster string) *corev3.GrpcService {
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{
		ClusterName: cluster,
		RetryPolicy: &corev3.RetryPolicy{RetryOn: "connect-failure,refused-stream", NumRetries: wrapperspb.UInt32(2)},
	}}}
}

func (o Options) clusters() []*clusterv3.Cluster {
	limit := o.serviceCluster(serviceCluster)
	// With no healthy replica, fail at once and do not wait for a frozen one.
	limit.CommonLbConfig.HealthyPanicThreshold = &typev3.Percent{}
	clusters := []*clusterv3.Cluster{limit, o.serviceCluster(bodyCluster)}
	for i, issuer := range o.Chain.Identity.Issuers {
		if issuer.KeysURL == "" {
			continue
		}
		// The loader has checked the URL.
		location, _ := url.Parse(issuer.KeysURL)
		port := cmp.Or(location.Port(), map[string]string{"http": "80", "https": "443"}[location.Scheme])
		address, _ := ParseAddress(net.JoinHostPort(location.Hostname(), port))
		keys := newCluster(keysCluster(i), address)
		if location.Scheme == "https" {
			keys.TransportSocket = clientTLS(address, tlsfiles.Files{CA: cmp.Or(o.CAFile, DefaultCAFile)})
		}
		clusters = append(clusters, keys)
	}
	return clusters
}

func (o Options) serviceCluster(name string) *clusterv3.Cluster {
	second := durationpb.New(time.Second)
	cluster := newCluster(name, o.Service...)
	cluster.ConnectTimeout = second
	cluster.CircuitBreakers = openBreakers()
	// Workers would otherwise hear of a replica's health a second late.
	cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{UpdateMergeWindow: durationpb.New(0)}
	// A failed check leaves connections open, so that a replica that drains can finish its calls.
	cluster.HealthChecks = []*corev3.HealthCheck{{
		Timeout: second, Interval: second, NoTrafficInterval: second,
		UnhealthyThreshold: wrapperspb.UInt32(2), HealthyThreshold: wrapperspb.UInt32(1),
		HealthChecker: &corev3.HealthCheck_GrpcHealthCheck_{GrpcHealthCheck: &corev3.HealthCheck_GrpcHealthCheck{}},
	}}
	cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{
		"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(&httpv3.HttpProtocolOptions{
			UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{}},
			}},
		}),
	}
	if o.ServiceTLS.CA != "" {
		cluster.TransportSocket = clientTLS(o.Service[0], o.ServiceTLS, "h2")
	}
	return cluster
}

// openBreakers replaces Envoy's 1,024 calls at once, past which a flood would pass unlimited.
func openBreakers() *clusterv3.CircuitBreakers {
	unbounded := wrapperspb.UInt32(1_000_000_000)
	return &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{
		{MaxConnections: unbounded, MaxPendingRequests: unbounded, MaxRequests: unbounded, MaxRetries: unbounded},
	}}
}

func newCluster(name string, addresses ...Address) *clusterv3.Cluster {
	endpoints := &endpointv3.LocalityLbEndpoints{}
	cluster := &clusterv3.Cluster{
		Name: name, LoadAssignment: &endpointv3.ClusterLoadAssignment{ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{endpoints}},
	}
	for _, address := range addresses {
		endpoints.LbEndpoints = append(endpoints.LbEndpoints, &endpointv3.LbEndpoint{
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address.socket()}},
		})
		if !address.IsIP() {
			cluster.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}
			cluster.DnsLookupFamily = clusterv3.Cluster_V4_PREFERRED
		}
	}
	return cluster
}

func (a Address) socket() *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: a.Host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: a.Port},
	}}}
}

// clientTLS verifies the server's name too, which Envoy does only when told to.
func clientTLS(server Address, files tlsfiles.Files, protocols ...string) *corev3.TransportSocket {
	name := &tlsv3.SubjectAltNameMatcher{SanType: tlsv3.SubjectAltNameMatcher_IP_ADDRESS, Matcher: exactly(server.Host)[0]}
	context := &tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols: protocols,
		TlsParams:     &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
			TrustedCa: file(files.CA), MatchTypedSubjectAltNames: []*tlsv3.SubjectAltNameMatcher{name},
		}},
	}}
	if !server.IsIP() {
		context.Sni, name.SanType = server.Host, tlsv3.SubjectAltNameMatcher_DNS
	}
	if files.Cert != "" {
		context.CommonTlsContext.TlsCertificates = []*tlsv3.TlsCertificate{{CertificateChain: file(files.Cert), PrivateKey: file(files.Key)}}
	}
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: pack(context)}}
}

func file(path string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: path}}
}
