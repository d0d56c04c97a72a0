package memory

// Twin: store/redis/script/lua/counter.lua.

import (
	"time"
	"unsafe"

	"envoy-rls/store"
)

// counter is usage that all returns at the end of one window.
type counter struct {
	usage, endsAt int64
}

// nextPeriod is the midnight at which the next week, month or year starts.
func nextPeriod(algorithm store.Algorithm, today time.Time) time.Time {
	const daysInWeek = 7
	year, month, day := today.Date()
	switch algorithm {
	case store.Week:
		daysSinceMonday := int(today.Weekday()-time.Monday+daysInWeek) % daysInWeek
		return time.Date(year, month, day+daysInWeek-daysSinceMonday, 0, 0, 0, 0, time.UTC)
	case store.Month:
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
	default:
		return time.Date(year+1, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
}

// windowEnd is when a charge at the instant would return from an empty counter.
func windowEnd(spec *store.Spec, instant int64) int64 {
	window := spec.Window.Microseconds()
	switch spec.Algorithm {
	case store.Fixed:
		return instant + window
	case store.Aligned:
		return instant - instant%window + window
	default:
		return nextPeriod(spec.Algorithm, time.UnixMicro(instant).UTC()).UnixMicro()
	}
}

func (c *counter) advance(b *store.Bucket, now int64) {
	if c.usage == 0 || c.endsAt <= now {
		*c = counter{endsAt: windowEnd(b.Spec, now)}
	}
}

func (c *counter) used() int64 { return c.usage }

func (c *counter) returnOf(*store.Bucket, int64) int64 { return c.endsAt }

func (c *counter) add(_ *store.Bucket, cost int64, _ store.Lease, _ int64) { c.usage += cost }

func (c *counter) refund(b *store.Bucket, _ store.Lease, chargedAt, now int64) {
	isFromEarlierWindow := chargedAt < now && windowEnd(b.Spec, chargedAt) < c.endsAt
	if !isFromEarlierWindow {
		c.usage = max(0, c.usage-b.Cost)
	}
}

func (c *counter) bytes() int { return int(unsafe.Sizeof(*c)) }
