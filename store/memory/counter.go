package memory

import (
	"time"

	"envoy-rls/store"
)

// counter is usage that all returns at the end of one window.
type counter struct {
	count, end int64
}

func (c *counter) advance(b *store.Bucket, now int64) {
	if c.count == 0 || c.end <= now {
		c.count, c.end = 0, windowEnd(b.Spec, now)
	}
}

func windowEnd(rule *store.Spec, now int64) int64 {
	window := rule.Window.Microseconds()
	switch rule.Algorithm {
	case store.Fixed:
		return now + window
	case store.Aligned:
		return now - now%window + window
	}
	today := time.UnixMicro(now).UTC()
	year, month, day := today.Date()
	switch rule.Algorithm {
	case store.Week:
		day += 7 - (int(today.Weekday())+6)%7
	case store.Month:
		month, day = month+1, 1
	default:
		year, month, day = year+1, time.January, 1
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixMicro()
}

func (c *counter) used() int64 { return c.count }

func (c *counter) add(_ *store.Bucket, cost int64, _ store.Lease, _ int64) { c.count += cost }

func (c *counter) refund(cost int64, _ store.Lease) { c.count = max(0, c.count-cost) }

func (c *counter) returnOf(*store.Bucket, int64) int64 { return c.end }

func (c *counter) bytes() int { return 16 }
