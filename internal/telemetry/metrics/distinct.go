package metrics

import (
	"hash/maphash"
	"math"
	"math/bits"
	"sync"
	"time"
)

const (
	bitmapBits  = 1 << 16
	bitsPerWord = 64

	secondsPerMinute = 60
)

type bitmap [bitmapBits / bitsPerWord]uint64

// distinctCounter estimates how many different names it saw in this minute and the last, by linear counting: each
// name sets the bit that it hashes to, and the share of bits that stay unset tells how many names there were.
// It keeps no name, takes 16 KiB, and is within a few percent up to some 300,000.
type distinctCounter struct {
	seed maphash.Seed

	mu sync.Mutex
	// minute is that of current, counted from 1970.
	minute            int64
	current, previous bitmap
}

func newDistinctCounter() *distinctCounter { return &distinctCounter{seed: maphash.MakeSeed()} }

func (c *distinctCounter) add(now time.Time, name string) {
	bit := maphash.String(c.seed, name) % bitmapBits
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advanceTo(now)
	c.current[bit/bitsPerWord] |= 1 << (bit % bitsPerWord)
}

func (c *distinctCounter) estimate(now time.Time) float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advanceTo(now)
	unset := bitmapBits
	for i := range c.current {
		unset -= bits.OnesCount64(c.current[i] | c.previous[i])
	}
	// With no bit unset, the estimate would be infinite.
	unsetShare := float64(max(unset, 1)) / bitmapBits
	return math.Round(bitmapBits * math.Log(1/unsetShare))
}

// advanceTo forgets the names from before the last minute.
func (c *distinctCounter) advanceTo(now time.Time) {
	minute := now.Unix() / secondsPerMinute
	if minute <= c.minute {
		return
	}
	if minute == c.minute+1 {
		c.previous = c.current
	} else {
		c.previous = bitmap{}
	}
	c.current = bitmap{}
	c.minute = minute
}
