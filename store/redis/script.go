package redis

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"strings"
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
