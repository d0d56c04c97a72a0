package descriptors

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/display"
)

// Route is one pattern of a class.
type Route struct {
	// Text is the pattern as written.
	Text  string
	Class *Class

	method   string
	segments []string
	// isSubtree means that the pattern ends in /*.
	isSubtree bool
}

const (
	anyMethod = ""
	// anySegment stands for {name}. No literal segment is empty.
	anySegment = ""
)

var (
	commonMethods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS")
	rareMethods   = strings.Fields("CONNECT TRACE QUERY PURGE SEARCH REPORT " +
		"PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK")
	namedSegment = regexp.MustCompile(`^\{[\w-]+\}$`)
)

// ParseRoute reads a pattern such as "GET /users/{id}" or "/files/*". The route has no class yet.
func ParseRoute(text string) (*Route, error) {
	method, pattern, err := splitRoute(text)
	if err != nil {
		return nil, err
	}
	route := &Route{Text: text, method: method}
	pattern, route.isSubtree = strings.CutSuffix(pattern, "/*")
	for written := range strings.FieldsFuncSeq(pattern, func(r rune) bool { return r == '/' }) {
		segment, err := parseSegment(written)
		if err != nil {
			return nil, err
		}
		route.segments = append(route.segments, segment)
	}
	return route, nil
}

func splitRoute(text string) (method, pattern string, err error) {
	const methodAndPath = 2
	words := strings.Fields(text)
	if len(words) == methodAndPath {
		method = strings.ToUpper(words[0])
		words = words[1:]
		if !slices.Contains(commonMethods, method) && !slices.Contains(rareMethods, method) {
			return "", "", fmt.Errorf("%s is not a method: %s", method, display.Suggest(method, commonMethods))
		}
	}
	if len(words) != 1 || !strings.HasPrefix(words[0], "/") {
		return "", "", errors.New("write a path that starts with /, after one method if any, such as GET /users/{id}")
	}
	if strings.ContainsAny(words[0], `?#;\`) {
		return "", "", errors.New(`requests are matched without a query or parameters: remove it from ?, #, ; or \ on`)
	}
	return method, words[0], nil
}

func parseSegment(segment string) (string, error) {
	if namedSegment.MatchString(segment) {
		return anySegment, nil
	}
	// Other routers write a name as :id, or allow a pattern inside a segment.
	isOtherPattern := strings.ContainsAny(segment, "*{}") || strings.HasPrefix(segment, ":")
	isDots := segment == "." || segment == ".."
	if isOtherPattern || isDots {
		return "", fmt.Errorf(
			"the segment %q is neither plain text, nor {name} for one whole segment, nor a final /*", segment)
	}
	return literalSegment(segment), nil
}

// catchesAll is true for /*.
func (r *Route) catchesAll() bool { return r.isSubtree && len(r.segments) == 0 }
