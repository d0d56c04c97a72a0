package remote

import (
	"context"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
	"strings"

	"envoy-rls/store"
)

//go:embed lua
var luaFiles embed.FS

var script, scriptSHA = assemble("prelude", "sliding", "counter", "tokenbucket", "leases", "decide")

func assemble(parts ...string) (source, sha string) {
	var text strings.Builder
	for _, part := range parts {
		content, err := luaFiles.ReadFile("lua/" + part + ".lua")
		if err != nil {
			panic(err)
		}
		text.Write(content)
	}
	sum := sha1.Sum([]byte(text.String()))
	return text.String(), hex.EncodeToString(sum[:])
}

// Call is one run of the script. All of it is ASCII.
type Call struct {
	// Command is EVALSHA or EVAL, and Script its first argument.
	Command, Script string
	Keys, Arguments []string
}

// Transport carries calls to a server.
type Transport interface {
	// Run sends the call at most once. An error from the server keeps the server's words.
	Run(ctx context.Context, call Call) ([]int64, error)
	Close() error
}

// run sends the script's text only when the server lacks it, which means that nothing was charged.
func run(ctx context.Context, transport Transport, keys, arguments []string) ([]int64, error) {
	reply, err := transport.Run(ctx, Call{"EVALSHA", scriptSHA, keys, arguments})
	if err != nil && strings.Contains(err.Error(), "NOSCRIPT") {
		reply, err = transport.Run(ctx, Call{"EVAL", script, keys, arguments})
	}
	// A cluster is moving the slot to another shard. Nothing ran, and nothing is wrong.
	if err != nil && strings.HasPrefix(err.Error(), "TRYAGAIN") {
		return nil, store.ErrOverloaded
	}
	if err != nil && strings.Contains(err.Error(), "NOPERM") {
		err = fmt.Errorf("the Redis user needs EVALSHA, EVAL and the commands in docs/stores.md: %w", err)
	}
	return reply, err
}
