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

// floodBodyPolicy reads the bodies of POST /mcp, and of no other route.
const floodBodyPolicy = identity + `
classes:
  mcp:
    routes: [POST /mcp]
    limits: [{ per: sub or ip, counts: tools/call, limit: 1000, window: 1h }]
  rest:
    routes: [/*]
    limits: [{ per: sub or ip, limit: 1000, window: 1h }]
`

// floodLimitCalls counts the requests that the limit stage has let on.
const floodLimitCalls = `ratelimit\.limit\.ok`

// floodUpload is a request whose body the test sends piece by piece, with no declared length.
type floodUpload struct {
	body *io.PipeWriter
	// status gets 0 when the request ends without a response.
	status chan int
}

func floodStartUpload(s *stack, r request) floodUpload {
	s.t.Helper()
	reader, writer := io.Pipe()
	context.AfterFunc(s.t.Context(), func() { _ = writer.Close() })
	method, path, _ := strings.Cut(r.line, " ")
	outgoing, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.gateway+path, reader)
	if err != nil {
		s.t.Fatal(err)
	}
	if r.token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+r.token)
	}
	upload := floodUpload{body: writer, status: make(chan int, 1)}
	go func() {
		client := r.client()
		defer client.CloseIdleConnections()
		incoming, err := client.Do(outgoing)
		if err != nil {
			upload.status <- 0
			return
		}
		_ = incoming.Body.Close()
		upload.status <- incoming.StatusCode
	}()
	// The write fails when Envoy has dropped the upload, which status shows.
	_, _ = io.WriteString(writer, r.body)
	return upload
}

func (u floodUpload) finish() { _ = u.body.Close() }

// floodEvents answers /mcp?events with one event, and another once resume is closed. It echoes all else.
func floodEvents(resume <-chan struct{}) http.HandlerFunc {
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

// floodBystanders opens the long requests that trouble with uploads must not touch: a quiet event stream after a
// large body that was read, and a paused upload whose body is not read. check makes sure that both end well.
func floodBystanders(s *stack, resume chan<- struct{}) (check func()) {
	s.t.Helper()
	events := make(chan response, 1)
	go func() { events <- s.send(request{line: "POST /mcp?events", body: padded(100 << 10), from: 3}) }()
	unread := floodStartUpload(s, request{line: "POST /files", body: "the start", from: 3})
	floodAwait(s, `cluster\.upstream\.upstream_rq_active`, 2)
	return func() {
		s.t.Helper()
		close(resume)
		unread.finish()
		testbed.Equal(s.t, "the event stream", (<-events).body, "first last")
		testbed.Equal(s.t, "the upload whose body is not read", <-unread.status, http.StatusOK)
	}
}

func TestAnUploadThatIsReadHasADeadline(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		resume := make(chan struct{})
		s := start(t, setup{
			envoy: envoy, policy: floodBodyPolicy, upstream: floodEvents(resume),
			generate: []string{"--body-timeout", "5s"},
		})
		checkBystanders := floodBystanders(s, resume)

		stalled := floodStartUpload(s, request{line: "POST /mcp", body: "{"})
		stalledStream := floodStartUpload(s, request{line: "POST /mcp", body: "{", http2: true})
		trickling := floodStartUpload(s, request{line: "POST /mcp", body: "{", http2: true})
		go func() {
			for err := error(nil); err == nil; {
				time.Sleep(100 * time.Millisecond)
				_, err = io.WriteString(trickling.body, " ")
			}
		}()
		testbed.Equal(t, "a stalled upload", <-stalled.status, http.StatusRequestTimeout)
		testbed.Equal(t, "a stalled upload over HTTP/2", <-stalledStream.status, http.StatusRequestTimeout)
		testbed.Equal(t, "a trickling upload", <-trickling.status, http.StatusRequestTimeout)
		checkBystanders()
		s.neverFailedOpen()
	})
}

func TestStalledUploadsCannotFillEnvoy(t *testing.T) {
	floodOnBothEnvoys(t, func(t *testing.T, envoy string) {
		const uploads, size, maxMemory = 90, 5 << 20, 128 << 20
		// The process also holds its own code, and what arrives between two looks at the heap.
		const mostResident = 3 * maxMemory
		resume := make(chan struct{})
		s := start(t, setup{policy: floodBodyPolicy, upstream: floodEvents(resume)})
		config := floodConfig(s, s.replicas[0].grpc, "--max-memory", fmt.Sprint(maxMemory), "--body-timeout", "1h")
		gateway := floodStartEnvoy(s, envoy, config)
		checkBystanders := floodBystanders(s, resume)

		body := strings.Repeat(" ", size)
		for i := range uploads {
			floodStartUpload(s, request{line: "POST /mcp", body: body, http2: i%2 == 0})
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
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		const generated = "per_try_idle_timeout: 3600s"
		s := start(t, setup{policy: floodBodyPolicy, upstream: floodEvents(nil)})
		config := floodConfig(s, s.replicas[0].grpc)
		testbed.Contains(t, config, generated)
		s.startEnvoy(envoy, strings.Replace(config, generated, "per_try_idle_timeout: 0.5s", 1))
		s.send(request{line: "GET /items?events"})
		testbed.Equal(t, "responses that Envoy ended", s.stat("upstream_rq_per_try_idle_timeout"), 1)
	})
}
