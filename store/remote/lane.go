package remote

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
	debts debts
	// payable means that debts go with the next batch. Until then, only those go that its jobs would meet.
	payable bool
	payment *time.Timer
	condition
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

// ask returns by the job's deadline, and at once while the lane is shut.
func (l *lane) ask(j *job) outcome {
	now := time.Now()
	left := j.Deadline.Sub(now)
	if left <= 0 {
		return outcome{err: errDeadline}
	}
	// A job that is sent at the last moment would be answered too late, and take the place of one that would not.
	j.sendBy = j.Deadline.Add(-left / 4)
	if err := l.enqueue(j); err != nil {
		return outcome{err: err}
	}
	j.timer.Reset(left)
	defer j.timer.Stop()
	select {
	case o := <-j.outcomes:
		return o
	case <-j.timer.C:
	}
	if j.taken.CompareAndSwap(false, true) {
		return outcome{err: errDeadline}
	}
	return outcome{err: errDeadline, effect: pending}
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
	l.work.raise()
	return nil
}

// turnAway answers a job that is still in the queue, unless its caller has withdrawn it.
func turnAway(j *job, o outcome) {
	if j.taken.CompareAndSwap(false, true) {
		j.outcomes <- o
	}
}

// send makes one call after another. When a reply is late, another sender takes over and this one ends with the reply.
func (l *lane) send() {
	encoder := newEncoder(&l.store.keys, l.tag)
	var b batch
	for {
		allowance := l.fill(&b)
		if len(b.jobs) == 0 {
			select {
			case <-l.work:
				continue
			case <-l.store.closing.Done():
				return
			}
		}
		if late := l.roundTrip(&b, encoder, allowance); late {
			return
		}
	}
}

// fill moves the next batch out of the queue, and returns the time that the server has for it.
func (l *lane) fill(b *batch) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(b.jobs)
	b.jobs, b.serverIsFull = b.jobs[:0], errors.Is(l.fault, errFull)
	if l.isShut() {
		return 0
	}
	if l.payable && !b.serverIsFull {
		b.jobs = l.debts.takeAny(b.jobs, batchBuckets/2)
		l.payable = l.debts.count > 0
	}
	if len(l.queue) > 0 {
		l.takeJobs(b)
	}
	return l.allowance()
}

func (l *lane) takeJobs(b *batch) {
	now := time.Now()
	buckets, taken := len(b.jobs), 0
	for ; taken < len(l.queue) && buckets < batchBuckets; taken++ {
		j := l.queue[taken]
		if now.After(j.sendBy) {
			turnAway(j, outcome{err: errDeadline})
			continue
		}
		if result, known := l.store.refusals.sinceItBegan(j); known {
			turnAway(j, outcome{result: result})
			continue
		}
		if !b.serverIsFull && l.debts.count > 0 {
			// A caller whom this replica has refused must not pass because the store has yet to hear why.
			before := len(b.jobs)
			b.jobs = l.debts.takeOn(j.Buckets, b.jobs, batchBuckets-buckets)
			buckets += len(b.jobs) - before
			if buckets >= batchBuckets {
				break
			}
		}
		if j.taken.CompareAndSwap(false, true) {
			b.jobs = append(b.jobs, j)
			buckets += len(j.Buckets)
		}
	}
	l.queue = slices.Delete(l.queue, 0, taken)
}
