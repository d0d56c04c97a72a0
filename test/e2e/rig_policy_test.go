package e2e

import (
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/test/sample"
)

const (
	issuerName = "https://auth.example.com"
	// keysURL is replaced in a stack's policy by the URL of a local server.
	keysURL = issuerName + "/.well-known/jwks.json"
)

var (
	issuer = sample.NewIssuer(issuerName)
	// forger has the issuer's name and another key.
	forger = sample.NewIssuer(issuerName)
)

func tokenOf(user string) string { return issuer.Token(jwt.MapClaims{"sub": user}) }

// trustingIssuer is the start of a policy. It ends inside the identity section.
const trustingIssuer = `domain: test
identity:
  jwt: [{ issuer: '` + issuerName + `', audiences: [api], jwks: '` + keysURL + `' }]
`

const perUser = trustingIssuer + `
classes:
  api:
    routes: [/*]
    anonymous: visitors
    limits: [{ per: sub, limit: 60, window: 1m }]
  visitors:
    limits: [{ per: ip, limit: 5, window: 1m }]
`

var hundredAnHour = oneClass("limits: [{ per: sub or ip, limit: 100, window: 1h }]")

var oneAnHourClosed = oneClass("on_store_failure: closed, limits: [{ per: ip, limit: 1, window: 1h }]") + "\n"

// oneClass is a policy of two lines, whose only class takes every route.
func oneClass(settings string) string {
	return "domain: test\nclasses: { api: { routes: [/*], " + settings + " } }"
}

// withIdentitySetting adds a line to a policy's identity section.
func withIdentitySetting(policy, setting string) string {
	return strings.Replace(policy, "identity:\n", "identity:\n  "+setting+"\n", 1)
}

func toolCalls(token string, count int) request {
	return request{line: "POST /mcp", token: token, body: sample.ToolCalls("search", count)}
}

// paddedToolCall is one tool call of exactly so many bytes, nearly all in the costliest shape to parse.
func paddedToolCall(size int) string {
	const (
		head    = `{"pad":[`
		padding = `{},`
		tail    = `0],"id":1,"method":"tools/call"}`
	)
	room := size - len(head) - len(tail)
	return head + strings.Repeat(padding, room/len(padding)) + strings.Repeat(" ", room%len(padding)) + tail
}

func withHeader(name string, values ...string) request {
	return request{headers: http.Header{name: values}}
}

func forwardedFor(list string) request { return withHeader("X-Forwarded-For", list) }

// spellingsOf has the unusual ways to send a token that applications accept.
func spellingsOf(token string) []request {
	return []request{
		withHeader("Authorization", "bearer "+token),
		withHeader("Authorization", "BeArEr "+token),
		withHeader("Authorization", "DPoP "+token),
		withHeader("Authorization", "Bearer   "+token),
		{line: "GET /items?access_token=" + token},
	}
}
