package summary

import (
	"maps"
	"slices"
	"time"
)

// periodGap is the longest silence within a period.
const periodGap = 30 * time.Second

// Period is a stretch of time in which requests passed uncounted.
type Period struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Requests int64     `json:"requests"`
}

// secondCounts adds up requests by the second in which they came. Its zero value is ready.
type secondCounts struct {
	byUnixSecond map[int64]int64
}

func (c *secondCounts) add(at time.Time, requests int64) {
	if c.byUnixSecond == nil {
		c.byUnixSecond = map[int64]int64{}
	}
	c.byUnixSecond[at.Unix()] += requests
}

// periods has the earliest first. It is never nil, so that JSON shows an empty list.
func (c *secondCounts) periods() []Period {
	periods := []Period{}
	var current *Period
	for _, second := range slices.Sorted(maps.Keys(c.byUnixSecond)) {
		at := time.Unix(second, 0).UTC()
		if current == nil || at.Sub(current.To) > periodGap {
			periods = append(periods, Period{From: at})
			current = &periods[len(periods)-1]
		}
		current.To = at
		current.Requests += c.byUnixSecond[second]
	}
	return periods
}
