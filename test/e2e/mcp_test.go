package e2e

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

func toolCalls(token string, count int) request {
	return request{line: "POST /mcp", token: token, body: sample.ToolCalls("search", count)}
}

func TestBatchesAreAdmittedOrRefusedWhole(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: testbed.Policy(t, "mcp-server")})
		alice := issuer.Token(jwt.MapClaims{"sub": "alice", "org_id": "first"})
		tooLarge := s.expect(toolCalls(alice, 61), 400, "60")
		testbed.Contains(t, tooLarge.body, `"code":-32600`, "61", "60", "split", `"id":null`)
		testbed.Equal(t, "its wait", tooLarge.header("Retry-After"), "")
		s.expect(toolCalls(alice, 30), 200, "30")
		refusal := s.expect(toolCalls(alice, 40), 429, "30")
		testbed.Contains(t, refusal.body, `"code":429`, `"retry_after":`+refusal.header("Retry-After"))
		testbed.Equal(t, "its type", refusal.header("Content-Type"), "application/json")
		rejected := toolCalls(issuer.Token(jwt.MapClaims{"sub": "alice", "org_id": "second"}), 30)
		rejected.line += "?status=400"
		s.expect(rejected, 400, "0")
		testbed.Contains(t, s.expect(toolCalls(alice, 1), 429, "0").body, `"id":1,`)

		for _, method := range []string{"initialize", "tools/list", "ping", "notifications/initialized"} {
			s.expect(request{line: "POST /mcp", token: alice, body: `{"jsonrpc":"2.0","method":"` + method + `"}`}, 200, "")
		}
		for _, line := range []string{"GET /mcp", "DELETE /mcp", "POST /mcp"} {
			s.expect(request{line: line, token: alice}, 200, "")
		}
		s.expect(toolCalls(issuer.Token(jwt.MapClaims{"org_id": "first"}), 2), 200, "58")
		s.expect(toolCalls(issuer.Token(nil), 1), 200, "")

		limited := func(status int) func(events.Line) bool {
			return func(e events.Line) bool {
				return e.Kind == events.RateLimited && e.HTTPStatus == status && e.UserID == "alice"
			}
		}
		awaitEvents(t, s.output, 2, limited(429))
		awaitEvents(t, s.output, 1, limited(400))
		awaitEvents(t, s.output, 62, func(e events.Line) bool { return e.Kind == events.ToolCallRequest && e.ToolName == "search" })
		awaitEvents(t, s.output, 1, func(e events.Line) bool { return e.Kind == events.IdentityMissing })
	})
}

func TestAnOrganisationsCeilingAndSessions(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: testbed.Policy(t, "saas")})
		member := func(user int) string { return issuer.Token(jwt.MapClaims{"sub": strconv.Itoa(user), "org_id": "org"}) }
		for user := range 10 {
			s.expect(toolCalls(member(user), 60), 200, "0")
		}
		testbed.Equal(t, "the ceiling", s.expect(toolCalls(member(10), 2), 429, "0").header("RateLimit-Limit"), "600")
		testbed.Contains(t, s.expect(toolCalls(member(10), 1), 200, "0").body, `"isError":true`)
		s.awaitUsed("sub_tools_call_1m", 0, "sub=10")
		initialize := request{line: "POST /mcp", token: member(0), body: `{"jsonrpc":"2.0","id":1,"method":"initialize"}`}
		testbed.Equal(t, "sessions", s.inTurn(31, initialize), "30×200 1×429")
	})
}

func TestRetryAfterIsTrue(t *testing.T) {
	t.Parallel()
	s := start(t, setup{envoy: newestEnvoy, policy: strings.Replace(testbed.Policy(t, "mcp-server"), "limit: 60, window: 60s", "limit: 60, window: 4500ms", 1)})
	alice := tokenOf("alice")
	s.expect(toolCalls(alice, 30), 200, "30")
	charged := time.Now()
	seconds, _ := strconv.Atoi(s.expect(toolCalls(alice, 40), 429, "30").header("Retry-After"))
	promised := time.Now().Add(time.Duration(seconds) * time.Second)
	if soonest := charged.Add(time.Duration(seconds-1) * time.Second); seconds < 1 || soonest.After(charged.Add(4500*time.Millisecond)) {
		t.Errorf("Retry-After is %d, and a second less would do", seconds)
	}
	time.Sleep(time.Until(charged.Add(3 * time.Second)))
	s.expect(toolCalls(alice, 40), 429, "30")
	time.Sleep(time.Until(promised))
	s.expect(toolCalls(alice, 40), 200, "20")
}

func TestNoSpellingGetsAToolCallThrough(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		var arrived atomic.Int64
		s := start(t, setup{envoy: envoy, policy: testbed.Policy(t, "mcp-server"), upstream: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); len(body) > 0 {
				arrived.Add(1)
			}
		})})
		alice, call := tokenOf("alice"), sample.ToolCalls("search", 1)
		s.expect(toolCalls(alice, 60), 200, "0")
		var attempts []request
		for _, body := range []string{
			`{"\u006dethod":"tools\/\u0063all"}`, `{"METHOD":"tools/call"}`, `{"method":"tools/call","method":"ping"}`, "\ufeff" + call,
			`{"method":"ping"} ` + call, `[[` + call + `]]`, call + "garbage", `/**/` + call, "{\"x\":\"\xff\",\"method\":\"tools/call\"}",
		} {
			attempts = append(attempts, request{line: "POST /mcp", token: alice, body: body})
		}
		for _, line := range []string{
			"POST /MCP", "POST /mcp/", "POST //mcp", "POST /%6dcp", "POST /mcp;x", "POST /a%2f..%2fmcp", "POST /a/../mcp", "POST /mcp?x", "POST /a/..;/mcp", "post /mcp",
		} {
			attempts = append(attempts, request{line: line, token: alice, body: call}, request{line: line, token: alice, body: call, http2: true})
		}
		for _, headers := range []http.Header{
			{"Content-Type": {"text/plain\xff"}}, {"Content-Encoding": {"gzip"}}, {"Content-Type": {"application/json; charset=utf-7"}},
			{"Upgrade": {"websocket"}, "Connection": {"upgrade"}}, {"Upgrade": {"h2c"}, "Connection": {"upgrade"}}, {"Upgrade": {"websocket"}},
			{"X-Envoy-Auth-Partial-Body": {"false"}}, {"Mcp-Method": {"ping"}}, {"Content-Type": {"application/grpc"}},
		} {
			attempts = append(attempts, request{line: "POST /mcp", token: alice, body: call, headers: headers})
		}
		bare := func(value string) request { return request{headers: http.Header{"Authorization": {value}}} }
		for _, r := range append(spellingsOf(alice), bare(alice), bare("Bearer\t"+alice), bare("Bearer "+alice+" x"), bare("Bearer "+alice+"="), bare("Bearer"+alice),
			request{line: "GET /items?access_token=%20" + alice}, request{line: "GET /items?a=b&access%5Ftoken=%65" + alice[1:]}) {
			r.line, r.body = strings.Replace(cmp.Or(r.line, "GET /items"), "GET /items", "POST /mcp", 1), call
			attempts = append(attempts, r)
		}
		for _, r := range attempts {
			if got := s.send(r); arrived.Swap(1) != 1 || got.status == 0 {
				t.Errorf("%.60s %.80q %.40q gave %d: %s", r.line, r.headers, r.body, got.status, got.body)
			}
		}
		testbed.Contains(t, s.expect(request{line: "POST /mcp", token: alice, body: "{"}, 400, "").body, `"code":-32700`)
		s.neverFailedOpen()
	})
}

// padded is one tool call of exactly so many bytes, nearly all in the costliest shape to parse.
func padded(size int) string {
	const head, tail = `{"pad":[`, `0],"id":1,"method":"tools/call"}`
	room := size - len(head) - len(tail)
	return head + strings.Repeat("{},", room/3) + strings.Repeat(" ", room%3) + tail
}

func TestLargeBodies(t *testing.T) {
	for _, envoy := range []string{oldestEnvoy, newestEnvoy} {
		t.Run(envoy, func(t *testing.T) {
			s := start(t, setup{envoy: envoy, policy: testbed.Policy(t, "mcp-server")})
			alice := tokenOf("alice")
			largest := request{line: "POST /mcp", token: alice, body: padded(4 << 20)}
			s.expect(largest, 200, "59")
			largest.http2 = true
			s.expect(largest, 200, "58")
			for _, http2 := range []bool{false, true} {
				s.expect(request{line: "POST /mcp", token: alice, body: padded(4<<20 + 1), http2: http2}, 413, "")
			}
			s.expect(toolCalls(alice, 55), 200, "3")
			largest.http2 = false
			testbed.Equal(t, "64 at once", s.atOnce(64, largest), "map[200:3 429:61]")
			for _, r := range s.replicas {
				if usage, err := r.Usage(); err != nil || usage.PeakResident > 512<<20 {
					t.Errorf("a replica took %d MiB: %v", usage.PeakResident>>20, err)
				} else {
					t.Logf("a replica took %d MiB", usage.PeakResident>>20)
				}
			}
		})
	}
}

// Envoy stops reading a body that fills its buffer during the limit call, and must start again afterwards.
func TestABodyThatArrivesDuringTheLimitCall(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		policy := strings.Replace(testbed.Policy(t, "mcp-server"), "      - { per: sub or", "      - { per: sub, limit: 1000, window: 1m }\n      - { per: sub or", 1)
		s := start(t, setup{envoy: envoy, policy: policy, generate: []string{"--max-body", "2MiB"}})
		for _, http2 := range []bool{false, true} {
			for size, want := range map[int]string{2 << 20: "map[200:4]", 2<<20 + 1: "map[413:4]", 7 << 20: "map[413:4]"} {
				signal(t, s.redis.Process, syscall.SIGSTOP)
				time.AfterFunc(300*time.Millisecond, func() { _ = s.redis.Signal(syscall.SIGCONT) })
				testbed.Equal(t, strconv.Itoa(size), s.atOnce(4, request{line: "POST /mcp", token: tokenOf("alice"), body: padded(size), http2: http2}), want)
			}
		}
	})
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// agent is a real MCP client in session with a real server, through Envoy.
type agent struct {
	*mcp.ClientSession
	calls atomic.Int64
}

func startAgent(t *testing.T, envoy, policy string, claims jwt.MapClaims) *agent {
	a, heard := &agent{}, make(chan struct{}, 1)
	server := mcp.NewServer(&mcp.Implementation{Name: "server", Version: "1"}, nil)
	for _, name := range []string{"search", "list_documents"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			a.calls.Add(1)
			// The result waits until the client has heard the progress, which it cannot if Envoy buffers the stream.
			if token := r.Params.GetProgressToken(); token != nil {
				if err := r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1}); err != nil {
					return nil, nil, err
				}
				select {
				case <-heard:
				case <-time.After(10 * time.Second):
					return nil, nil, errors.New("the progress did not arrive")
				}
			}
			return &mcp.CallToolResult{}, nil, nil
		})
	}
	s := start(t, setup{envoy: envoy, policy: policy, upstream: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)})
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { heard <- struct{}{} },
	})
	var err error
	a.ClientSession, err = client.Connect(t.Context(), &mcp.StreamableClientTransport{
		Endpoint: "http://" + s.gateway + "/mcp", HTTPClient: &http.Client{Transport: bearer(issuer.Token(claims))},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func TestARealAgent(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		a := startAgent(t, envoy, testbed.Policy(t, "mcp-server"), jwt.MapClaims{"sub": "alice"})
		streamed := &mcp.CallToolParams{Name: "search", Meta: mcp.Meta{"progressToken": "p"}}
		if result, err := a.CallTool(t.Context(), streamed); err != nil || result.IsError {
			t.Fatalf("a call with progress: %v, %v", result, err)
		}
		refusals := 0
		for range 99 {
			if _, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: "search"}); err != nil {
				refusals++
			}
		}
		testbed.Equal(t, "calls run", a.calls.Load(), 60)
		testbed.Equal(t, "calls refused", refusals, 40)
		if _, err := a.ListTools(t.Context(), nil); err != nil {
			t.Errorf("the session did not survive: %v", err)
		}

		a = startAgent(t, envoy, testbed.Policy(t, "saas"), jwt.MapClaims{"sub": "alice", "org_id": "org"})
		for call := 1; call <= 13; call++ {
			result, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: "list_documents"})
			if err != nil || result.IsError != (call == 13) {
				t.Fatalf("call %d at a price of 5: %v, %v", call, result, err)
			}
			if result.IsError {
				testbed.Contains(t, result.Content[0].(*mcp.TextContent).Text, "Retry in ", " seconds")
			}
		}
	})
}
