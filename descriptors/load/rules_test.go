package load_test

import (
	"strings"
	"testing"

	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestAMisplacedRuleKeyLoadsWithAWarning(t *testing.T) {
	set := policytest.Set(t, `domain: d
descriptors: [{ key: k, rate_limit: { unit: day, requests_per_unit: 1, shadow_mode: true } }]`)
	testbed.Equal(t, "shadow", set.Policies[0].Classes[0].Limits[0].Shadow, false)
	testbed.Contains(t, strings.Join(set.Warnings, "\n"), "2:72: shadow_mode does nothing at this level")
}
