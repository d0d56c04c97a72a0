package redis

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"envoy-rls/store"
)

const (
	// batchBuckets keeps one call, during which the server does nothing else, to a few milliseconds.
	batchBuckets = 512
	// maxQueued is the most jobs that wait in one lane.
	maxQueued = 16384
)

var (
	errQueueFull = fmt.Errorf("%w: %d decisions wait for it", store.ErrOverloaded, maxQueued)
	errDeadline  = fmt.Errorf("%w: it could not decide in time", store.ErrOverloaded)
)

// lane has one call to the server out at a time. Whatever queues meanwhile goes in the next, with no timer.
type lane struct {
	store *Store
	tag   int
	// work wakes the sender, and alarm the prober.
	work, alarm signal

	mu    sync.Mutex
	queue []*job
	// out is the call that the queue waits for.
	out   *trip
	debts debts
	// payable means that debts go with the next batch. Until then, only those go that its jobs would meet.
	payable bool
	payment *time.Timer
	condition
	watchdog
}

// signal wakes one goroutine, and never waits for it.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newLane(s *Store, tag, maxDebts int) *lane {
	return &lane{store: s, tag: tag, work: make(signal, 1), alarm: make(signal, 1), debts: debts{most: maxDebts}}
}

// submit puts the job's outcome in its channel by its deadline, and at once while the lane is shut.
func (l *lane) submit(j *job) {
	left := time.Until(j.Deadline)
	if left <= 0 {
		j.outcomes <- outcome{err: errDeadline}
		return
	}
	// A job that is sent at the last moment would be answered too late, and take the place of one that would not.
	j.sendBy = j.Deadline.Add(-left / 4)
	if err := l.enqueue(j); err != nil {
		j.outcomes <- outcome{err: err}
	}
}

func (l *lane) enqueue(j *job) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.isShut():
		return l.fault
	case len(l.queue) >= maxQueued:
		return errQueueFull
	}
	l.queue = append(l.queue, j)
	l.checkBy(j.sendBy)
	if l.out == nil {
		l.work.raise()
	}
	return nil
}

// send makes one call after another. When a reply is late, another sender takes over and this one ends with the reply.
func (l *lane) send() {
	encoder := newEncoder(&l.store.keys, l.tag)
	var t trip
	for {
		if !l.depart(&t) {
			select {
			case <-l.work:
				continue
			case <-l.store.closing.Done():
				return
			}
		}
		if late := l.roundTrip(&t, encoder); late {
			return
		}
	}
}

// depart moves the next batch out of the queue, and reports whether there is one.
func (l *lane) depart(t *trip) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(t.jobs)
	t.jobs, t.serverIsFull = t.jobs[:0], errors.Is(l.fault, errFull)
	if l.isShut() {
		return false
	}
	if l.payable {
		room := batchBuckets
		if len(l.queue) > 0 {
			room /= 2
		}
		l.debts.takeAny(&t.batch, room)
		l.payable = len(t.jobs) == room
	}
	l.takeJobs(&t.batch)
	if len(t.jobs) == 0 {
		return false
	}
	t.sentAt, t.allowance, l.out = time.Now(), l.allowance(), t
	l.checkBy(t.overdueAt())
	return true
}

func (l *lane) takeJobs(b *batch) {
	buckets, taken := len(b.jobs), 0
	for ; taken < len(l.queue) && buckets < batchBuckets; taken++ {
		j := l.queue[taken]
		if result, known := l.store.refusals.sinceItBegan(j); known {
			j.outcomes <- outcome{result: result}
			continue
		}
		if l.debts.count > 0 {
			// A caller whom this replica has refused must not pass because the store has yet to hear why.
			before := len(b.jobs)
			l.debts.takeOn(j.Buckets, b, batchBuckets-buckets)
			buckets += len(b.jobs) - before
			if buckets >= batchBuckets {
				break
			}
		}
		b.jobs = append(b.jobs, j)
		buckets += len(j.Buckets)
	}
	l.queue = slices.Delete(l.queue, 0, taken)
}
