package metrics

import (
	"hash/maphash"
	"math"
	"math/bits"
	"sync"
	"time"
)

const distinctBits = 1 << 16

// distinctCounter estimates how many different names it saw in this minute and the last, by linear counting.
// It keeps no name, takes 16 KiB, and is within a few percent up to some 300,000.
type distinctCounter struct {
	seed maphash.Seed

	mu                sync.Mutex
	minute            int64
	current, previous [distinctBits / 64]uint64
}

func newDistinctCounter() *distinctCounter { return &distinctCounter{seed: maphash.MakeSeed()} }

func (c *distinctCounter) add(now time.Time, name string) {
	bit := maphash.String(c.seed, name) % distinctBits
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turnTo(now)
	c.current[bit/64] |= 1 << (bit % 64)
}

func (c *distinctCounter) estimate(now time.Time) float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turnTo(now)
	unset := distinctBits
	for i := range c.current {
		unset -= bits.OnesCount64(c.current[i] | c.previous[i])
	}
	return math.Round(distinctBits * math.Log(distinctBits/float64(max(unset, 1))))
}

func (c *distinctCounter) turnTo(now time.Time) {
	minute := now.Unix() / 60
	if minute <= c.minute {
		return
	}
	if c.previous = c.current; minute > c.minute+1 {
		clear(c.previous[:])
	}
	clear(c.current[:])
	c.minute = minute
}
