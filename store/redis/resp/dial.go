package resp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

// dialer connects with the TLS settings of the moment, so that rotated certificates need no restart.
type dialer struct {
	// tlsConfig is nil for plain connections.
	tlsConfig func() (*tls.Config, error)
	// serverName is the host of the URL.
	serverName string
}

// newDialer takes Options.TLS.
func newDialer(target target, tlsConfig func() (*tls.Config, error)) dialer {
	if target.tls && tlsConfig == nil {
		tlsConfig = func() (*tls.Config, error) { return &tls.Config{MinVersion: tls.VersionTLS12}, nil }
	}
	host, _, _ := net.SplitHostPort(target.addresses[0])
	return dialer{tlsConfig: tlsConfig, serverName: host}
}

// dial reports a failure through the connection's first use. After some failed dials go-redis tries only once a second,
// and a server that is back would go unused for that long.
func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := d.connect(ctx, network, address)
	if err != nil {
		// go-redis unwraps the error of a first use once, which would drop the address.
		return failedConn{err: fmt.Errorf("%w", err)}, nil
	}
	return conn, nil
}

func (d dialer) connect(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil || d.tlsConfig == nil {
		return conn, err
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
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secureConn{Conn: secure, socket: conn.(syscall.Conn)}, nil
}

// secureConn shows go-redis the socket, so that it notices before a call that the server has closed the connection.
type secureConn struct {
	net.Conn
	socket syscall.Conn
}

func (c secureConn) SyscallConn() (syscall.RawConn, error) { return c.socket.SyscallConn() }

// failedConn is a connection that could not be opened.
type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)              { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)             { return 0, c.err }
func (c failedConn) SyscallConn() (syscall.RawConn, error) { return nil, c.err }
func (failedConn) Close() error                            { return nil }
func (failedConn) LocalAddr() net.Addr                     { return &net.TCPAddr{} }
func (failedConn) RemoteAddr() net.Addr                    { return &net.TCPAddr{} }
func (failedConn) SetDeadline(time.Time) error             { return nil }
func (failedConn) SetReadDeadline(time.Time) error         { return nil }
func (failedConn) SetWriteDeadline(time.Time) error        { return nil }
