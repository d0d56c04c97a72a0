// Package generate generates the Envoy and Istio configuration that a policy needs.
// The folders beside it hold the output for the reference policies.
package generate

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"

	"envoy-rls/descriptors"
	"envoy-rls/internal/tlsfiles"
)

const (
	// DefaultMaxBody is the largest body that the body stage reads.
	DefaultMaxBody = 4 << 20
	// bufferLimit is Envoy's usual limit for a connection.
	bufferLimit = 1 << 20
	// leastBodyCap is the least that Envoy is told to buffer; the service enforces a MaxBody below it. During the
	// limit call Envoy can take in over twice bufferLimit and stop reading. It reads on only if that is less than
	// half of the cap, and otherwise the request hangs.
	leastBodyCap = 6 * bufferLimit
	// DefaultCAFile is where Debian's images, and so Envoy's and Istio's, keep the public authorities.
	DefaultCAFile = "/etc/ssl/certs/ca-certificates.crt"
)

// Options is what all generators take.
type Options struct {
	Chain descriptors.Chain
	// Service lists the replicas, or one name that resolves to all of them.
	Service []Address
	// ServiceTLS turns on TLS to the service when its CA is set. The paths are as Envoy sees them.
	ServiceTLS tlsfiles.Files
	// FailClosed refuses requests while the service gives no answer.
	FailClosed  bool
	MaxBody     uint32
	CORSOrigins []string
	// CAFile verifies the hosts of key sets.
	CAFile string
}

func (o Options) maxBody() uint32 { return cmp.Or(o.MaxBody, DefaultMaxBody) }

// Address is a host and a port.
type Address struct {
	Host string
	Port uint32
}

var validHost = regexp.MustCompile(`^[\w.-]+$`)

// ParseAddress reads host:port. No host means all interfaces.
func ParseAddress(text string) (Address, error) {
	host, port, _ := net.SplitHostPort(text)
	number, err := strconv.ParseUint(port, 10, 16)
	address := Address{cmp.Or(host, "0.0.0.0"), uint32(number)}
	if err != nil || !address.IsIP() && !validHost.MatchString(host) {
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
