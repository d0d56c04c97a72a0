package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const (
	costHeader = "X-Tokens-Used"
	// tickInterval is the time between the lines of a stream, whose last is lastLine.
	tickInterval = 50 * time.Millisecond
	lastLine     = "end"
	// ownQuota is what the application puts in RateLimit headers of its own.
	ownQuota = "777"
)

var quotaHeaders = []string{"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset"}

// scriptedApplication is sample.Echo, with more that a query can ask for:
//
//	wait=GATE    no response until the test opens that gate
//	stream=GATE  a line now and then until it does
//	say=TEXT     a body of unknown length, or one more line at a stream's end
//	trailer=N    a cost in a declared trailer, after either of those
//	size=N       a body of that declared length
//	to=PATH      a redirect
//	own          RateLimit headers of its own
//	drop         a closed connection and no response
//
// It echoes what is sent on a WebSocket.
type scriptedApplication struct {
	mu    sync.Mutex
	gates map[string]chan struct{}
	// arrivals and bodyBytes are by path. A body that is cut counts too.
	arrivals, bodyBytes map[string]int
}

func newScriptedApplication() *scriptedApplication {
	return &scriptedApplication{
		gates: map[string]chan struct{}{}, arrivals: map[string]int{}, bodyBytes: map[string]int{},
	}
}

func (a *scriptedApplication) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.add(a.arrivals, r.URL.Path, 1)
	if r.Header.Get("Upgrade") != "" {
		echoOnSocket(w)
		return
	}
	length, _ := io.Copy(io.Discard, r.Body)
	a.add(a.bodyBytes, r.URL.Path, int(length))

	query := r.URL.Query()
	if query.Has("wait") {
		select {
		case <-a.gate(query.Get("wait")):
		case <-r.Context().Done():
		}
	}
	if query.Has("own") {
		for _, name := range quotaHeaders {
			w.Header().Set(name, ownQuota)
		}
	}
	switch {
	case query.Has("drop"):
		panic(http.ErrAbortHandler)
	case query.Has("to"):
		w.Header().Set("Location", "http://"+r.Host+query.Get("to"))
		w.WriteHeader(http.StatusFound)
	case query.Has("size"):
		size, _ := strconv.Atoi(query.Get("size"))
		w.Header().Set("Content-Length", query.Get("size"))
		fmt.Fprint(w, strings.Repeat("x", size))
	case query.Has("stream") || query.Has("say"):
		a.stream(w, r)
	default:
		sample.Echo(w, r)
	}
}

func (a *scriptedApplication) stream(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Has("trailer") {
		w.Header().Set("Trailer", costHeader)
		defer w.Header().Set(costHeader, query.Get("trailer"))
	}
	writeLine(w, "start")
	for isOpen := query.Has("stream"); isOpen; {
		select {
		case <-time.After(tickInterval):
			writeLine(w, "tick")
		case <-a.gate(query.Get("stream")):
			isOpen = false
		case <-r.Context().Done():
			return
		}
	}
	writeLine(w, query.Get("say"))
	writeLine(w, lastLine)
}

func writeLine(w http.ResponseWriter, line string) {
	fmt.Fprintln(w, line)
	_ = http.NewResponseController(w).Flush()
}

func echoOnSocket(w http.ResponseWriter) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	_, _ = io.Copy(conn, buffered)
}

func (a *scriptedApplication) gate(name string) chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.gates[name] == nil {
		a.gates[name] = make(chan struct{})
	}
	return a.gates[name]
}

// openGate lets all requests end that wait there, now or later.
func (a *scriptedApplication) openGate(name string) { close(a.gate(name)) }

func (a *scriptedApplication) add(counts map[string]int, path string, amount int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts[path] += amount
	return counts[path]
}

func (a *scriptedApplication) arrivalsAt(path string) int  { return a.add(a.arrivals, path, 0) }
func (a *scriptedApplication) bodyBytesAt(path string) int { return a.add(a.bodyBytes, path, 0) }

func (a *scriptedApplication) awaitArrivals(t *testing.T, path string, want int) {
	t.Helper()
	testbed.Eventually(t, hangTimeout, func() error {
		if got := a.arrivalsAt(path); got != want {
			return fmt.Errorf("%d requests have arrived at %s, not %d", got, path, want)
		}
		return nil
	})
}
