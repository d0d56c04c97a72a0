package descriptors

import (
	"encoding/hex"
	"path"
	"strings"
)

// readPath gives a request's path as servers may see it, in lower case and without query, parameters,
// empty segments or a final slash.
//
// Servers disagree on encoded slashes and dot segments. The resolved reading follows them; the literal one
// keeps them inside their segments. For nearly every path the two are the same.
func readPath(raw string) (resolved, literal string) {
	if end := strings.IndexAny(raw, "?#"); end >= 0 {
		raw = raw[:end]
	}
	if isPlain(raw) {
		raw = strings.TrimSuffix(raw, "/")
		return raw, raw
	}
	var segments strings.Builder
	for segment := range strings.SplitSeq(raw, "/") {
		if segment != "" {
			segments.WriteByte('/')
			segments.WriteString(literalSegment(segment))
		}
	}
	parts := strings.FieldsFunc(unescape(raw), func(r rune) bool { return r == '/' || r == '\\' })
	for i, part := range parts {
		parts[i] = foldSegment(part)
	}
	return strings.TrimSuffix(path.Clean("/"+strings.Join(parts, "/")), "/"), segments.String()
}

func isPlain(raw string) bool {
	for i := range len(raw) {
		c := raw[i]
		if c <= ' ' || c > '~' || 'A' <= c && c <= 'Z' || c == '%' || c == ';' || c == '\\' ||
			i > 0 && raw[i-1] == '/' && (c == '/' || c == '.') {
			return false
		}
	}
	return strings.HasPrefix(raw, "/")
}

func foldSegment(segment string) string {
	segment, _, _ = strings.Cut(segment, ";")
	return strings.ToLower(strings.TrimFunc(segment, func(r rune) bool { return r <= ' ' }))
}

// literalSegment is never empty, and has no slash.
func literalSegment(segment string) string {
	if folded := strings.ReplaceAll(foldSegment(unescape(segment)), "/", "%2f"); folded != "" {
		return folded
	}
	return ";"
}

// unescape keeps a malformed escape as it is. net/url would refuse the whole path, and so hide the good ones.
func unescape(text string) string {
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if longer, err := hex.AppendDecode(decoded, []byte(text[i+1:i+3])); err == nil {
				decoded, i = longer, i+2
				continue
			}
		}
		decoded = append(decoded, text[i])
	}
	return string(decoded)
}

// readHost drops letter case and a final dot, and whatever lenient servers take for a user or a port.
func readHost(raw string) string {
	raw = raw[strings.LastIndexByte(raw, '@')+1:]
	end := ":"
	if strings.HasPrefix(raw, "[") {
		raw, end = raw[1:], "]"
	}
	host, _, _ := strings.Cut(raw, end)
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
