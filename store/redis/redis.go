// Package redis decides operations with one Lua script, on any server that runs Redis's scripts.
// It has all that the redis and redisrest stores share: keys, batching, and what happens when the server fails.
//
// It is exact across replicas, on the server's clock. A sliding bucket takes 13 bytes for each cell of
// window/1000 that saw a hit, and the other algorithms a few bytes. Every key expires.
//
// decide.go has the life of an operation. A remembered refusal may answer it (refusals.go). Otherwise it waits in a
// lane (lane.go) for a round trip (roundtrip.go). What the server does not decide, this process may (local.go),
// and it then owes the server the difference (payment.go).
package redis

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/store"
)

// DefaultPrefix starts every key unless Options says otherwise.
const DefaultPrefix = "envoy-rls"

const (
	// Close goes on paying what is owed until nothing has been paid for closeWait, and for closeLimit at most.
	closeWait  = 2 * time.Second
	closeLimit = 15 * time.Second
)

var errClosed = errors.New("the store is closed")

// Options has a working zero value.
type Options struct {
	Prefix string
	// Secret keys the hash in every key. Replicas share buckets only under the same one.
	Secret   string
	Observer store.Observer
	// Clock replaces the server's clock.
	Clock func() time.Time
}

// Server is what a store tells this package about its kind of server.
type Server struct {
	Transport Transport
	// Sharded means that one call may name only keys of one hash tag.
	Sharded bool
	// Timeout is how long a server that was quick may stay silent before it counts as down.
	Timeout time.Duration
	// ProbeEvery is how often a healthy server is tried with a write, if there is an Observer.
	ProbeEvery time.Duration
}

// Store implements store.Store.
type Store struct {
	options  Options
	server   Server
	observer store.Observer
	keys     keyMaker
	// lanes has one lane for all tags, or on a sharded server one for each.
	lanes    []*lane
	health   *health
	refusals *refusals
	local    *local

	// serverAhead is the server's clock less this one's, as a time.Duration.
	serverAhead atomic.Int64
	// owed counts the debts, and the jobs that may turn out to leave one.
	owed atomic.Int64

	closing    context.Context
	close      context.CancelFunc
	background sync.WaitGroup
}

var validPrefix = regexp.MustCompile(`^[\w.:/-]{1,64}$`)

// Open takes over the server's transport. It does not wait for the server, which may come up later.
func Open(server Server, options Options) (*Store, error) {
	prefix := cmp.Or(options.Prefix, DefaultPrefix)
	if !validPrefix.MatchString(prefix) {
		err := errors.New("the key prefix must be up to 64 letters, digits and any of _ . : / -")
		return nil, errors.Join(err, server.Transport.Close())
	}
	lanes := 1
	if server.Sharded {
		lanes = len(tags)
	}
	s := &Store{
		options: options, server: server,
		observer: cmp.Or[store.Observer](options.Observer, noObserver{}),
		keys:     newKeyMaker(prefix, options.Secret),
	}
	s.health = &health{observer: s.observer, faults: make([]error, lanes)}
	s.refusals, s.local = newRefusals(s), newLocal(s.serverTime)
	s.closing, s.close = context.WithCancel(context.Background())
	for tag := range lanes {
		l := newLane(s, tag, maxDebts/lanes)
		s.lanes = append(s.lanes, l)
		s.background.Go(l.send)
		s.background.Go(l.watch)
	}
	return s, nil
}

// Identify implements store.Store.
func (s *Store) Identify(b *store.Bucket) store.ID { return s.keys.identify(b) }

// Close implements store.Store. It pays what is owed if the server takes it soon, and otherwise reports it as lost.
func (s *Store) Close() error {
	s.awaitPayment()
	s.close()
	for _, l := range s.lanes {
		l.mark(errClosed)
	}
	err := s.server.Transport.Close()
	s.background.Wait()
	for _, l := range s.lanes {
		l.giveUpDebts()
	}
	return err
}

func (s *Store) awaitPayment() {
	const pollEvery = 10 * time.Millisecond
	began, paidAt, owed := time.Now(), time.Now(), s.owed.Load()
	for owed > 0 && time.Since(paidAt) < closeWait && time.Since(began) < closeLimit {
		time.Sleep(pollEvery)
		left := s.owed.Load()
		if left < owed {
			paidAt = time.Now()
		}
		owed = left
	}
}

func (s *Store) now() time.Time {
	if s.options.Clock != nil {
		return s.options.Clock()
	}
	return time.Now()
}

// learnTime takes the time in a reply that has just come.
func (s *Store) learnTime(serverTime time.Time) {
	if s.options.Clock == nil {
		s.serverAhead.Store(int64(time.Until(serverTime)))
	}
}

// serverTime is an estimate, so that what a replica owes is dated by the server's clock and not by its own.
func (s *Store) serverTime() time.Time { return s.serverTimeAt(s.now()) }

func (s *Store) serverTimeAt(now time.Time) time.Time {
	return time.UnixMicro(now.Add(time.Duration(s.serverAhead.Load())).UnixMicro())
}

type noObserver struct{}

func (noObserver) RoundTrip(int, time.Duration, error) {}
func (noObserver) Health(error)                        {}
func (noObserver) Owed(int)                            {}
func (noObserver) Lost(store.Loss)                     {}
func (noObserver) Discarded(string)                    {}
