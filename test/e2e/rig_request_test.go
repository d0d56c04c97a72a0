package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/test/testbed"
)

// request is GET /items from 127.0.0.1 unless it says otherwise.
type request struct {
	// line is a method and a target, which is sent as it is.
	line    string
	token   string
	headers http.Header
	body    string
	// unsized leaves out the body's Content-Length. Only such a body can have trailers.
	unsized  bool
	trailers http.Header
	// from is the last byte of the client's loopback address.
	from  byte
	http2 bool
}

const unknownLength = -1

// client has connections of its own, from the request's address and in its version of HTTP.
func (r request) client() *http.Client {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, max(r.from, 1))}}
	var protocols http.Protocols
	protocols.SetHTTP1(!r.http2)
	protocols.SetUnencryptedHTTP2(r.http2)
	return &http.Client{
		Transport: &http.Transport{DialContext: dialer.DialContext, Protocols: &protocols, MaxIdleConnsPerHost: 100},
		Timeout:   time.Minute,
	}
}

func (r request) build(ctx context.Context, gateway string, body io.Reader) (*http.Request, error) {
	method, target, _ := strings.Cut(cmp.Or(r.line, "GET /items"), " ")
	outgoing, err := http.NewRequestWithContext(ctx, method, "http://"+gateway, body)
	if err != nil {
		return nil, err
	}
	// Go sends an opaque path unchanged, but takes the start of one like //mcp for a host.
	outgoing.URL.Opaque, outgoing.URL.RawQuery, _ = strings.Cut(target, "?")
	if strings.HasPrefix(target, "//") {
		outgoing.URL.Opaque = "//" + gateway + outgoing.URL.Opaque
	}
	if r.headers != nil {
		outgoing.Header = r.headers.Clone()
		outgoing.Host = r.headers.Get("Host")
	}
	if r.unsized {
		// Go would leave an empty body out, and its trailers with it.
		outgoing.Body = io.NopCloser(body)
		outgoing.ContentLength = unknownLength
		outgoing.Trailer = r.trailers
	}
	if r.token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+r.token)
	}
	return outgoing, nil
}

// noResponse is the status of a request that ended in an error. Its body is then that error.
const noResponse = 0

type response struct {
	status  int
	headers http.Header
	body    string
}

// header joins repeats, so that comparing it also shows that there is just one.
func (r response) header(name string) string { return strings.Join(r.headers.Values(name), ", ") }

func (r response) remaining() string { return r.header("RateLimit-Remaining") }

// send uses a new connection.
func (s *stack) send(r request) response {
	client := r.client()
	defer client.CloseIdleConnections()
	return s.sendBy(client, r)
}

func (s *stack) sendBy(client *http.Client, r request) response {
	outgoing, err := r.build(s.t.Context(), s.gateway, strings.NewReader(r.body))
	if err != nil {
		return response{status: noResponse, body: err.Error()}
	}
	return exchange(client, outgoing)
}

func exchange(client *http.Client, outgoing *http.Request) response {
	incoming, err := client.Do(outgoing)
	if err != nil {
		return response{status: noResponse, body: err.Error()}
	}
	defer incoming.Body.Close()
	body, _ := io.ReadAll(incoming.Body)
	return response{status: incoming.StatusCode, headers: incoming.Header, body: string(body)}
}

// expect sends a request, and checks its status and its RateLimit-Remaining, which is "" if it has none.
func (s *stack) expect(r request, status int, remaining string) response {
	s.t.Helper()
	got := s.send(r)
	if got.status != status || got.remaining() != remaining {
		s.t.Errorf("%s %v: got %d with %q left, want %d with %q: %.300s",
			r.line, r.headers, got.status, got.remaining(), status, remaining, got.body)
	}
	return got
}

// awaitStatus repeats a request until it gets the status, for what Envoy settles after a response.
func (s *stack) awaitStatus(r request, status int) {
	s.t.Helper()
	testbed.Eventually(s.t, 5*time.Second, func() error {
		if got := s.send(r); got.status != status {
			return fmt.Errorf("%s gives %d, not %d", r.line, got.status, status)
		}
		return nil
	})
}

// streak is some responses in a row that have the same status.
type streak struct {
	count, status int
}

// sendInTurn sends a request so many times on one connection.
func (s *stack) sendInTurn(times int, r request) (streaks []streak) {
	client := r.client()
	defer client.CloseIdleConnections()
	for range times {
		status := s.sendBy(client, r).status
		if len(streaks) == 0 || streaks[len(streaks)-1].status != status {
			streaks = append(streaks, streak{status: status})
		}
		streaks[len(streaks)-1].count++
	}
	return streaks
}

// expectInTurn sends a request once for each response that is wanted.
func (s *stack) expectInTurn(what string, r request, want ...streak) {
	s.t.Helper()
	times := 0
	for _, w := range want {
		times += w.count
	}
	if got := s.sendInTurn(times, r); !slices.Equal(got, want) {
		s.t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// statusCounts has the number of responses for each status.
type statusCounts map[int]int

// expectAtOnce sends a request once for each response that is wanted, all at the same moment.
func (s *stack) expectAtOnce(what string, r request, want statusCounts) {
	s.t.Helper()
	times := 0
	for _, count := range want {
		times += count
	}
	if got := s.sendAtOnce(times, r); !maps.Equal(got, want) {
		s.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (s *stack) sendAtOnce(times int, r request) statusCounts {
	client := r.client()
	defer client.CloseIdleConnections()
	begin := make(chan struct{})
	statuses := make(chan int, times)
	for range times {
		go func() {
			<-begin
			statuses <- s.sendBy(client, r).status
		}()
	}
	close(begin)
	counts := statusCounts{}
	for range times {
		counts[<-statuses]++
	}
	return counts
}

// keepSending repeats a request from a few clients until stop is called, or for a minute at most.
func (s *stack) keepSending(r request) (stop func() statusCounts) {
	const clients = 8
	var stopped atomic.Bool
	var senders sync.WaitGroup
	var mu sync.Mutex
	counts := statusCounts{}
	deadline := time.Now().Add(time.Minute)
	for range clients {
		senders.Go(func() {
			client := r.client()
			defer client.CloseIdleConnections()
			for !stopped.Load() && time.Now().Before(deadline) {
				status := s.sendBy(client, r).status
				mu.Lock()
				counts[status]++
				mu.Unlock()
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	return func() statusCounts {
		stopped.Store(true)
		senders.Wait()
		return counts
	}
}
