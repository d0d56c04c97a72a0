package descriptors

import (
	"net/netip"
	"strings"
)

// UnknownAddress is the `ip` of all requests without an address.
const UnknownAddress = "unknown"

// subscriberBits is the prefix that one IPv6 subscriber has to themselves.
const subscriberBits = 64

// parseAddress takes one address, with or without a port, and nothing else.
func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	// A zone may be any text, and so could hide a list: "::1%a,192.0.2.1".
	if text == "" || strings.Contains(text, ",") {
		return netip.Addr{}
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.WithZone("").Unmap()
}

// ClientAddress picks from X-Forwarded-For as Envoy does, once Envoy has added its own peer to the list. So with one
// trusted hop the client of "a,b,c" is b. A list that is too short gives the peer.
func ClientAddress(forwardedFor string, trustedHops int) string {
	addresses := strings.Split(forwardedFor, ",")
	peer := len(addresses) - 1
	if trustedHops > peer {
		return addresses[peer]
	}
	return addresses[peer-trustedHops]
}

// SubscriberOf is the addresses that count as one caller's: one IPv4 address, or a whole IPv6 /64.
func SubscriberOf(address netip.Addr) netip.Prefix {
	address = address.WithZone("").Unmap()
	return netip.PrefixFrom(address, min(address.BitLen(), subscriberBits)).Masked()
}

// Network is the caller's `ip`.
func (c *Caller) Network() string {
	switch {
	case !c.Address.IsValid():
		return UnknownAddress
	case c.Address.Is4():
		return c.Address.String()
	default:
		return SubscriberOf(c.Address).String()
	}
}
