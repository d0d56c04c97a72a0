package e2e

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"envoy-rls/test/testbed"
)

// bearer is a transport that adds its token to each request.
type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// agent is a real MCP client in session with a real server, through Envoy.
type agent struct {
	*mcp.ClientSession
	// calls counts those that reached the server.
	calls atomic.Int64
	// heardProgress gets a value when the client has a progress notification.
	heardProgress chan struct{}
}

func startAgent(t *testing.T, envoy envoyKind, policy string, claims jwt.MapClaims) *agent {
	a := &agent{heardProgress: make(chan struct{}, 1)}
	server := mcp.NewServer(&mcp.Implementation{Name: "server", Version: "1"}, nil)
	for _, name := range []string{"search", "list_documents"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, a.runTool)
	}
	upstream := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	s := start(t, setup{envoy: envoy, policy: policy, upstream: upstream})

	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) {
			a.heardProgress <- struct{}{}
		},
	})
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{
		Endpoint:   "http://" + s.gateway + "/mcp",
		HTTPClient: &http.Client{Transport: bearer(issuer.Token(claims))},
	}, nil)
	testbed.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() })
	a.ClientSession = session
	return a
}

// runTool holds its result back until the client has heard the progress, which it cannot if Envoy buffers the stream.
func (a *agent) runTool(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	a.calls.Add(1)
	token := r.Params.GetProgressToken()
	if token == nil {
		return &mcp.CallToolResult{}, nil, nil
	}
	progress := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1}
	if err := r.Session.NotifyProgress(ctx, progress); err != nil {
		return nil, nil, err
	}
	select {
	case <-a.heardProgress:
		return &mcp.CallToolResult{}, nil, nil
	case <-time.After(10 * time.Second):
		return nil, nil, errors.New("the progress did not arrive")
	}
}

func TestARealAgentsSessionSurvivesRefusals(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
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
	})
}

func TestARealAgentGetsARefusalAsAToolsError(t *testing.T) {
	onEveryEnvoy(t, func(t *testing.T, envoy envoyKind) {
		a := startAgent(t, envoy, testbed.Policy(t, "saas"), jwt.MapClaims{"sub": "alice", "org_id": "org"})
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
