// Package bodycall names what Envoy tells the service about a body before it sends the body itself.
package bodycall

// The gRPC headers of the body stage's call. Filters from an earlier release send neither.
const (
	// HeaderSize is how many bytes of the body Envoy has received, whatever the client declared.
	HeaderSize = "x-envoy-rls-size"
	// HeaderLane repeats KeyLane.
	HeaderLane = "x-envoy-rls-lane"
)

// KeyLane is the dynamic metadata in which the limit stage says in which lane the caller's bodies wait.
const KeyLane = "lane"

// Small is the size of the largest body that counts as small.
const Small = 64 << 10
