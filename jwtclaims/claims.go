// Package jwtclaims turns a token's claims into a caller, and verifies tokens for gateways that cannot.
package jwtclaims

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Issuer is a trusted source of tokens.
type Issuer struct {
	// Name is the value of the iss claim.
	Name string
	// Audiences has at least one element. A token must name one of them.
	Audiences []string
	// Exactly one of KeysURL and KeysFile locates the key set. KeysFile is an absolute path.
	KeysURL, KeysFile string
}

// Path leads to a claim, one element for each level of nesting.
type Path []string

// Source says which claims give an entry its value. The first that is present wins.
type Source struct {
	Entry string
	Paths []Path
}

// Caller is the identity that a token proves, by entry name.
type Caller map[string]string

// CallerOf reads a JSON claim set. Values are spelled as Envoy spells them, so both find the same buckets:
// a string as it is, and a number, a boolean or a list as JSON.
func CallerOf(claims json.RawMessage, sources []Source) Caller {
	caller := make(Caller, len(sources))
	for _, source := range sources {
		for _, path := range source.Paths {
			if value := lookup(claims, path); value != "" {
				caller[source.Entry] = value
				break
			}
		}
	}
	return caller
}

func lookup(value json.RawMessage, path Path) string {
	for _, name := range path {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return ""
		}
		value = object[name]
	}
	return textOf(value)
}

// WrapperKey is the one key of the JSON object in which Envoy sends a claim that it has no other way to keep whole.
const WrapperKey = "envoy-rls"

// IsWrapped reports whether Envoy sends the entry in that wrapper, which it needs for a name with a colon.
// It then wraps all of the entry's claims, so that no claim's own text can pass for a wrapper.
func (s Source) IsWrapped() bool {
	return slices.ContainsFunc(s.Paths, Path.hasColon)
}

// WrapsPlainNames reports whether one of the claims that are wrapped would not need it by itself.
func (s Source) WrapsPlainNames() bool {
	return s.IsWrapped() && slices.ContainsFunc(s.Paths, func(p Path) bool { return !p.hasColon() })
}

func (p Path) hasColon() bool {
	return slices.ContainsFunc(p, func(name string) bool { return strings.Contains(name, ":") })
}

// Unwrap takes a claim out of the wrapper.
func Unwrap(value string) string {
	var wrapper map[string]json.RawMessage
	if json.Unmarshal([]byte(value), &wrapper) != nil || wrapper[WrapperKey] == nil {
		return value
	}
	return textOf(wrapper[WrapperKey])
}

// textOf spells a JSON value as an entry does.
func textOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return InDigits(string(value))
}

// InDigits undoes the exponent with which Envoy writes a round number, as in 1e+06. Any other text stays as it is.
func InDigits(value string) string {
	const exponentLength = len("e+06")
	if len(value) <= exponentLength || !strings.HasPrefix(value[len(value)-exponentLength:], "e+") {
		return value
	}
	number, err := strconv.ParseFloat(value, 64)
	if err != nil || strconv.FormatFloat(number, 'e', -1, 64) != value {
		return value
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// Values splits the value of an entry that may hold a JSON list.
func Values(value string) []string {
	var items []json.RawMessage
	if !strings.HasPrefix(value, "[") || json.Unmarshal([]byte(value), &items) != nil {
		return []string{value}
	}
	values := make([]string, len(items))
	for i, item := range items {
		values[i] = textOf(item)
	}
	return values
}
