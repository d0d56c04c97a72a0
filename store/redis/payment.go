package redis

import (
	"time"

	"envoy-rls/store"
)

// payAfter lets debts gather, so that a flood of remembered refusals costs the server a few calls a second.
const payAfter = 200 * time.Millisecond

// reconcile leaves the server with just the changes that are wanted of a job, whatever became of it.
// They were due at the given time, on the server's clock. It does not wait.
func (l *lane) reconcile(j *job, o outcome, wanted []bool, due time.Time) {
	if o.effect == pending {
		l.store.oweMore(1)
		l.store.background.Go(func() {
			defer l.store.oweMore(-1)
			l.reconcile(j, <-j.outcomes, wanted, due)
		})
		return
	}
	changed := o.changed(j)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, b := range j.Buckets {
		b.Owner = ""
		d := debt{bucket: b, lease: j.Lease, due: due}
		mayHaveChanged := o.effect == unconfirmed && j.earlier.changes(&b)
		switch {
		case mayHaveChanged && d.isRelease():
			// A release does no harm if it is made twice, or if the slot was never taken.
			d.bucket.Mode = store.Refund
			l.owe(d)
		case mayHaveChanged:
			l.store.lose(&b, store.Unconfirmed)
		case changed[i] && !wanted[i]:
			d.bucket.Mode, d.due = store.Refund, o.result.Now
			l.owe(d)
		case wanted[i] && !changed[i]:
			if b.Mode != store.Refund {
				d.bucket.Mode = store.Record
			}
			l.owe(d)
		}
	}
	if o.result.Remembered {
		l.payLater()
	} else {
		l.payNow()
	}
}

// The caller of owe, payNow and payLater holds the lane's lock.
func (l *lane) owe(d debt) {
	before := l.debts.count
	if !l.debts.add(d, l.store.serverTime()) {
		l.store.lose(&d.bucket, store.QueueFull)
	}
	l.store.oweMore(l.debts.count - before)
}

func (l *lane) payNow() {
	if l.debts.count > 0 {
		l.payable = true
		l.work.raise()
	}
}

func (l *lane) payLater() {
	if l.payment != nil || l.debts.count == 0 {
		return
	}
	l.payment = time.AfterFunc(payAfter, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.payment = nil
		l.payNow()
	})
}

// closeDebt reports whether a debt that was sent is done with: paid, or lost. No charge is ever sent twice.
func (l *lane) closeDebt(j *job, o *outcome) bool {
	d := debtOf(j)
	if o.effect == unconfirmed && !d.isRelease() {
		l.store.lose(&d.bucket, store.Unconfirmed)
	} else if !o.changed(j)[0] {
		return false
	}
	l.store.oweMore(-1)
	return true
}

func (l *lane) oweAgain(unpaid []*job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.debts.putBack(unpaid)
	l.payable = false
	l.payLater()
}

// giveUpDebts reports all that is still owed as lost.
func (l *lane) giveUpDebts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store.oweMore(-l.debts.count)
	l.debts.dropLapsed(l.store.serverTime())
	var unpaid batch
	l.debts.takeAny(&unpaid, l.debts.count)
	for _, j := range unpaid.jobs {
		l.store.lose(&j.Buckets[0], store.Stopped)
	}
}

func (s *Store) oweMore(change int) {
	if change != 0 {
		s.owed.Add(int64(change))
		s.observer.Owed(change)
	}
}

func (s *Store) lose(b *store.Bucket, cause store.LossCause) {
	if b.Label == nil {
		return
	}
	loss := store.Loss{Label: *b.Label, Cause: cause, Amount: b.Amount()}
	if b.Mode == store.Refund {
		loss.Amount = -loss.Amount
	}
	s.observer.Lost(loss)
}
