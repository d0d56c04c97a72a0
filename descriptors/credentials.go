package descriptors

import (
	"regexp"
	"strings"

	"envoy-rls/jwtclaims"
)

var jwtShape = regexp.MustCompile(jwtclaims.Shape)

// hasAmbiguousCredential reports whether the application might read another JWT in the request than Envoy did.
// It would then serve one caller while another, or nobody, is charged.
func hasAmbiguousCredential(entries Entries) bool {
	if entries.Get(EntryOddAuthorization) != "" {
		return true
	}
	_, query, _ := strings.Cut(entries.Get(EntryPath), "?")
	header := entries.Get(EntryHasAuthorization)
	if query == "" || header == "" {
		return false
	}
	credentials, anyJWT := 0, false
	if header == "true" {
		credentials++
	}
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		if len(name) < len(TokenParameter) || unescape(name) != TokenParameter {
			continue
		}
		isJWT := jwtShape.MatchString(unescape(value))
		// Envoy's filters disagree on whether to undo escapes, which no JWT needs.
		if isJWT && strings.ContainsAny(parameter, "%+") {
			return true
		}
		credentials, anyJWT = credentials+1, anyJWT || isJWT
	}
	return credentials > 1 && (anyJWT || header == "true")
}
