package e2e

import (
	"bytes"
	"fmt"
	"io"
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
			StreamID: uint32(2*i + 1), BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true,
		})
	}
	return wire.Bytes()
}

// Envoy cancels the call of each request that is given up, on the connection that carries everybody's calls.
func TestAFloodThatHangsUpLetsNobodyElseThrough(t *testing.T) {
	floodOnBothEnvoys(t, func(t *testing.T, envoy string) {
		const connections, streams, others = 60, 100, 20
		const policy = "domain: test\nclasses: { api: { routes: [/*], limits: [{ per: ip, limit: 1, window: 1h }] } }"
		const openCalls = `envoy-rls\.upstream_rq_active`
		s := start(t, setup{policy: policy})
		only := s.replicas[0]
		gateway := floodStartEnvoy(s, envoy, replicaMayPause(t, floodConfig(s, only.grpc)))
		spent := request{from: 2}
		s.expect(spent, http.StatusOK, "0")

		// The pause keeps the calls open until the flood hangs up.
		floodPause(t, only.Process)
		var flood []net.Conn
		statuses := make(chan string, 1)
		go func() { statuses <- s.atOnce(others, spent) }()
		floodAwait(s, openCalls, others)
		for range connections {
			conn, err := net.Dial("tcp", s.gateway)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			flood = append(flood, conn)
			if _, err := conn.Write(floodOfRequests(streams)); err != nil {
				t.Fatal(err)
			}
			go func() { _, _ = io.Copy(io.Discard, conn) }()
		}
		floodAwait(s, openCalls, connections*streams+others)
		// This pause makes Envoy find all the connections closed at once.
		floodPause(t, gateway)
		for _, conn := range flood {
			_ = conn.Close()
		}
		signal(t, gateway, syscall.SIGCONT)
		floodAwait(s, `ingress\.downstream_cx_destroy:`, connections)
		signal(t, only.Process, syscall.SIGCONT)

		testbed.Equal(t, "a spent caller", <-statuses, fmt.Sprint(map[int]int{http.StatusTooManyRequests: others}))
		testbed.Equal(t, "connections that Envoy dropped", s.stat(`http2\.outbound_.*flood`), 0)
		testbed.Equal(t, "Envoy's failure_mode_allowed", s.stat("failure_mode_allowed"), 0)
	})
}
