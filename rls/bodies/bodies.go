// Package bodies bounds the memory that request bodies take. A protocol receives a body only once it has a place here.
package bodies

import "envoy-rls/envoy/chain"

// StreamWindow is how much of a call may arrive before the service asks for it. The rest waits in Envoy.
// The server must be set to it, or the bounds do not hold.
const StreamWindow = chain.SmallBody

const mebibyte = 1 << 20

var (
	smallLimits = queueLimits{places: 16, lanePlaces: 4, backlog: 64 * mebibyte, laneBacklog: 8 * mebibyte}
	largeLimits = queueLimits{places: 8, lanePlaces: 2, backlog: 64 * mebibyte, laneBacklog: 8 * mebibyte}
)

// Queues are those of one replica, for all its protocols. Small and large bodies wait apart, so neither delays the
// other.
type Queues struct {
	small, large *queue
}

// NewQueues returns empty queues.
func NewQueues() *Queues { return &Queues{small: newQueue(smallLimits), large: newQueue(largeLimits)} }

// Join adds a body of the announced size, and fails when too many wait already.
// The caller must then take a place before it receives the body, and leave once it has answered.
func (q *Queues) Join(lane string, size int) (*Turn, error) {
	if size > chain.SmallBody {
		return q.large.join(lane, StreamWindow)
	}
	return q.small.join(lane, size)
}
