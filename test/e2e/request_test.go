package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"envoy-rls/test/testbed"
)

// request is GET /items from 127.0.0.1 unless it says otherwise.
type request struct {
	// line is a method and a target, which is sent as it is.
	line, token, body string
	// from is the last byte of the client's loopback address.
	from    byte
	headers http.Header
	http2   bool
}

type response struct {
	status  int
	headers http.Header
	body    string
}

// header joins repeats, so that comparing it also shows that there is just one.
func (r response) header(name string) string { return strings.Join(r.headers.Values(name), ", ") }

func (r response) remaining() string { return r.header("RateLimit-Remaining") }

func (r request) client() *http.Client {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, max(r.from, 1))}}
	transport := &http.Transport{DialContext: dialer.DialContext, Protocols: new(http.Protocols), MaxIdleConnsPerHost: 100}
	transport.Protocols.SetHTTP1(!r.http2)
	transport.Protocols.SetUnencryptedHTTP2(r.http2)
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

// sendBy gives the status 0, with the error as the body, when there is no response.
func (s *stack) sendBy(client *http.Client, r request) response {
	method, target, _ := strings.Cut(cmp.Or(r.line, "GET /items"), " ")
	outgoing, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.gateway, strings.NewReader(r.body))
	if err != nil {
		return response{body: err.Error()}
	}
	outgoing.URL.Opaque, outgoing.URL.RawQuery, _ = strings.Cut(target, "?")
	if strings.HasPrefix(target, "//") {
		outgoing.URL.Opaque = "//" + s.gateway + outgoing.URL.Opaque
	}
	if r.headers != nil {
		outgoing.Header, outgoing.Host = r.headers.Clone(), r.headers.Get("Host")
	}
	if r.token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+r.token)
	}
	incoming, err := client.Do(outgoing)
	if err != nil {
		return response{body: err.Error()}
	}
	defer incoming.Body.Close()
	body, _ := io.ReadAll(incoming.Body)
	return response{incoming.StatusCode, incoming.Header, string(body)}
}

func (s *stack) send(r request) response {
	client := r.client()
	defer client.CloseIdleConnections()
	return s.sendBy(client, r)
}

// expect sends a request, and checks its status and what it says is left.
func (s *stack) expect(r request, status int, remaining string) response {
	s.t.Helper()
	got := s.send(r)
	if got.status != status || got.remaining() != remaining {
		s.t.Errorf("%s %v: got %d with %q left, want %d with %q: %.300s", r.line, r.headers, got.status, got.remaining(), status, remaining, got.body)
	}
	return got
}

// inTurn sends a request so many times on one connection, and spells the statuses as in "3×200 1×429".
func (s *stack) inTurn(times int, r request) string {
	client := r.client()
	defer client.CloseIdleConnections()
	var runs []string
	for sent, previous, run := 1, 0, 0; sent <= times; sent++ {
		status := s.sendBy(client, r).status
		if status != previous {
			runs, run = append(runs, ""), 0
		}
		previous, run = status, run+1
		runs[len(runs)-1] = fmt.Sprintf("%d×%d", run, status)
	}
	return strings.Join(runs, " ")
}

// atOnce sends a request so many times concurrently, and spells the statuses as in "map[200:3 429:1]".
func (s *stack) atOnce(times int, r request) string {
	client := r.client()
	defer client.CloseIdleConnections()
	var mu sync.Mutex
	var senders sync.WaitGroup
	statuses, begin := map[int]int{}, make(chan struct{})
	for range times {
		senders.Go(func() {
			<-begin
			status := s.sendBy(client, r).status
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	close(begin)
	senders.Wait()
	return fmt.Sprint(statuses)
}

// eventually repeats a request until it gets the status, for what Envoy settles after a response.
func (s *stack) eventually(r request, status int) {
	s.t.Helper()
	testbed.Eventually(s.t, 5*time.Second, func() error {
		if got := s.send(r); got.status != status {
			return fmt.Errorf("%s gives %d, not %d", r.line, got.status, status)
		}
		return nil
	})
}

func (s *stack) neverFailedOpen() {
	s.t.Helper()
	testbed.Equal(s.t, "Envoy's failure_mode_allowed", s.stat("failure_mode_allowed"), 0)
	testbed.Equal(s.t, "decisions without the store", s.metric("store_undecided_total"), 0)
}
