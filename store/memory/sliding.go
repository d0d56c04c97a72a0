package memory

// Twin: store/redis/script/lua/sliding.lua.

import (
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

func (l *slidingLog) refund(cost int64, _ store.Lease) {
	kept := l.used() - cost
	if kept <= 0 {
		l.cells = nil
		return
	}
	last := l.reaching(kept)
	l.cells = l.cells[:last+1]
	l.cells[last].total = l.base + kept
}

func (l *slidingLog) bytes() int {
	return int(unsafe.Sizeof(*l)) + cap(l.cells)*int(unsafe.Sizeof(cell{}))
}
