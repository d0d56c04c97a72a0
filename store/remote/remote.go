// Package remote decides operations with one Lua script, on any server that runs Redis's scripts.
// It has all that the redis and redisrest stores share: keys, batching, the breaker and health.
//
// It is exact across replicas, on the server's clock. A sliding bucket takes 13 bytes for each cell of
// window/1000 that saw a hit, and the other algorithms a few bytes. Every key expires.
package remote

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"sync"
	"time"

	"envoy-rls/store"
)

// DefaultPrefix starts every key unless Options says otherwise.
const DefaultPrefix = "envoy-rls"

// Options has a working zero value.
type Options struct {
	Prefix string
	// Secret keys the hash in every key. Replicas share buckets only under the same one.
	Secret  string
	Monitor store.Monitor
	// Clock replaces the server's clock.
	Clock func() time.Time
}

// Server is what a store tells this package about its kind of server.
type Server struct {
	Transport Transport
	// Sharded means that one call may name only keys of one hash tag.
	Sharded bool
	// IdleProbe is how long a healthy server may go unasked.
	IdleProbe time.Duration
}

// Store implements store.Store.
type Store struct {
	options   Options
	transport Transport
	keys      keyMaker
	// lanes has one lane for all tags, or on a sharded server one for each.
	lanes  []*lane
	health *health

	stopProbes context.CancelFunc
	probes     sync.WaitGroup
}

var validPrefix = regexp.MustCompile(`^[\w.:/-]{1,64}$`)

// Open takes over the server's transport. It does not wait for the server, which may come up later.
func Open(server Server, options Options) (*Store, error) {
	prefix := cmp.Or(options.Prefix, DefaultPrefix)
	if !validPrefix.MatchString(prefix) {
		return nil, errors.Join(
			errors.New("the key prefix must be up to 64 letters, digits and any of _ . : / -"), server.Transport.Close())
	}
	s := &Store{options: options, transport: server.Transport, keys: newKeyMaker(prefix, options.Secret)}
	lanes := 1
	if server.Sharded {
		lanes = len(tags)
	}
	s.health = newHealth(options.Monitor, lanes)
	for tag := range lanes {
		s.lanes = append(s.lanes, newLane(s, tag))
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopProbes = cancel
	for _, l := range s.lanes {
		s.probes.Go(func() { l.watch(ctx, server.IdleProbe) })
	}
	return s, nil
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.stopProbes()
	s.probes.Wait()
	return s.transport.Close()
}

var jobs = sync.Pool{New: func() any { return &job{done: make(chan struct{}, 1)} }}

// Decide implements store.Store.
func (s *Store) Decide(_ context.Context, op store.Op) (store.Result, error) {
	j := jobs.Get().(*job)
	defer func() {
		*j = job{done: j.done, digests: j.digests[:0]}
		jobs.Put(j)
	}()
	j.op = op
	lane, spread := s.lanes[0], false
	for i := range op.Buckets {
		d := s.keys.digest(&op.Buckets[i])
		j.digests = append(j.digests, d)
		spread = spread || i > 0 && s.laneOf(d) != lane
		lane = s.laneOf(d)
	}
	if spread {
		return s.decideAcrossLanes(op, j.digests)
	}
	return lane.do(j)
}

func (s *Store) laneOf(d digest) *lane { return s.lanes[d.tag()%len(s.lanes)] }
