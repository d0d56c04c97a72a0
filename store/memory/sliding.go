package memory

// Twin: store/redis/script/lua/sliding.lua.

import (
	"slices"
	"sort"
	"unsafe"

	"envoy-rls/store"
)

// slidingLog lists the cells of window/1000 that saw a hit, oldest first.
type slidingLog struct {
	cells []cell
	// base is the running total before the first cell. Totals may wrap; their differences do not.
	base int64
}

type cell struct {
	stamp, total int64
}

func (l *slidingLog) advance(b *store.Bucket, now int64) {
	horizon := now - b.Spec.Window.Microseconds()
	if len(l.cells) == 0 || l.cells[0].stamp > horizon {
		return
	}
	expired := sort.Search(len(l.cells), func(i int) bool { return l.cells[i].stamp > horizon })
	l.base = l.cells[expired-1].total
	l.cells = l.cells[expired:]
}

func (l *slidingLog) used() int64 {
	if len(l.cells) == 0 {
		return 0
	}
	return l.cells[len(l.cells)-1].total - l.base
}

// reaching is the first cell with which the usage adds up to amount.
func (l *slidingLog) reaching(amount int64) int {
	return sort.Search(len(l.cells)-1, func(i int) bool { return l.cells[i].total-l.base >= amount })
}

func (l *slidingLog) returnOf(b *store.Bucket, amount int64) int64 {
	return l.cells[l.reaching(amount)].stamp + b.Spec.Window.Microseconds()
}

func (l *slidingLog) add(b *store.Bucket, cost int64, _ store.Lease, now int64) {
	next := cell{stamp: now, total: l.base + l.used() + cost}
	if n := len(l.cells); n > 0 {
		newest := &l.cells[n-1]
		// Stamps never go back, even if the clock does.
		next.stamp = max(now, newest.stamp)
		cellLength := b.Spec.Window.Microseconds() / store.CellsInWindow
		if next.stamp/cellLength == newest.stamp/cellLength {
			*newest = next
			return
		}
	}
	l.cells = append(l.cells, next)
}

// refund takes the cost from the cell that holds the instant chargedAt, or else the last, and then from older ones.
func (l *slidingLog) refund(b *store.Bucket, _ store.Lease, chargedAt, now int64) {
	if len(l.cells) == 0 || chargedAt+b.Spec.Window.Microseconds() <= now {
		return
	}
	charged := sort.Search(len(l.cells)-1, func(i int) bool { return l.cells[i].stamp >= chargedAt })
	usedUpToThere := l.cells[charged].total - l.base
	refunded := min(b.Cost, usedUpToThere)
	for i := charged + 1; i < len(l.cells); i++ {
		l.cells[i].total -= refunded
	}

	firstEmptied := 0
	if kept := usedUpToThere - refunded; kept > 0 {
		lastKept := sort.Search(charged, func(i int) bool { return l.cells[i].total-l.base >= kept })
		l.cells[lastKept].total = l.base + kept
		firstEmptied = lastKept + 1
	}
	l.cells = slices.Delete(l.cells, firstEmptied, charged+1)
}

func (l *slidingLog) bytes() int {
	return int(unsafe.Sizeof(*l)) + cap(l.cells)*int(unsafe.Sizeof(cell{}))
}
