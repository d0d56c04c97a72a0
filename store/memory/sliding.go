package memory

import (
	"sort"

	"envoy-rls/store"
)

// slidingLog has a slot for each cell of window/1000 that saw a hit, oldest first.
type slidingLog struct {
	slots []slot
	// base is the running total before the first slot. Totals may wrap; their differences do not.
	base int64
}

type slot struct {
	stamp, total int64
}

func (l *slidingLog) advance(b *store.Bucket, now int64) {
	horizon := now - b.Spec.Window.Microseconds()
	if len(l.slots) == 0 || l.slots[0].stamp > horizon {
		return
	}
	expired := sort.Search(len(l.slots), func(i int) bool { return l.slots[i].stamp > horizon })
	l.base = l.slots[expired-1].total
	l.slots = l.slots[expired:]
}

func (l *slidingLog) used() int64 {
	if len(l.slots) == 0 {
		return 0
	}
	return l.slots[len(l.slots)-1].total - l.base
}

func (l *slidingLog) add(b *store.Bucket, cost int64, _ store.Lease, now int64) {
	next := slot{now, l.base + l.used() + cost}
	if n := len(l.slots); n > 0 {
		newest := &l.slots[n-1]
		next.stamp = max(now, newest.stamp)
		if cell := b.Spec.Window.Milliseconds(); next.stamp/cell == newest.stamp/cell {
			*newest = next
			return
		}
	}
	l.slots = append(l.slots, next)
}

func (l *slidingLog) refund(cost int64, _ store.Lease) {
	kept := l.used() - cost
	if kept <= 0 {
		l.slots = nil
		return
	}
	last := l.reaching(kept)
	l.slots = l.slots[:last+1]
	l.slots[last].total = l.base + kept
}

func (l *slidingLog) returnOf(b *store.Bucket, amount int64) int64 {
	return l.slots[l.reaching(amount)].stamp + b.Spec.Window.Microseconds()
}

// reaching is the first slot with which the usage adds up to amount.
func (l *slidingLog) reaching(amount int64) int {
	return sort.Search(len(l.slots)-1, func(i int) bool { return l.slots[i].total-l.base >= amount })
}

func (l *slidingLog) bytes() int { return 32 + 16*cap(l.slots) }
