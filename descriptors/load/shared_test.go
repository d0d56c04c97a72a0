package load_test

import (
	"strings"
	"testing"

	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestASharedLimitHasOneSourceOfCosts(t *testing.T) {
	const first = "{ shared: s, per: ip, limit: 1, window: 1m, charge: { metadata: { namespace: first, key: cost } } }"
	second := strings.Replace(first, "first", "second", 1)
	policy := policytest.WithLimits(first) + "  b: { limits: [" + second + "] }"
	testbed.Contains(t, mistakesIn(t, policy), "write both alike")
}
