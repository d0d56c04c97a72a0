package yamlread

import (
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

func TestTheEstimateIsNearTheParsersCount(t *testing.T) {
	const items = 100
	cases := []struct {
		start, item, end string
		// percent is the estimate as a share of the true count.
		percent int
	}{
		{item: "- { client_id: acme-sync, exempt: true }\n", percent: 100},
		{item: "- ip: 2001:db8::1\n  suspended: true\n", percent: 100},
		{item: "- - - a\r\n", percent: 100},
		{item: "-\u0085", percent: 100},
		{item: "? a\n", percent: 100},
		{start: "{", item: "a,", end: "}", percent: 100},
		{start: "[", item: `{"sub":"a","exempt":true},`, end: "]", percent: 120},
		{start: "[", item: "1,", end: "]", percent: 200},
		{start: "[", item: "a: 1,", end: "]", percent: 66},
	}
	for _, c := range cases {
		text := []byte(c.start + strings.Repeat(c.item, items) + c.end)
		var report Report
		report.Documents("f", text)
		if err := report.Err(); err != nil {
			t.Fatal(err)
		}
		estimatedPerItem := estimateValues(text) / items
		countedPerItem := report.size.values / items
		testbed.Equal(t, c.item, 100*estimatedPerItem/countedPerItem, c.percent)
	}
}
