package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// trip is a call that is out.
type trip struct {
	batch
	sentAt time.Time
	// allowance is how long its requests wait for the reply.
	allowance time.Duration
}

func (t *trip) overdueAt() time.Time { return t.sentAt.Add(t.allowance) }

// roundTrip gives each job of the batch its final outcome, however long that takes.
func (l *lane) roundTrip(t *trip, encoder *encoder) (late bool) {
	b, askedAt := &t.batch, l.store.now()
	a, err := l.exchange(l.store.closing, b, encoder)
	if errors.Is(err, errFull) && !b.serverIsFull {
		l.failed(err, t.sentAt)
		b.serverIsFull = true
		a, err = l.exchange(l.store.closing, b, encoder)
	}
	late, took := l.arrive(t), time.Since(t.sentAt)
	if !late {
		l.store.observer.RoundTrip(len(b.jobs), took, err)
	}

	if err != nil {
		if !late {
			l.failed(err, t.sentAt)
		}
		l.deliver(b, func(*job) outcome { return failedOutcome(err) })
		return late
	}
	l.answered(took)
	if !late {
		l.store.learnTime(a.now)
		l.store.refusals.learn(b, a, askedAt)
	}
	l.deliver(b, func(j *job) outcome { return a.next(j, b.serverIsFull) })
	return late
}

// arrive reports whether the lane has stopped waiting for the trip.
func (l *lane) arrive(t *trip) (late bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.out != t {
		return true
	}
	l.out = nil
	return false
}

func (l *lane) deliver(b *batch, outcomeOf func(*job) outcome) {
	var unpaid []*job
	for _, j := range b.jobs {
		o := outcomeOf(j)
		if !j.isDebt() {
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
		l.store.observer.Discarded(rule.Name)
	}
	return a, err
}
