package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const bodiesWithAndWithoutSlots = `
domain: test
classes:
  plain:
    routes: [/plain/*]
    limits: [{ name: plain, per: ip, counts: tools/call, limit: 3, window: 1h }]
  slotted:
    routes: [/slotted/*]
    limits:
      - { name: slots, per: ip, in_flight: 1, lease: 1h }
      - { name: slotted, per: ip, counts: tools/call, limit: 3, window: 1h }
`

func TestAClientThatWaitsForItsContinueIsAnswered(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		application := newScriptedApplication()
		s := start(t, setup{
			envoy: envoy, upstream: application, policy: bodiesWithAndWithoutSlots, configure: withContinueFromUpstream,
		})
		for _, class := range []string{"plain", "slotted"} {
			for _, step := range []struct {
				name, body        string
				status, usedAfter int
			}{
				{name: "small", body: sample.ToolCalls("search", 1), status: 200, usedAfter: 1},
				{name: "large", body: paddedToolCall(1 << 20), status: 200, usedAfter: 2},
				{name: "too-many", body: sample.ToolCalls("search", 2), status: 429, usedAfter: 2},
				{name: "broken", body: `{"method":`, status: 400, usedAfter: 2},
				{name: "last", body: sample.ToolCalls("search", 1), status: 200, usedAfter: 3},
			} {
				path := "/" + class + "/" + step.name
				testbed.Equal(t, path, s.postAfterContinue(path, step.body), step.status)
				s.expectUsed(path, class, localCaller, step.usedAfter)
				delivered := 0
				if step.status == http.StatusOK {
					delivered = len(step.body)
				}
				testbed.Equal(t, path+": bytes at the application", application.bodyBytesAt(path), delivered)
			}
		}
		s.awaitUsed("slots", 0, localCaller)
		s.neverFailedOpen()
	})
}

// postAfterContinue sends no byte of the body until it has a 100, and returns the status after that.
func (s *stack) postAfterContinue(path, body string) int {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.gateway)
	testbed.NoError(s.t, err)
	defer conn.Close()
	testbed.NoError(s.t, conn.SetDeadline(time.Now().Add(hangTimeout)))
	reader := bufio.NewReader(conn)
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\n", path)
	fmt.Fprintf(conn, "Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	if status := readStatus(s.t, reader); status != http.StatusContinue {
		s.t.Fatalf("%s: got %d before the body", path, status)
	}
	fmt.Fprint(conn, body)
	return readStatus(s.t, reader)
}
