package e2e

import (
	"bytes"
	"io"
	"maps"
	"net"
	"net/http"
	"syscall"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"envoy-rls/test/testbed"
)

// floodOfRequests is all that an HTTP/2 client sends to open so many requests.
func floodOfRequests(count int) []byte {
	headers := map[string]string{":method": "GET", ":scheme": "http", ":authority": "api", ":path": "/"}
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	wire := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(wire, nil)
	// Writes to memory do not fail.
	_ = framer.WriteSettings()
	for i := range count {
		block.Reset()
		for name, value := range headers {
			_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID:      uint32(2*i + 1), // A client's streams have odd numbers.
			BlockFragment: block.Bytes(),
			EndStream:     true,
			EndHeaders:    true,
		})
	}
	return wire.Bytes()
}

// Envoy cancels the call of each request that is given up, on the connection that carries everybody's calls.
func TestAFloodThatHangsUpLetsNobodyElseThrough(t *testing.T) {
	aloneOnEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		const (
			connections = 60
			streams     = 100
			others      = 20
			openCalls   = `envoy-rls\.upstream_rq_active`
		)
		s := start(t, setup{policy: oneClass("limits: [{ per: ip, limit: 1, window: 1h }]")})
		only := s.replicas[0]
		gateway := s.startOneWorkerEnvoy(envoy, withLongTimeouts(t, s.envoyConfig(envoy, []string{only.grpc})))
		spent := request{from: 2}
		s.expect(spent, http.StatusOK, "0")

		// The pause keeps the calls open until the flood hangs up.
		pause(t, only.Process)
		var flood []net.Conn
		statuses := make(chan statusCounts, 1)
		go func() { statuses <- s.sendAtOnce(others, spent) }()
		s.awaitStatAtLeast(openCalls, others)
		for range connections {
			conn, err := net.Dial("tcp", s.gateway)
			testbed.NoError(t, err)
			defer conn.Close()
			flood = append(flood, conn)
			_, err = conn.Write(floodOfRequests(streams))
			testbed.NoError(t, err)
			go func() { _, _ = io.Copy(io.Discard, conn) }()
		}
		s.awaitStatAtLeast(openCalls, connections*streams+others)
		// This pause makes Envoy find all the connections closed at once.
		pause(t, gateway)
		for _, conn := range flood {
			_ = conn.Close()
		}
		signal(t, gateway, syscall.SIGCONT)
		s.awaitStatAtLeast(`ingress\.downstream_cx_destroy:`, connections)
		signal(t, only.Process, syscall.SIGCONT)

		if got := <-statuses; !maps.Equal(got, statusCounts{http.StatusTooManyRequests: others}) {
			t.Errorf("a spent caller got %v", got)
		}
		testbed.Equal(t, "connections that Envoy dropped", s.stat(`http2\.outbound_.*flood`), 0)
		testbed.Equal(t, "Envoy's failure_mode_allowed", s.stat("failure_mode_allowed"), 0)
	})
}
