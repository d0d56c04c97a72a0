package descriptors

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"envoy-rls/store"
)

const day = 24 * time.Hour

// Algorithm is an algorithm as policies name it.
type Algorithm string

// The algorithms. No policy writes AlgorithmInFlight; the key `in_flight` implies it.
const (
	AlgorithmSliding     Algorithm = "sliding"
	AlgorithmFixed       Algorithm = "fixed"
	AlgorithmCalendar    Algorithm = "calendar"
	AlgorithmTokenBucket Algorithm = "token_bucket"
	AlgorithmInFlight    Algorithm = "in_flight"
)

var storeAlgorithms = map[Algorithm]store.Algorithm{
	AlgorithmSliding: store.Sliding, AlgorithmFixed: store.Fixed,
	AlgorithmTokenBucket: store.TokenBucket, AlgorithmInFlight: store.InFlight,
}

// Unit is a named window.
type Unit struct {
	Name string
	// Length takes a month as 30 days and a year as 365, as envoyproxy/ratelimit does.
	Length   time.Duration
	calendar store.Algorithm
}

// Units goes from the shortest to the longest.
var Units = []Unit{
	{"second", time.Second, store.Aligned},
	{"minute", time.Minute, store.Aligned},
	{"hour", time.Hour, store.Aligned},
	{"day", day, store.Aligned},
	{"week", 7 * day, store.Week},
	{"month", 30 * day, store.Month},
	{"year", 365 * day, store.Year},
}

func unitNames() (names []string) {
	for _, unit := range Units {
		names = append(names, unit.Name)
	}
	return names
}

// Algorithm names the limit's algorithm.
func (l *Limit) Algorithm() Algorithm {
	for name, algorithm := range storeAlgorithms {
		if algorithm == l.Spec.Algorithm {
			return name
		}
	}
	return AlgorithmCalendar
}

// Window spells the limit's window, or its lease, in one way however the policy did.
func (l *Limit) Window() string {
	for _, unit := range Units {
		if unit.calendar == l.Spec.Algorithm && unit.Length == l.Spec.Window {
			return unit.Name
		}
	}
	return FormatDuration(l.Spec.Window)
}

var durationUnits = []struct {
	suffix string
	length time.Duration
}{{"d", day}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}, {"ms", time.Millisecond}}

// FormatDuration uses the largest unit that divides the duration.
func FormatDuration(d time.Duration) string {
	for _, unit := range durationUnits {
		if d%unit.length == 0 && d != 0 {
			return strconv.FormatInt(int64(d/unit.length), 10) + unit.suffix
		}
	}
	return d.String()
}

var days = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(.*)$`)

// ParseDuration reads what time.ParseDuration does, and days, up to store.MaxWindow.
func ParseDuration(text string) (time.Duration, error) {
	if strings.HasSuffix(text, "M") {
		return 0, fmt.Errorf("%q could mean minutes or months: write m for minutes, or a month as 30d", text)
	}
	rest, total := strings.ToLower(strings.ReplaceAll(text, " ", "")), 0.0
	if match := days.FindStringSubmatch(rest); match != nil {
		count, _ := strconv.ParseFloat(match[1], 64)
		rest, total = "0s"+match[2], count*float64(day)
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration: write a number and a unit, such as 500ms, 30s, 1m, 24h or 7d", text)
	}
	if total+float64(d) > float64(store.MaxWindow) {
		return 0, fmt.Errorf("%q is longer than ten years", text)
	}
	return time.Duration(math.Round(total)) + d, nil
}
