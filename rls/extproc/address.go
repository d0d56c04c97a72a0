package extproc

import (
	"net/netip"
	"strings"
)

// The service finds the address behind trusted proxies itself, so that Envoy need not know how many there are.
// What Envoy has made of X-Forwarded-For follows its own settings, and on a sidecar the client chooses it.

// addresses are those that Envoy gives for a request.
type addresses struct {
	// peer is the other end of the TCP connection. A filter that was not generated may leave it out.
	peer string
	// source is as in chain.AttributeSource.
	source string
}

func (a addresses) directPeer() string {
	if a.peer == "" {
		return a.connection().String()
	}
	return a.peer
}

// connection is the address that the PROXY protocol names, or else the peer.
func (a addresses) connection() netip.Addr {
	source, _ := netip.ParseAddrPort(a.source)
	if source.Port() != 0 {
		return source.Addr()
	}
	peer, _ := netip.ParseAddr(a.peer)
	return peer
}

// behind is the address that the first of so many trusted proxies saw. With one, the client of "a, b" is b.
// A list that is too short, or has no bare address there, gives the connection's, as in Envoy.
func (a addresses) behind(trustedHops int, forwardedFor string) string {
	listed := strings.Split(forwardedFor, ",")
	if last := len(listed) - 1; a.isEnvoysOwn(parseListed(listed[last])) {
		listed = listed[:last]
	}
	if trustedHops > 0 && trustedHops <= len(listed) {
		if client := parseListed(listed[len(listed)-trustedHops]); client.IsValid() {
			return client.String()
		}
	}
	return a.connection().String()
}

func parseListed(text string) netip.Addr {
	address, _ := netip.ParseAddr(strings.TrimSpace(text))
	return address
}

// isEnvoysOwn reports whether Envoy has added the list's last address. A gateway adds the connection's, or its own
// in place of loopback. A sidecar adds none, and takes the last for the source.
func (a addresses) isEnvoysOwn(last netip.Addr) bool {
	connection := a.connection()
	if !last.IsValid() || !connection.IsLoopback() {
		return last.IsValid() && last == connection
	}
	source, _ := netip.ParseAddrPort(a.source)
	tookLastForSource := source.Port() == 0 && source.Addr() == last
	return !tookLastForSource
}
