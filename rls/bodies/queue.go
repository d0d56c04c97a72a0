package bodies

import (
	"context"
	"errors"
	"sync"
)

// errBacklog means that too many bodies wait already.
var errBacklog = errors.New("the queue is full")

// noLane is the lane of a call that names none. It may be anybody's, so it is not held to one caller's share.
const noLane = ""

// queueLimits bound a queue as a whole, and each lane in it.
type queueLimits struct {
	// places is how many bodies are read at once.
	places, lanePlaces int
	// backlog is how many bytes the open calls may hold without a place.
	backlog, laneBacklog int
}

// queue hands out places in order of arrival. A lane competes with only as many calls as it may have places,
// so the lanes take turns, however many calls one of them has waiting.
type queue struct {
	limits queueLimits
	places chan struct{}

	mu      sync.Mutex
	backlog int
	// lanes has only those with an open call.
	lanes map[string]*lane
}

type lane struct {
	places         chan struct{}
	calls, backlog int
}

func newQueue(limits queueLimits) *queue {
	return &queue{limits: limits, places: make(chan struct{}, limits.places), lanes: map[string]*lane{}}
}

// Turn is one call's stay in a queue. Only the call's own goroutine uses it.
type Turn struct {
	queue    *queue
	laneName string
	lane     *lane
	bytes    int
	// held is where the call has taken a place: in its lane, and then in the queue.
	held []chan struct{}
}

// join adds a call that holds so many bytes while it waits. The caller must leave afterwards, unless it fails.
func (q *queue) join(laneName string, bytes int) (*Turn, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[laneName]
	if l == nil {
		l = &lane{places: make(chan struct{}, q.placesOf(laneName))}
	}
	queueIsFull := q.backlog+bytes > q.limits.backlog
	laneIsFull := laneName != noLane && l.backlog+bytes > q.limits.laneBacklog
	if queueIsFull || laneIsFull {
		return nil, errBacklog
	}
	q.lanes[laneName] = l
	q.backlog += bytes
	l.backlog += bytes
	l.calls++
	return &Turn{queue: q, laneName: laneName, lane: l, bytes: bytes}, nil
}

func (q *queue) placesOf(laneName string) int {
	if laneName == noLane {
		return q.limits.places
	}
	return q.limits.lanePlaces
}

// TakePlace waits for a place, and fails only when ctx ends.
func (t *Turn) TakePlace(ctx context.Context) error {
	for _, places := range []chan struct{}{t.lane.places, t.queue.places} {
		select {
		case places <- struct{}{}:
			t.held = append(t.held, places)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// FreePlace may be called more than once.
func (t *Turn) FreePlace() {
	for _, places := range t.held {
		<-places
	}
	t.held = nil
}

// Leave frees the place, if the turn has one, and its share of the backlog.
func (t *Turn) Leave() {
	t.FreePlace()
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.backlog -= t.bytes
	t.lane.backlog -= t.bytes
	t.lane.calls--
	if t.lane.calls == 0 {
		delete(q.lanes, t.laneName)
	}
}
