package remote

import (
	"fmt"
	"slices"
	"time"
)

// lastLook is a moment more for whatever is overdue. A process that was starved or throttled sees its timers run out
// before it sees the reply that came in time, and that must not look like an outage.
const lastLook = 2 * time.Millisecond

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
	time.Sleep(lastLook)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkAt = time.Time{}
	if l.out != nil {
		l.checkTrip(l.out, now)
	}
	l.queue = slices.DeleteFunc(l.queue, func(j *job) bool {
		if now.Before(j.sendBy) {
			l.checkBy(j.sendBy)
			return false
		}
		j.outcomes <- outcome{err: errDeadline}
		return true
	})
}

// checkTrip lets requests go, and leaves the call out: only its reply can say what was charged.
func (l *lane) checkTrip(t *trip, now time.Time) {
	if now.Before(t.overdueAt()) {
		l.checkBy(t.overdueAt())
		for _, j := range t.jobs {
			if now.Before(j.Deadline) {
				l.checkBy(j.Deadline)
			} else {
				j.stopWaiting(errDeadline)
			}
		}
		return
	}
	err := fmt.Errorf("timeout: no reply within %s", t.allowance.Round(time.Millisecond))
	l.store.monitor.RoundTrip(len(t.jobs), t.allowance, err)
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
