package descriptors

import (
	"slices"
	"time"

	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

func parseBurst(fields yamlread.Fields, algorithm Algorithm) int64 {
	if algorithm != AlgorithmTokenBucket {
		fields.Forbid("it goes with algorithm: token_bucket", "burst")
	}
	return fields.Get("burst").Int(1, store.MaxAmount)
}

// parseTiming gives a rule its algorithm and window.
func parseTiming(algorithm Algorithm, window yamlread.Node) store.Spec {
	if algorithm != AlgorithmCalendar {
		return store.Spec{Algorithm: storeAlgorithms[algorithm], Window: parseWindow(window)}
	}
	word, ok := window.Word()
	length, _ := ParseDuration(word)
	for _, unit := range Units {
		if window.Is(unit.Name) || length == unit.Length && unit.calendar == store.Aligned {
			return store.Spec{Algorithm: unit.calendar, Window: unit.Length}
		}
	}
	if ok {
		window.Errorf("a calendar window cannot be %q: %s", word, display.Suggest(word, unitNames()))
	}
	return store.Spec{}
}

func parseWindow(node yamlread.Node) time.Duration {
	word, ok := node.Word()
	if !ok {
		return 0
	}
	if at := slices.IndexFunc(Units, func(unit Unit) bool { return node.Is(unit.Name) }); at >= 0 {
		node.Errorf("%s is a window of algorithm: calendar; add that, or write %s", word, FormatDuration(Units[at].Length))
		return 0
	}
	window, err := ParseDuration(word)
	if err != nil {
		node.Errorf("%v", err)
	} else if window == 0 || window%time.Millisecond != 0 {
		node.Errorf("%q must be a whole number of milliseconds, and at least 1ms", word)
	}
	return window
}
