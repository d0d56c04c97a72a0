package generate

import (
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/descriptors"
)

// directPeerFormat is the address at the other end of the connection, such as 192.0.2.1.
const directPeerFormat = "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"

// usesDirectPeer reports whether the policy names no other source for the caller's address.
func (g generator) usesDirectPeer() bool { return g.Chain.Identity.IP == descriptors.IPSource{} }

// addressInEnvoy is what Envoy itself must know of the caller's address. For the ext_proc hook that is nothing.
func (g generator) addressInEnvoy() descriptors.IPSource {
	if !g.isChain() {
		return descriptors.IPSource{}
	}
	return g.Chain.Identity.IP
}

// peerFilter gives the right address even where the connection manager trusts X-Forwarded-For, as a sidecar's does.
func (generator) peerFilter() proto.Message {
	address := setFact(descriptors.EntryRemoteAddress, textFormat(directPeerFormat))
	return &setstatev3.Config{OnRequestHeaders: []*filterstatev3.FilterStateValue{address}}
}
