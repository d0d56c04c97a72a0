package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"
)

// dialer connects with the TLS settings of the moment, so that rotated certificates need no restart.
type dialer struct {
	// tlsConfig is nil for plain connections.
	tlsConfig func() (*tls.Config, error)
	// serverName is the host of the URL.
	serverName string
	// timeout is for one round trip.
	timeout time.Duration
}

func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	conn := &patientConn{TCPConn: raw.(*net.TCPConn)}
	if d.tlsConfig == nil {
		return conn, nil
	}
	config, err := d.tlsConfig()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	// Clusters and sentinels often name nodes by IP address, while the certificate has the URL's name.
	config.ServerName = d.serverName
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		config.ServerName = host
	}
	const handshakeSteps = 3
	ctx, cancel := context.WithTimeout(ctx, handshakeSteps*d.timeout)
	defer cancel()
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

// patientConn looks once more when a deadline passes. A process that was starved or throttled sees its
// deadlines pass before it sees the reply that came in time, and overload must not look like an outage.
type patientConn struct {
	*net.TCPConn
}

const lastLook = 2 * time.Millisecond

func (c *patientConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Now().Add(lastLook)) == nil {
		return c.TCPConn.Read(p)
	}
	return n, err
}

func (c *patientConn) Write(p []byte) (int, error) {
	n, err := c.TCPConn.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) && c.SetWriteDeadline(time.Now().Add(lastLook)) == nil {
		rest, err := c.TCPConn.Write(p[n:])
		return n + rest, err
	}
	return n, err
}
