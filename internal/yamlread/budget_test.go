package yamlread

import (
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

func TestTheEstimateIsNearTheParsersCount(t *testing.T) {
	const items = 100
	for _, c := range []struct {
		open, item, end string
		// percent is the estimate as a share of the true count.
		percent int
	}{
		{"", "- { client_id: acme-sync, exempt: true }\n", "", 100},
		{"", "- ip: 2001:db8::1\n  suspended: true\n", "", 100},
		{"", "- - - a\r\n", "", 100},
		{"", "-\u0085", "", 100},
		{"", "? a\n", "", 100},
		{"{", "a,", "}", 100},
		{"[", `{"sub":"a","exempt":true},`, "]", 120},
		{"[", "1,", "]", 200},
		{"[", "a: 1,", "]", 66},
	} {
		text := []byte(c.open + strings.Repeat(c.item, items) + c.end)
		var report Report
		report.Documents("f", text)
		if err := report.Err(); err != nil {
			t.Fatal(err)
		}
		testbed.Equal(t, c.item, estimateValues(text)/items*100/(report.values/items), c.percent)
	}
}
