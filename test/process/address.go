package process

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

const (
	// The ports lie below the kernel's range for outgoing connections, which could take one before its server does.
	firstPort = 12000
	portCount = 20000

	maxAttempts = 1000
)

var (
	// portOffset keeps test programs that run side by side away from each other's ports.
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
)

// FreeAddress returns a loopback address that nothing listens on, and a different one each time.
func FreeAddress() (string, error) {
	for range maxAttempts {
		port := firstPort + (portOffset+portsTried.Add(1))%portCount
		address := net.JoinHostPort("127.0.0.1", strconv.FormatInt(port, 10))
		if listener, err := net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.New("no free port on 127.0.0.1")
}

// Port is the port of a host:port address.
func Port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
