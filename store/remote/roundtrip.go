package remote

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// lastLook is a moment more for a reply that is overdue. A process that was starved or throttled sees its timers
// run out before it sees the reply that came in time, and that must not look like an outage.
const lastLook = 5 * time.Millisecond

// trip is a call that is out.
type trip struct {
	lane      *lane
	batch     *batch
	allowance time.Duration

	mu             sync.Mutex
	finished, late bool
}

// roundTrip gives each job of the batch its final outcome, however long that takes.
func (l *lane) roundTrip(b *batch, encoder *encoder, allowance time.Duration) (late bool) {
	t := &trip{lane: l, batch: b, allowance: allowance}
	sentAt, askedAt := time.Now(), l.store.now()
	overdue := time.AfterFunc(allowance, t.stopWaiting)
	a, err := l.exchange(l.store.closing, b, encoder)
	if errors.Is(err, errFull) && !b.serverIsFull {
		l.failed(err, sentAt)
		b.serverIsFull = true
		a, err = l.exchange(l.store.closing, b, encoder)
	}
	overdue.Stop()
	late, took := t.finish(), time.Since(sentAt)
	if !late {
		l.store.monitor.RoundTrip(len(b.jobs), took, err)
	}

	if err != nil {
		if !late {
			l.failed(err, sentAt)
		}
		l.deliver(b, func(*job) outcome { return failedOutcome(err) })
		return late
	}
	l.answered(took)
	if !late {
		l.store.learnTime(a.now)
		l.store.refusals.learn(b, a.states, askedAt)
	}
	l.deliver(b, func(j *job) outcome { return a.next(j, b.serverIsFull) })
	return late
}

// stopWaiting lets the requests go, and leaves the call out: only its reply can say what was charged.
func (t *trip) stopWaiting() {
	time.Sleep(lastLook)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished {
		return
	}
	t.late = true
	err := fmt.Errorf("timeout: no reply within %s", t.allowance.Round(time.Millisecond))
	l := t.lane
	l.store.monitor.RoundTrip(len(t.batch.jobs), t.allowance, err)
	l.shut(err)
	for _, j := range t.batch.jobs {
		if j.outcomes != nil {
			j.outcomes <- outcome{err: err, effect: pending}
		}
	}
	l.store.background.Go(l.send)
}

func (t *trip) finish() (late bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finished = true
	return t.late
}

func (l *lane) deliver(b *batch, outcomeOf func(*job) outcome) {
	var unpaid []*job
	for _, j := range b.jobs {
		o := outcomeOf(j)
		if j.outcomes != nil {
			j.outcomes <- o
		} else if !l.closeDebt(j, &o) {
			unpaid = append(unpaid, j)
		}
	}
	if len(unpaid) > 0 {
		l.oweAgain(unpaid)
	}
}

// exchange makes a call and reads its reply.
func (l *lane) exchange(ctx context.Context, b *batch, encoder *encoder) (a answer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a call to the store panicked: %v", cause)
		}
	}()
	callerTime := ""
	if clock := l.store.options.Clock; clock != nil {
		callerTime = strconv.FormatInt(clock().UnixMicro(), 10)
	}
	keys, arguments := encoder.encode(b, callerTime)
	reply, err := run(ctx, l.store.server.Transport, keys, arguments)
	if err != nil {
		return answer{}, err
	}
	a, err = encoder.decode(b, reply)
	for _, rule := range a.discarded {
		l.store.monitor.Discarded(rule.Name)
	}
	return a, err
}
