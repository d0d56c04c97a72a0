package descriptors

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
)

// Route is one pattern of a class.
type Route struct {
	// Text is the pattern as written.
	Text  string
	Class *Class

	method   string
	segments []string
	subtree  bool
	place    yamlread.Place
}

// anySegment stands for {name}. No literal segment is empty.
const anySegment = ""

var (
	methods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE SEARCH REPORT " +
		"PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK")
	namedSegment = regexp.MustCompile(`^\{[\w-]+\}$`)
)

func parseRoute(text string) (*Route, error) {
	route, words := &Route{Text: text}, strings.Fields(text)
	if len(words) == 2 {
		route.method, words = strings.ToUpper(words[0]), words[1:]
		if !slices.Contains(methods, route.method) {
			return nil, fmt.Errorf("%s is not a method: %s", route.method, display.Suggest(route.method, methods[:7]))
		}
	}
	if len(words) != 1 || !strings.HasPrefix(words[0], "/") {
		return nil, errors.New("write a path that starts with /, after one method if any, such as GET /users/{id}")
	}
	pattern := words[0]
	if strings.ContainsAny(pattern, "?#;\\") {
		return nil, errors.New("requests are matched without a query or parameters: remove it from ?, #, ; or \\ on")
	}
	pattern, route.subtree = strings.CutSuffix(pattern, "/*")
	for segment := range strings.FieldsFuncSeq(pattern, func(r rune) bool { return r == '/' }) {
		switch {
		case namedSegment.MatchString(segment):
			route.segments = append(route.segments, anySegment)
		case strings.ContainsAny(segment, "*{}") || segment[0] == ':' || segment == "." || segment == "..":
			return nil, fmt.Errorf("the segment %q is neither plain text, nor {name} for one whole segment, nor a final /*", segment)
		default:
			route.segments = append(route.segments, literalSegment(segment))
		}
	}
	return route, nil
}

func (r *Route) catchesAll() bool { return r.subtree && len(r.segments) == 0 }

// router finds the most specific route, whatever order they were added in.
type router struct {
	anyHost routeNode
	hosts   map[string]*routeNode
}

type routeNode struct {
	children map[string]*routeNode
	// exact and subtree are by method, with "" for any.
	exact, subtree map[string]*Route
}

// add returns the route that already matches just the same requests, if there is one. An empty host is any host.
func (r *router) add(host string, route *Route) (taken *Route) {
	node := &r.anyHost
	if host != "" {
		node = childOf(&r.hosts, host)
	}
	for _, segment := range route.segments {
		node = childOf(&node.children, segment)
	}
	byMethod := &node.exact
	if route.subtree {
		byMethod = &node.subtree
	}
	if *byMethod == nil {
		*byMethod = map[string]*Route{}
	}
	if taken = (*byMethod)[route.method]; taken == nil {
		(*byMethod)[route.method] = route
	}
	return taken
}

func childOf(children *map[string]*routeNode, name string) *routeNode {
	if *children == nil {
		*children = map[string]*routeNode{}
	}
	if (*children)[name] == nil {
		(*children)[name] = &routeNode{}
	}
	return (*children)[name]
}

// target is what routes match on.
type target struct {
	host, method string
	// preflight matches only routes that name OPTIONS.
	preflight bool
}

// match takes a path from readPath.
func (r *router) match(t target, path string) *Route {
	if len(r.hosts) > 0 {
		if route := r.hosts[readHost(t.host)].match(t, path); route != nil {
			return route
		}
	}
	return r.anyHost.match(t, path)
}

func (n *routeNode) match(t target, path string) *Route {
	if n == nil {
		return nil
	}
	if path == "" {
		if route := t.pick(n.exact); route != nil {
			return route
		}
	} else if len(n.children) > 0 {
		segment, _, _ := strings.Cut(path[1:], "/")
		for _, name := range [...]string{segment, anySegment} {
			if route := n.children[name].match(t, path[1+len(segment):]); route != nil {
				return route
			}
		}
	}
	return t.pick(n.subtree)
}

func (t target) pick(byMethod map[string]*Route) *Route {
	if route := byMethod[t.method]; route != nil || t.preflight {
		return route
	}
	if t.method == http.MethodHead && byMethod[http.MethodGet] != nil {
		return byMethod[http.MethodGet]
	}
	return byMethod[""]
}
