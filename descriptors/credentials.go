package descriptors

import (
	"iter"
	"strings"

	"envoy-rls/jwtclaims"
)

// TokenParameter is the query parameter that may hold a JWT, by RFC 6750.
const TokenParameter = "access_token"

// hasAmbiguousCredential reports whether the application might read another JWT in the request than Envoy did.
// It would then serve one caller while another, or nobody, is charged.
func hasAmbiguousCredential(entries Entries) bool {
	if entries.Get(EntryOddAuthorization) != "" {
		return true
	}
	_, query, _ := strings.Cut(entries.Get(EntryPath), "?")
	if query == "" {
		return false
	}
	switch entries.Get(EntryHasAuthorization) {
	case "":
		// The gateway takes no token from the query.
		return false
	case "true":
		return tokensIn(query).count > 0
	default:
		tokens := tokensIn(query)
		hasJWTAmongSeveral := tokens.anyJWT && tokens.count > 1
		return hasJWTAmongSeveral || tokens.anyEscapedJWT
	}
}

// TokensInQuery returns each value of TokenParameter in a path's query, with its escapes undone.
func TokensInQuery(path string) []string {
	_, query, _ := strings.Cut(path, "?")
	var tokens []string
	for parameter := range tokenParameters(query) {
		_, value, _ := strings.Cut(parameter, "=")
		tokens = append(tokens, unescape(value))
	}
	return tokens
}

// tokenParameters yields each as it is written, such as access%5Ftoken=abc.
func tokenParameters(query string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for parameter := range strings.SplitSeq(query, "&") {
			name, _, _ := strings.Cut(parameter, "=")
			isToken := len(name) >= len(TokenParameter) && unescape(name) == TokenParameter
			if isToken && !yield(parameter) {
				return
			}
		}
	}
}

// queryTokens describes the values of TokenParameter in a query.
type queryTokens struct {
	count  int
	anyJWT bool
	// anyEscapedJWT matters because Envoy's filters disagree on whether to undo escapes, which no JWT needs.
	anyEscapedJWT bool
}

func tokensIn(query string) queryTokens {
	var tokens queryTokens
	for parameter := range tokenParameters(query) {
		_, value, _ := strings.Cut(parameter, "=")
		tokens.count++
		if jwtclaims.ContainsJWT(unescape(value)) {
			tokens.anyJWT = true
			tokens.anyEscapedJWT = tokens.anyEscapedJWT || strings.ContainsAny(parameter, "%+")
		}
	}
	return tokens
}
