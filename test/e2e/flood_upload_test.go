package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

// readsMCPBodies reads the bodies of POST /mcp, and of no other route.
const readsMCPBodies = trustingIssuer + `
classes:
  mcp:
    routes: [POST /mcp]
    limits: [{ per: sub or ip, counts: tools/call, limit: 1000, window: 1h }]
  rest:
    routes: [/*]
    limits: [{ per: sub or ip, limit: 1000, window: 1h }]
`

// passedLimitCalls counts the requests that the limit stage has let on.
const passedLimitCalls = `ratelimit\.limit\.ok`

// upload is a request whose body the test sends piece by piece, with no declared length.
type upload struct {
	body *io.PipeWriter
	// status gets noResponse when the request ends without a response.
	status chan int
}

// startUpload sends the request's body as the first piece, and leaves the upload open.
func (s *stack) startUpload(r request) upload {
	s.t.Helper()
	reader, writer := io.Pipe()
	context.AfterFunc(s.t.Context(), func() { _ = writer.Close() })
	outgoing, err := r.build(s.t.Context(), s.gateway, reader)
	testbed.NoError(s.t, err)
	u := upload{body: writer, status: make(chan int, 1)}
	go func() {
		client := r.client()
		defer client.CloseIdleConnections()
		u.status <- exchange(client, outgoing).status
	}()
	// The write fails when Envoy has dropped the upload, which status shows.
	_, _ = io.WriteString(writer, r.body)
	return u
}

func (u upload) finish() { _ = u.body.Close() }

// trickle sends a byte now and then, until the upload ends.
func (u upload) trickle() {
	for {
		time.Sleep(100 * time.Millisecond)
		if _, err := io.WriteString(u.body, " "); err != nil {
			return
		}
	}
}

// eventStream answers /mcp?events with one event, and another once resume is closed. It echoes all else.
func eventStream(resume <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("events") {
			sample.Echo(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, "first ")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-resume:
			fmt.Fprint(w, "last")
		case <-r.Context().Done():
		}
	}
}

// startBystanders opens the long requests that trouble with uploads must not touch: a quiet event stream after a
// large body that was read, and a paused upload whose body is not read. check makes sure that both end well.
func (s *stack) startBystanders(resume chan<- struct{}) (check func()) {
	s.t.Helper()
	events := make(chan response, 1)
	go func() { events <- s.send(request{line: "POST /mcp?events", body: paddedToolCall(100 << 10), from: 3}) }()
	unread := s.startUpload(request{line: "POST /files", body: "the start", from: 3})
	s.awaitStatAtLeast(`cluster\.upstream\.upstream_rq_active`, 2)
	return func() {
		s.t.Helper()
		close(resume)
		unread.finish()
		testbed.Equal(s.t, "the event stream", (<-events).body, "first last")
		testbed.Equal(s.t, "the upload whose body is not read", <-unread.status, http.StatusOK)
	}
}

func TestAnUploadThatIsReadHasADeadline(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		resume := make(chan struct{})
		s := start(t, setup{
			envoy:    envoy,
			policy:   readsMCPBodies,
			upstream: eventStream(resume),
			generate: []string{"--body-timeout", "5s"},
		})
		checkBystanders := s.startBystanders(resume)

		stalled := s.startUpload(request{line: "POST /mcp", body: "{"})
		stalledStream := s.startUpload(request{line: "POST /mcp", body: "{", http2: true})
		trickling := s.startUpload(request{line: "POST /mcp", body: "{", http2: true})
		go trickling.trickle()
		testbed.Equal(t, "a stalled upload", <-stalled.status, http.StatusRequestTimeout)
		testbed.Equal(t, "a stalled upload over HTTP/2", <-stalledStream.status, http.StatusRequestTimeout)
		testbed.Equal(t, "a trickling upload", <-trickling.status, http.StatusRequestTimeout)
		checkBystanders()
		s.neverFailedOpen()
	})
}

func TestStalledUploadsCannotFillEnvoy(t *testing.T) {
	aloneOnEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		const (
			uploads   = 90
			size      = 5 << 20
			maxMemory = 128 << 20
		)
		// The process also holds its own code, and what arrives between two looks at the heap.
		const mostResident = 3 * maxMemory
		resume := make(chan struct{})
		s := start(t, setup{policy: readsMCPBodies, upstream: eventStream(resume)})
		config := s.envoyConfig(envoy, s.replicaAddresses()[:1], "--max-memory", fmt.Sprint(maxMemory), "--body-timeout", "1h")
		gateway := s.startOneWorkerEnvoy(envoy, config)
		checkBystanders := s.startBystanders(resume)

		body := strings.Repeat(" ", size)
		for i := range uploads {
			s.startUpload(request{line: "POST /mcp", body: body, http2: i%2 == 0})
			testbed.Equal(t, "a small call", s.send(toolCalls(tokenOf("bob"), 1)).status, http.StatusOK)
		}
		usage, err := gateway.Usage()
		t.Logf("Envoy took %d MiB", usage.PeakResident>>20)
		if err != nil || usage.PeakResident > mostResident {
			t.Errorf("%d MiB of stalled uploads took Envoy past %d MiB: %v", uploads*size>>20, mostResident>>20, err)
		}
		checkBystanders()
		s.neverFailedOpen()
	})
}

func TestASilentResponseStillEnds(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		const generated = "per_try_idle_timeout: 3600s"
		s := start(t, setup{policy: readsMCPBodies, upstream: eventStream(nil)})
		config := s.envoyConfig(envoy, s.replicaAddresses()[:1])
		testbed.Contains(t, config, generated)
		s.startEnvoy(envoy, strings.Replace(config, generated, "per_try_idle_timeout: 0.5s", 1))
		s.send(request{line: "GET /items?events"})
		testbed.Equal(t, "responses that Envoy ended", s.stat("upstream_rq_per_try_idle_timeout"), 1)
	})
}
