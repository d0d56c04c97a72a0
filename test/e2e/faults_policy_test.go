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
	// faultStreamLimit gives every replica some streams.
	faultStreamLimit = 3 * faultReplicas
)

// faultMeter is a way to count.
type faultMeter struct {
	name string
	// keys are the limit's, with a place for its number. No usage returns while an episode lasts
	// (unless a year ends in it), so Redis must hold all of it afterwards.
	keys string
	// reserves is what a request through Envoy holds until its response gives the cost.
	reserves    int
	countsSlots bool
}

var (
	faultSliding  = faultMeter{name: "sliding", keys: "limit: %d, window: 1h"}
	faultCalendar = faultMeter{name: "calendar", keys: "limit: %d, algorithm: calendar, window: year"}
	faultTokens   = faultMeter{name: "tokens", keys: "limit: %d, algorithm: token_bucket, window: 3650d"}
	faultBody     = faultMeter{name: "body", keys: "limit: %d, window: 1h, counts: tools/call"}
	faultCharge   = faultChargeOf("charge", "window: 1h", 1)
	// faultFailures is a limit on failed logins, and no login of the suite fails.
	faultFailures = faultMeter{name: "failures", keys: "limit: %d, window: 1h, charge: { status: [401] }", reserves: 1}
	// The lease of faultSlots outlasts the suite, so a slot that leaks stays to be seen.
	faultSlots      = faultMeter{name: "slots", keys: "in_flight: %d, lease: 1h", countsSlots: true}
	faultShortSlots = faultMeter{name: "streams", keys: "in_flight: %d, lease: 2s", countsSlots: true}
)

// faultOverestimates reserve more than a request costs.
var faultOverestimates = []faultMeter{
	faultChargeOf("reserve_sliding", "window: 1h", faultReservation),
	faultChargeOf("reserve_fixed", "algorithm: fixed, window: 1h", faultReservation),
}

func faultChargeOf(name, window string, reserves int) faultMeter {
	keys := fmt.Sprintf("limit: %%d, %s, charge: { header: x-tokens-used }, reserve: %d", window, reserves)
	return faultMeter{name: name, keys: keys, reserves: reserves}
}

// faultClass has one limit, so a loss that names the class names the limit.
type faultClass struct {
	meter  faultMeter
	limit  int
	closed bool
}

var (
	faultWindowMeters = []faultMeter{faultSliding, faultCalendar, faultTokens, faultCharge, faultBody}
	faultTightClasses = faultClassesOf(faultTightLimit, faultWindowMeters...)
	faultRoomyClasses = faultClassesOf(faultRoomyLimit, slices.Concat(faultWindowMeters, faultOverestimates)...)

	faultFailureClasses   = faultClassesOf(faultTightLimit, faultFailures)
	faultSlotClasses      = faultClassesOf(faultSlotLimit, faultSlots)
	faultRoomySlotClasses = faultClassesOf(faultRoomyLimit, faultSlots)
	faultStreamClass      = faultClass{meter: faultShortSlots, limit: faultStreamLimit, closed: true}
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
	classes := slices.Concat(faultTightClasses, faultRoomyClasses, faultFailureClasses,
		faultSlotClasses, faultRoomySlotClasses, []faultClass{faultStreamClass})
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
