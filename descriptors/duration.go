package descriptors

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/store"
)

// Unit is a named span of time.
type Unit struct {
	Name string
	// Suffix is how a duration writes the unit. Those longer than a day have none.
	Suffix string
	// Length takes a month as 30 days and a year as 365, as envoyproxy/ratelimit does.
	Length time.Duration
	// Calendar is the algorithm of a calendar window of this unit.
	Calendar store.Algorithm
}

// Units goes from the shortest to the longest. Policies, messages and Envoy's protocol all take their units from it.
var Units = []Unit{
	{Name: "second", Suffix: "s", Length: time.Second, Calendar: store.Aligned},
	{Name: "minute", Suffix: "m", Length: time.Minute, Calendar: store.Aligned},
	{Name: "hour", Suffix: "h", Length: time.Hour, Calendar: store.Aligned},
	{Name: "day", Suffix: "d", Length: store.Day, Calendar: store.Aligned},
	{Name: "week", Length: 7 * store.Day, Calendar: store.Week},
	{Name: "month", Length: 30 * store.Day, Calendar: store.Month},
	{Name: "year", Length: 365 * store.Day, Calendar: store.Year},
}

// FormatDuration uses the largest unit that divides the duration, as in 90m or 1500ms.
func FormatDuration(d time.Duration) string {
	if d == 0 || d%time.Millisecond != 0 {
		return d.String()
	}
	for _, unit := range slices.Backward(Units) {
		if unit.Suffix != "" && d%unit.Length == 0 {
			return fmt.Sprintf("%d%s", d/unit.Length, unit.Suffix)
		}
	}
	return fmt.Sprintf("%dms", d.Milliseconds())
}

// ParseDuration reads what time.ParseDuration does, and days, up to store.MaxWindow.
func ParseDuration(text string) (time.Duration, error) {
	if strings.HasSuffix(text, "M") {
		return 0, fmt.Errorf("%q could mean minutes or months: write m for minutes, or a month as 30d", text)
	}
	days, restText := cutDays(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	rest, err := time.ParseDuration(restText)
	if err != nil || rest < 0 {
		return 0, fmt.Errorf("%q is not a duration: write a number and a unit, such as 500ms, 30s, 1m, 24h or 7d", text)
	}
	// In floating point, since a huge number of days would overflow a Duration.
	nanoseconds := days * float64(store.Day)
	if nanoseconds+float64(rest) > float64(store.MaxWindow) {
		return 0, fmt.Errorf("%q is longer than ten years", text)
	}
	return time.Duration(math.Round(nanoseconds)) + rest, nil
}

var leadingDays = regexp.MustCompile(`^\d+(\.\d+)?d`)

// cutDays puts a zero in place of the days, so that "2d" and "2d12h" both leave a duration.
func cutDays(text string) (days float64, rest string) {
	written := leadingDays.FindString(text)
	if written == "" {
		return 0, text
	}
	days, _ = strconv.ParseFloat(strings.TrimSuffix(written, "d"), 64) // Too many digits give infinity.
	return days, "0s" + text[len(written):]
}
