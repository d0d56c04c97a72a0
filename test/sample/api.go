package sample

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// API has an MCP server with the tool `hello` at /mcp, and Echo everywhere else.
func API() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "sample", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "hello", Description: "Says hello."}, sayHello)
	tools := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		// So that a curl line needs no headers but the token.
		r.Header.Set("Accept", "application/json, text/event-stream")
		r.Header.Set("Content-Type", "application/json")
		tools.ServeHTTP(w, r)
	})
	mux.HandleFunc("/", Echo)
	return mux
}

func sayHello(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello"}}}, nil, nil
}

// Echo answers with the method and path. The query can set a `delay`, a `status`, and `tokens` for x-tokens-used.
func Echo(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	query := r.URL.Query()
	if delay, err := time.ParseDuration(query.Get("delay")); err == nil {
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
		}
	}
	if tokens := query.Get("tokens"); tokens != "" {
		w.Header().Set("X-Tokens-Used", tokens)
	}
	w.Header().Set("Content-Type", "application/json")
	const highestStatus = 599
	status, _ := strconv.Atoi(query.Get("status"))
	if status >= http.StatusOK && status <= highestStatus {
		w.WriteHeader(status)
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"method": r.Method, "path": r.URL.Path})
}

// ToolCalls is a JSON-RPC body that calls a tool so many times, as a batch if more than once.
func ToolCalls(tool string, count int) string {
	messages := make([]string, count)
	for i := range messages {
		messages[i] = fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q}}`, i+1, tool)
	}
	if count == 1 {
		return messages[0]
	}
	return "[" + strings.Join(messages, ",") + "]"
}
