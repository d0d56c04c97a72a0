package redis

import (
	"slices"
	"time"

	"envoy-rls/store"
)

const (
	// maxDebts bounds what a replica owes to about 40 MB. The lanes share it equally.
	maxDebts = 100_000
	// mergedSpans is into how many spans a window is cut. A bucket's charges within one span are one debt,
	// so usage that is paid late returns at most one span later than it would have.
	mergedSpans = 32
	// sweepEvery keeps a queue that stays full from being searched for each debt.
	sweepEvery = time.Second

	day = 24 * time.Hour
)

// debt is a Record or a Refund that the server has yet to get.
type debt struct {
	bucket store.Bucket
	lease  store.Lease
	// due is on the server's clock.
	due time.Time
}

func (d *debt) isRelease() bool { return d.bucket.Spec.Algorithm == store.InFlight }

// hasLapsed reports whether the usage that the debt is about has returned, so that paying it would change nothing.
func (d *debt) hasLapsed(now time.Time) bool {
	rule, age := d.bucket.Spec, now.Sub(d.due)
	switch rule.Algorithm {
	case store.TokenBucket:
		regained := float64(age) / float64(rule.Window) * float64(d.bucket.Limit)
		return regained >= float64(d.bucket.Cost)
	case store.Month, store.Year:
		// Their Window is the usual length, and some are a day longer.
		return age >= rule.Window+day
	default:
		return age >= rule.Window
	}
}

// absorb adds a later debt on the same bucket to this one, if they can be paid as one.
func (d *debt) absorb(later *debt) bool {
	rule := d.bucket.Spec
	switch {
	case d.bucket.Mode != later.bucket.Mode, d.isRelease():
		return false
	case d.bucket.Mode == store.Refund:
		if !d.due.Equal(later.due) {
			return false
		}
	case rule.Algorithm == store.TokenBucket:
		// The bucket regains from the first charge on, unless that has all come back.
		if d.hasLapsed(later.due) {
			*d = *later
			return true
		}
	case spanOf(rule, d.due) != spanOf(rule, later.due):
		return false
	case later.due.After(d.due):
		d.due = later.due
	}
	d.bucket.Cost = min(d.bucket.Cost+later.bucket.Cost, 2*store.MaxAmount)
	return true
}

// spanOf numbers the spans so that none crosses the end of a calendar window.
func spanOf(rule *store.Spec, instant time.Time) int64 {
	length := rule.Window / mergedSpans
	if rule.Algorithm == store.Aligned {
		length = rule.Window
	} else if rule.Algorithm.FollowsCalendar() {
		length = day
	}
	return instant.UnixMicro() / length.Microseconds()
}

func (d *debt) job() *job {
	return &job{Op: store.Op{Buckets: []store.Bucket{d.bucket}, Lease: d.lease}, due: d.due}
}

func debtOf(j *job) debt { return debt{j.Buckets[0], j.Lease, j.due} }

// debts is one lane's bounded queue of them. Those on one bucket keep their order.
type debts struct {
	byBucket    map[store.ID][]debt
	count, most int
	sweptAt     time.Time
	// mayHaveRefunds spares a search of the whole queue for each call to a full server.
	mayHaveRefunds bool
}

// add returns false when there is no room.
func (q *debts) add(d debt, now time.Time) bool {
	earlier := q.byBucket[d.bucket.ID]
	if len(earlier) > 0 && earlier[len(earlier)-1].absorb(&d) {
		return true
	}
	if q.count >= q.most && now.Sub(q.sweptAt).Abs() >= sweepEvery {
		q.dropLapsed(now)
	}
	if q.count >= q.most {
		return false
	}
	q.mayHaveRefunds = q.mayHaveRefunds || d.bucket.Mode == store.Refund
	q.set(d.bucket.ID, append(q.byBucket[d.bucket.ID], d))
	return true
}

// putBack returns debts that were taken and not paid, whether or not there is room.
func (q *debts) putBack(unpaid []*job) {
	for _, j := range slices.Backward(unpaid) {
		d := debtOf(j)
		q.mayHaveRefunds = q.mayHaveRefunds || d.bucket.Mode == store.Refund
		q.set(d.bucket.ID, slices.Insert(q.byBucket[d.bucket.ID], 0, d))
	}
}

func (q *debts) set(id store.ID, list []debt) {
	q.count += len(list) - len(q.byBucket[id])
	switch {
	case q.count == 0:
		// A map keeps its room, and a large empty one is slow to go through.
		q.byBucket = nil
	case len(list) == 0:
		delete(q.byBucket, id)
	case q.byBucket == nil:
		q.byBucket = map[store.ID][]debt{id: list}
	default:
		q.byBucket[id] = list
	}
}

func (q *debts) dropLapsed(now time.Time) {
	q.sweptAt = now
	for id, list := range q.byBucket {
		q.set(id, slices.DeleteFunc(list, func(d debt) bool { return d.hasLapsed(now) }))
	}
}

// takeAny adds up to so many debts to a batch.
func (q *debts) takeAny(b *batch, most int) {
	if b.serverIsFull && !q.mayHaveRefunds {
		return
	}
	end := len(b.jobs) + most
	for id := range q.byBucket {
		q.take(id, b, end)
		if len(b.jobs) == end {
			return
		}
	}
	q.mayHaveRefunds = false
}

// takeOn is takeAny for the debts on these buckets.
func (q *debts) takeOn(buckets []store.Bucket, b *batch, most int) {
	end := len(b.jobs) + most
	for i := range buckets {
		q.take(buckets[i].ID, b, end)
	}
}

// take stops at a charge that a full server would not take.
func (q *debts) take(id store.ID, b *batch, end int) {
	list := q.byBucket[id]
	for len(list) > 0 && len(b.jobs) < end && (!b.serverIsFull || list[0].bucket.Mode == store.Refund) {
		b.jobs = append(b.jobs, list[0].job())
		list = list[1:]
	}
	q.set(id, list)
}
