package redis

import (
	"context"
	"errors"
	"sync"
	"time"

	"envoy-rls/store"
)

const (
	// probeEvery is how soon a lane is in use again once its server answers.
	probeEvery = 150 * time.Millisecond
	// probeWait allows for a new connection, which takes several round trips.
	probeWait = 2 * time.Second
	// mostSlack bounds the time that a slow server gets on top of the timeout.
	mostSlack = 1500 * time.Millisecond
)

// condition is what a lane knows of its server. The lane's lock guards it.
type condition struct {
	// fault is set by a call that fails, and cleared only by a probe. A probe writes and a refusal does not,
	// so refusals alone would succeed on a server that has become a replica or is full.
	fault error
	// failedOnce tells a lost connection, which costs one call, from a server that is gone.
	failedOnce    bool
	answeredAt    time.Time
	lastRoundTrip time.Duration
}

// isShut reports whether jobs are turned away. A server that is full can still refuse and refund.
func (c *condition) isShut() bool { return c.fault != nil && !errors.Is(c.fault, errFull) }

// allowance grows with the last round trip, since a server that is busy or far away is not down.
func (l *lane) allowance() time.Duration {
	return l.store.server.Timeout + min(2*l.lastRoundTrip, mostSlack)
}

func (l *lane) answered(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failedOnce, l.answeredAt, l.lastRoundTrip = false, time.Now(), took
}

func (l *lane) failed(err error, sentAt time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case errors.Is(err, store.ErrOverloaded):
		l.setFault(err)
	case l.answeredAt.After(sentAt):
		// A later call has shown that the server is there.
	case l.failedOnce:
		l.setFault(err)
	default:
		l.failedOnce = true
		l.alarm.raise()
	}
}

func (l *lane) mark(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setFault(err)
}

func (l *lane) setFault(err error) {
	if l.store.closing.Err() != nil {
		err = errClosed
	} else {
		l.store.health.report(l.tag, err)
	}
	l.fault = err
	if err != nil {
		l.alarm.raise()
	}
	if l.isShut() {
		for _, j := range l.queue {
			j.outcomes <- outcome{err: err}
		}
		l.queue = nil
	} else {
		l.payNow()
	}
}

// watch probes while anything is wrong, and otherwise now and then for the observer.
// It does not wait for one probe before the next, since a call into a broken network may hang for long.
func (l *lane) watch() {
	closing := l.store.closing.Done()
	if l.store.options.Observer != nil {
		l.alarm.raise()
	}
	for {
		var routine <-chan time.Time
		if l.store.options.Observer != nil {
			routine = time.After(l.store.server.ProbeEvery)
		}
		select {
		case <-closing:
			return
		case <-routine:
		case <-l.alarm:
		}
		l.store.background.Go(l.probe)
		select {
		case <-closing:
			return
		case <-time.After(probeEvery):
		}
		l.keepAlarmWhileFaulty()
	}
}

func (l *lane) keepAlarmWhileFaulty() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault != nil {
		l.alarm.raise()
	}
}

var probeRule = store.Spec{Name: "probe", Algorithm: store.Fixed, Window: time.Second}

func (l *lane) probe() {
	l.mu.Lock()
	wait := max(probeWait, l.allowance())
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(l.store.closing, wait)
	defer cancel()

	write := &job{Op: store.Op{Buckets: []store.Bucket{l.probeBucket(store.Record)}}}
	sentAt := time.Now()
	a, err := l.exchange(ctx, &batch{jobs: []*job{write}}, newEncoder(&l.store.keys, l.tag))
	took := time.Since(sentAt)
	l.store.observer.RoundTrip(1, took, err)
	if err != nil {
		l.failed(err, sentAt)
		return
	}
	l.store.learnTime(a.now)
	l.answered(took)
	l.mark(nil)
}

func (l *lane) probeBucket(mode store.Mode) store.Bucket {
	return store.Bucket{Spec: &probeRule, ID: store.ID{uint64(l.tag), 0}, Cost: 1, Mode: mode}
}

// tryOtherLanes gives each a call of its own, since they may lead to the server that has just gone silent.
// They then time out together, and not one after another under the requests that need them.
func (l *lane) tryOtherLanes() {
	for _, other := range l.store.lanes {
		if other != l {
			look := newJob(store.Op{Deadline: time.Now().Add(defaultWait)}, l.store.now())
			look.Buckets = append(look.Buckets, other.probeBucket(store.Peek))
			other.submit(look)
		}
	}
}

// health joins the faults of all lanes into one verdict, and tells the observer when that changes.
type health struct {
	observer store.Observer

	mu     sync.Mutex
	faults []error
	told   severity
}

type severity uint8

const (
	notYetKnown severity = iota
	well
	overloaded
	down
)

func severityOf(fault error) severity {
	switch {
	case fault == nil:
		return well
	case errors.Is(fault, store.ErrOverloaded):
		return overloaded
	default:
		return down
	}
}

// worse prefers an outage to overload, and either to nothing.
func worse(first, second error) error {
	if severityOf(second) > severityOf(first) {
		return second
	}
	return first
}

func (h *health) report(tag int, fault error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faults[tag] = fault
	for _, other := range h.faults {
		fault = worse(fault, other)
	}
	if severityOf(fault) != h.told {
		h.told = severityOf(fault)
		h.observer.Health(fault)
	}
}
