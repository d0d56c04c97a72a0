package generate

import (
	"cmp"
	"net"
	"net/url"
	"strconv"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/tlsfiles"
)

func keysCluster(issuer int) string { return "envoy-rls-keys-" + strconv.Itoa(issuer+1) }

func (o Options) clusters() []*clusterv3.Cluster {
	limit := o.serviceCluster(serviceCluster)
	// With no healthy replica, fail at once and do not wait for a frozen one.
	limit.CommonLbConfig.HealthyPanicThreshold = &typev3.Percent{}
	body := o.serviceCluster(bodyCluster)
	body.OutlierDetection = ejectAtFirstFailure()
	clusters := []*clusterv3.Cluster{limit, body}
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

// beyondReach stands for no limit where Envoy takes only a number.
const beyondReach = 1_000_000_000

// openBreakers replaces Envoy's 1,024 calls at once, past which a flood would pass unlimited.
func openBreakers() *clusterv3.CircuitBreakers {
	unbounded := wrapperspb.UInt32(beyondReach)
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
