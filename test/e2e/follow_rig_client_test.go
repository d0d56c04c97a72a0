package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

// callAt posts one tool call.
func callAt(target string) request {
	return request{line: "POST " + target, body: sample.ToolCalls("search", 1)}
}

// openRequest is one whose response is read line by line in the background.
type openRequest struct {
	t      *testing.T
	line   string
	hangUp context.CancelFunc

	started, ended chan struct{}
	// status may be read once started is closed, and the rest once ended is.
	status       int
	isWhole      bool
	longestPause time.Duration
	lastLineAt   time.Time
}

// begin does not wait for the response.
func (s *stack) begin(r request) *openRequest {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	o := &openRequest{t: s.t, line: r.line, hangUp: cancel, started: make(chan struct{}), ended: make(chan struct{})}
	outgoing, err := r.build(ctx, s.gateway, strings.NewReader(r.body))
	testbed.NoError(s.t, err)
	go func() {
		defer close(o.ended)
		client := r.client()
		defer client.CloseIdleConnections()
		incoming, err := client.Do(outgoing)
		if err != nil {
			close(o.started)
			return
		}
		defer incoming.Body.Close()
		o.status = incoming.StatusCode
		close(o.started)
		o.read(bufio.NewScanner(incoming.Body))
	}()
	return o
}

func (o *openRequest) read(lines *bufio.Scanner) {
	var last string
	o.lastLineAt = time.Now()
	for lines.Scan() {
		last = lines.Text()
		o.longestPause = max(o.longestPause, time.Since(o.lastLineAt))
		o.lastLineAt = time.Now()
	}
	o.isWhole = lines.Err() == nil && last == lastLine
}

// openStream returns once a response of 200 has started.
func (s *stack) openStream(r request) *openRequest {
	s.t.Helper()
	o := s.begin(r)
	if status := o.awaitStatus(); status != http.StatusOK {
		s.t.Fatalf("%s: got %d, want 200", r.line, status)
	}
	return o
}

// awaitStatus needs no timeout, since the client has one.
func (o *openRequest) awaitStatus() int {
	<-o.started
	return o.status
}

func (o *openRequest) expectWhole() {
	o.t.Helper()
	<-o.ended
	if !o.isWhole {
		o.t.Errorf("%s: the response is cut, with the status %d", o.line, o.status)
	}
}

// keepProbing is keepSending for one client that takes its time.
func (s *stack) keepProbing(r request) (stop func() statusCounts) {
	stopped := make(chan struct{})
	result := make(chan statusCounts, 1)
	go func() {
		counts := statusCounts{}
		for {
			counts[s.send(r).status]++
			select {
			case <-time.After(tickInterval):
				continue
			case <-stopped:
			case <-s.t.Context().Done():
			}
			result <- counts
			return
		}
	}()
	return func() statusCounts {
		close(stopped)
		return <-result
	}
}

func expectOnly(t *testing.T, what string, got statusCounts, status int) {
	t.Helper()
	if len(got) != 1 || got[status] == 0 {
		t.Errorf("%s: got %v, want only %d", what, got, status)
	}
}

type webSocket struct {
	conn   net.Conn
	reader *bufio.Reader
}

func (s *stack) openSocket(token string) webSocket {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.gateway)
	testbed.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	testbed.NoError(s.t, conn.SetDeadline(time.Now().Add(hangTimeout)))
	fmt.Fprintf(conn, "GET /socket HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\n", token)
	fmt.Fprint(conn, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	socket := webSocket{conn: conn, reader: bufio.NewReader(conn)}
	if status := readStatus(s.t, socket.reader); status != http.StatusSwitchingProtocols {
		s.t.Fatalf("the upgrade got %d", status)
	}
	return socket
}

// readStatus reads one response, which may be an interim one.
func readStatus(t *testing.T, reader *bufio.Reader) int {
	t.Helper()
	incoming, err := http.ReadResponse(reader, nil)
	testbed.NoError(t, err)
	defer incoming.Body.Close()
	return incoming.StatusCode
}

func (w webSocket) echo() error {
	const message = "hello"
	if _, err := io.WriteString(w.conn, message); err != nil {
		return err
	}
	_, err := io.ReadFull(w.reader, make([]byte, len(message)))
	return err
}
