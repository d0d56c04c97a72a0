package redis

import (
	"sync/atomic"
	"time"
)

// clock tells this process's time, and estimates the server's. So what a replica owes is dated by the server's clock,
// however wrong its own is. Deadlines and timeouts do not use it: they are always in real time.
type clock struct {
	// replacement, if set, stands in for both clocks.
	replacement func() time.Time
	// serverAhead is the server's clock less this one's, as a time.Duration.
	serverAhead atomic.Int64
}

func (c *clock) now() time.Time {
	if c.replacement != nil {
		return c.replacement()
	}
	return time.Now()
}

// learn takes the time in a reply that has just come.
func (c *clock) learn(serverNow time.Time) {
	if c.replacement == nil {
		c.serverAhead.Store(int64(time.Until(serverNow)))
	}
}

func (c *clock) serverNow() time.Time { return c.onServer(c.now()) }

// onServer is what the server's clock shows at an instant of this one. Like a time in a reply,
// it has whole microseconds and no monotonic reading.
func (c *clock) onServer(instant time.Time) time.Time {
	ahead := time.Duration(c.serverAhead.Load())
	return time.UnixMicro(instant.Add(ahead).UnixMicro())
}
