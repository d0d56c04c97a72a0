package descriptors

import (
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

// queryTokens describes the values of TokenParameter in a query.
type queryTokens struct {
	count  int
	anyJWT bool
	// anyEscapedJWT matters because Envoy's filters disagree on whether to undo escapes, which no JWT needs.
	anyEscapedJWT bool
}

func tokensIn(query string) queryTokens {
	var tokens queryTokens
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		if len(name) < len(TokenParameter) || unescape(name) != TokenParameter {
			continue
		}
		tokens.count++
		if jwtclaims.ContainsJWT(unescape(value)) {
			tokens.anyJWT = true
			tokens.anyEscapedJWT = tokens.anyEscapedJWT || strings.ContainsAny(parameter, "%+")
		}
	}
	return tokens
}
