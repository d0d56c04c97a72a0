package generate

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

const (
	allInterfaces = "0.0.0.0"
	portBits      = 16
)

// hostName matches names such as rls-1 and rls.internal.
var hostName = regexp.MustCompile(`^[\w.-]+$`)

// Address is a host and a port.
type Address struct {
	Host string
	Port uint32
}

// ParseAddress reads host:port. No host means all interfaces.
func ParseAddress(text string) (Address, error) {
	// Text that cannot be split gives an empty port, which is no number.
	host, portText, _ := net.SplitHostPort(text)
	port, err := strconv.ParseUint(portText, 10, portBits)
	address := Address{Host: cmp.Or(host, allInterfaces), Port: uint32(port)}
	hostIsValid := address.IsIP() || hostName.MatchString(host)
	if err != nil || !hostIsValid {
		return Address{}, fmt.Errorf("%q is not an address: write host:port", text)
	}
	return address, nil
}

// IsIP is false for a name.
func (a Address) IsIP() bool {
	_, err := netip.ParseAddr(a.Host)
	return err == nil
}

func (a Address) String() string {
	return net.JoinHostPort(a.Host, strconv.FormatUint(uint64(a.Port), 10))
}

func (a Address) socket() *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address:       a.Host,
		PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: a.Port},
	}}}
}
