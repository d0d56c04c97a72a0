package descriptors

import (
	"net/http"
	"strings"
)

// AnyHost is the host of a route that is not confined to one.
const AnyHost = ""

// Router finds the most specific route, whatever order they were added in. The zero value has no routes.
type Router struct {
	anyHost routeNode
	hosts   routeNodes
}

// routeNode is one segment of the tree of paths.
type routeNode struct {
	children routeNodes
	// exact has the routes that end here, and subtree those that go on with /*.
	exact, subtree routesByMethod
}

type (
	routeNodes     map[string]*routeNode
	routesByMethod map[string]*Route
)

// Add returns the route that already matches just the same requests, if there is one, and then adds nothing.
func (r *Router) Add(host string, route *Route) (earlier *Route) {
	node := &r.anyHost
	if host != AnyHost {
		node = r.hosts.ensure(host)
	}
	for _, segment := range route.segments {
		node = node.children.ensure(segment)
	}
	if route.isSubtree {
		return node.subtree.add(route)
	}
	return node.exact.add(route)
}

func (nodes *routeNodes) ensure(name string) *routeNode {
	if *nodes == nil {
		*nodes = routeNodes{}
	}
	if (*nodes)[name] == nil {
		(*nodes)[name] = &routeNode{}
	}
	return (*nodes)[name]
}

func (routes *routesByMethod) add(route *Route) (earlier *Route) {
	if *routes == nil {
		*routes = routesByMethod{}
	}
	earlier = (*routes)[route.method]
	if earlier == nil {
		(*routes)[route.method] = route
	}
	return earlier
}

// routeQuery is what routes match on.
type routeQuery struct {
	host, method string
	path         pathReadings
	// isPreflight makes the request match only routes that name OPTIONS.
	isPreflight bool
}

// match takes one of the query's readings of the path. The routes of the request's host come first.
func (r *Router) match(query routeQuery, path string) *Route {
	if len(r.hosts) > 0 {
		if route := r.hosts[NormalHost(query.host)].match(&query, path); route != nil {
			return route
		}
	}
	return r.anyHost.match(&query, path)
}

// match prefers a literal segment to {name}, and either to /*.
func (n *routeNode) match(query *routeQuery, path string) *Route {
	if n == nil {
		return nil
	}
	if route := n.matchWhole(query, path); route != nil {
		return route
	}
	return n.subtree.match(query)
}

func (n *routeNode) matchWhole(query *routeQuery, path string) *Route {
	if path == "" {
		return n.exact.match(query)
	}
	if len(n.children) == 0 {
		return nil
	}
	path = strings.TrimPrefix(path, "/")
	segment, _, _ := strings.Cut(path, "/")
	rest := path[len(segment):]
	if route := n.children[segment].match(query, rest); route != nil {
		return route
	}
	return n.children[anySegment].match(query, rest)
}

// match gives HEAD the route of GET, unless it has its own.
func (routes routesByMethod) match(query *routeQuery) *Route {
	if route := routes[query.method]; route != nil || query.isPreflight {
		return route
	}
	if query.method == http.MethodHead && routes[http.MethodGet] != nil {
		return routes[http.MethodGet]
	}
	return routes[anyMethod]
}
