package load

import (
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

// parseTiming gives a spec its algorithm and window.
func parseTiming(algorithm descriptors.Algorithm, window yamlread.Node) store.Spec {
	if algorithm == descriptors.AlgorithmCalendar {
		return parseCalendarWindow(window)
	}
	return store.Spec{Algorithm: descriptors.StoreAlgorithms[algorithm], Window: parseWindow(window)}
}

// parseCalendarWindow takes a unit's name. Up to a day it takes the unit's length too, so 1h is hour.
func parseCalendarWindow(node yamlread.Node) store.Spec {
	word, given := node.Word()
	length, _ := descriptors.ParseDuration(word)
	for _, unit := range descriptors.Units {
		isItsLength := length == unit.Length && unit.Calendar == store.Aligned
		if node.Is(unit.Name) || isItsLength {
			return store.Spec{Algorithm: unit.Calendar, Window: unit.Length}
		}
	}
	if given {
		node.Errorf("a calendar window cannot be %q: %s", word, display.Suggest(word, unitNames()))
	}
	return store.Spec{}
}

func parseWindow(node yamlread.Node) time.Duration {
	word, given := node.Word()
	if !given {
		return 0
	}
	for _, unit := range descriptors.Units {
		if node.Is(unit.Name) {
			node.Errorf("%s is a window of algorithm: calendar; add that, or write %s",
				word, descriptors.FormatDuration(unit.Length))
			return 0
		}
	}
	window, err := descriptors.ParseDuration(word)
	if err != nil {
		node.Errorf("%v", err)
	} else if window == 0 || window%time.Millisecond != 0 {
		node.Errorf("%q must be a whole number of milliseconds, and at least 1ms", word)
	}
	return window
}

func parseBurst(fields yamlread.Fields, algorithm descriptors.Algorithm) int64 {
	if algorithm != descriptors.AlgorithmTokenBucket {
		fields.Forbid("it goes with algorithm: token_bucket", "burst")
	}
	return fields.Get("burst").Int(1, store.MaxAmount)
}

func unitNames() []string {
	var names []string
	for _, unit := range descriptors.Units {
		names = append(names, unit.Name)
	}
	return names
}
