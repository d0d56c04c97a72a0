package redis

import (
	"fmt"
	"runtime"
	"slices"
	"time"
)

const (
	// lastLook is a moment more for a reply that is overdue. A process that was stopped or throttled sees its timers
	// run out before it sees the reply that came in time.
	lastLook = 2 * time.Millisecond
	// starvedAfter is how long a goroutine may wait for a processor before this process counts as short of CPU.
	starvedAfter = 20 * time.Millisecond
)

// watchdog ends the waits that run out. One timer serves the whole lane, and is moved only when a wait ends before it.
// A timer for each decision would add a tenth to its cost. The lane's lock guards it.
type watchdog struct {
	timer *time.Timer
	// checkAt is zero while the timer is not set.
	checkAt time.Time
}

func (l *lane) checkBy(instant time.Time) {
	if !l.checkAt.IsZero() && !instant.Before(l.checkAt) {
		return
	}
	l.checkAt = instant
	if l.timer == nil {
		l.timer = time.AfterFunc(time.Until(instant), l.check)
	} else {
		l.timer.Reset(time.Until(instant))
	}
}

func (l *lane) check() {
	now := time.Now()
	if overdue := l.endWaits(now); overdue {
		l.judgeSilence(now, isStarved())
	}
}

// endWaits lets go of the jobs whose time is up, and reports whether the reply to the call is overdue.
func (l *lane) endWaits(now time.Time) (overdue bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkAt = time.Time{}
	l.queue = slices.DeleteFunc(l.queue, func(j *job) bool {
		if now.Before(j.sendBy) {
			l.checkBy(j.sendBy)
			return false
		}
		j.outcomes <- outcome{err: errDeadline}
		return true
	})
	if l.out == nil {
		return false
	}
	for _, j := range l.out.jobs {
		if now.Before(j.Deadline) {
			l.checkBy(j.Deadline)
		} else {
			j.stopWaiting(errDeadline)
		}
	}
	if now.Before(l.out.overdueAt()) {
		l.checkBy(l.out.overdueAt())
		return false
	}
	return true
}

// isStarved goes to the back of the queue for a processor, where a goroutine with a reply to read would be waiting.
func isStarved() bool {
	time.Sleep(lastLook)
	queuedAt := time.Now()
	runtime.Gosched()
	return time.Since(queuedAt) > starvedAfter
}

// judgeSilence counts the server as down, unless the delay may be this process's own: a flood must not look like
// an outage. The requests go on, and the call stays out, since only its reply can say what was charged.
func (l *lane) judgeSilence(now time.Time, starved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.out
	if t == nil || now.Before(t.overdueAt()) {
		return
	}
	if starved {
		t.allowance = time.Since(t.sentAt) + l.store.server.Timeout
		l.checkBy(t.overdueAt())
		return
	}
	err := fmt.Errorf("timeout: no reply within %s", t.allowance.Round(time.Millisecond))
	l.store.observer.RoundTrip(len(t.jobs), t.allowance, err)
	l.setFault(err)
	for _, j := range t.jobs {
		j.stopWaiting(err)
	}
	l.out = nil
	l.store.background.Go(l.send)
	l.store.background.Go(l.tryOtherLanes)
}

func (j *job) stopWaiting(err error) {
	if !j.isDebt() && !j.isPending {
		j.isPending = true
		j.outcomes <- outcome{err: err, effect: pending}
	}
}
