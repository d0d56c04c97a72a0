package e2e

import (
	"bytes"
	"io"
	"net"
	"slices"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"envoy-rls/test/testbed"
)

// startFrames begins an HTTP/2 connection in memory, where no write fails.
func startFrames() (wire *bytes.Buffer, framer *http2.Framer) {
	wire = bytes.NewBufferString(http2.ClientPreface)
	framer = http2.NewFramer(wire, nil)
	_ = framer.WriteSettings()
	return wire, framer
}

// headerBlock takes a name, then its value, and so on. The block refers to no earlier one, so it can be sent again.
func headerBlock(namesAndValues ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for pair := range slices.Chunk(namesAndValues, 2) {
		_ = encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1], Sensitive: true})
	}
	return block.Bytes()
}

// sendFrames writes them all at once on a new connection, and drops what comes back.
func (s *stack) sendFrames(wire []byte) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.gateway)
	testbed.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.Write(wire)
	testbed.NoError(s.t, err)
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	return conn
}
