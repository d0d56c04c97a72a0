package rls

import (
	"slices"
	"strings"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// unit is the protocol's number for a span of time. Requests and responses use the same numbers.
type unit = ratelimitv3.RateLimitResponse_RateLimit_Unit

// units has the protocol's number for each of descriptors.Units, which has the same names.
var units = func() []unit {
	var numbers []unit
	for _, named := range descriptors.Units {
		number := ratelimitv3.RateLimitResponse_RateLimit_Unit_value[strings.ToUpper(named.Name)]
		numbers = append(numbers, unit(number))
	}
	return numbers
}()

// inUnits gives a window in the longest unit that divides it. The unit is unknown for a window such as 500ms.
func inUnits(window time.Duration) (_ unit, multiplier uint64) {
	for i := len(units) - 1; i >= 0; i-- {
		if length := descriptors.Units[i].Length; window%length == 0 {
			return units[i], uint64(window / length)
		}
	}
	return ratelimitv3.RateLimitResponse_RateLimit_UNKNOWN, 0
}

// windowOf is 0 for an unknown unit. It takes no multiplier as 1, and cuts a huge one down to the longest window.
func windowOf(number unit, multiplier uint32) time.Duration {
	i := slices.Index(units, number)
	if i < 0 {
		return 0
	}
	length := descriptors.Units[i].Length
	return length * min(time.Duration(max(multiplier, 1)), store.MaxWindow/length)
}
