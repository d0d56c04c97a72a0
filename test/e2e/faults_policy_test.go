package e2e

import (
	"fmt"
	"slices"
	"strings"
)

const (
	faultDomain    = "test"
	faultLimitName = "only"
	// faultTightLimit is soon spent, and faultRoomyLimit never.
	faultTightLimit = 6
	faultRoomyLimit = 50_000
	faultSlotLimit  = 2
)

// faultMeter is a way to count.
type faultMeter struct {
	name string
	// keys are the limit's, with a place for its number. No usage returns while an episode lasts
	// (unless a year ends in it), so Redis must hold all of it afterwards.
	keys string
}

var (
	faultSliding  = faultMeter{name: "sliding", keys: "limit: %d, window: 1h"}
	faultCalendar = faultMeter{name: "calendar", keys: "limit: %d, algorithm: calendar, window: year"}
	faultTokens   = faultMeter{name: "tokens", keys: "limit: %d, algorithm: token_bucket, window: 3650d"}
	faultCharge   = faultMeter{name: "charge", keys: "limit: %d, window: 1h, charge: { header: x-tokens-used }"}
	faultBody     = faultMeter{name: "body", keys: "limit: %d, window: 1h, counts: tools/call"}
	faultSlots    = faultMeter{name: "slots", keys: "in_flight: %d, lease: 1h"}
)

// faultClass has one limit, so a loss that names the class names the limit.
type faultClass struct {
	meter  faultMeter
	limit  int
	closed bool
}

var (
	faultWindowMeters = []faultMeter{faultSliding, faultCalendar, faultTokens, faultCharge, faultBody}
	faultTightClasses = faultClassesOf(faultTightLimit, faultWindowMeters...)
	faultRoomyClasses = faultClassesOf(faultRoomyLimit, faultWindowMeters...)
	faultSlotClasses  = faultClassesOf(faultSlotLimit, faultSlots)
)

func faultClassesOf(limit int, meters ...faultMeter) (classes []faultClass) {
	for _, meter := range meters {
		classes = append(classes, faultClass{meter: meter, limit: limit})
		classes = append(classes, faultClass{meter: meter, limit: limit, closed: true})
	}
	return classes
}

func (c faultClass) name() string {
	mode := "local"
	if c.closed {
		mode = "closed"
	}
	return fmt.Sprintf("%s_%d_%s", c.meter.name, c.limit, mode)
}

// faultPolicy differs between editions only in ways that keep usage: the order, and the limits that nobody reaches.
func faultPolicy(edition int) string {
	classes := slices.Concat(faultTightClasses, faultRoomyClasses, faultSlotClasses)
	first := edition % len(classes)
	var text strings.Builder
	text.WriteString(trustingIssuer + "classes:\n")
	for _, class := range slices.Concat(classes[first:], classes[:first]) {
		limit := class.limit
		if limit == faultRoomyLimit {
			limit += edition
		}
		fmt.Fprintf(&text, "  %[1]s:\n    routes: [POST /%[1]s]\n    anonymous: unlimited\n", class.name())
		keys := fmt.Sprintf(class.meter.keys, limit)
		fmt.Fprintf(&text, "    limits: [{ name: %s, per: sub, %s }]\n", faultLimitName, keys)
		// The others say nothing, since the default is under test too.
		if class.closed {
			text.WriteString("    on_store_failure: closed\n")
		}
	}
	return text.String()
}
