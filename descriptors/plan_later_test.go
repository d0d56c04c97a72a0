package descriptors_test

import (
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestTimesCountsWhatItsBaseDoes(t *testing.T) {
	policy := policytest.Policy(t, policytest.WithLimits(`
      { per: ip, limit: 9, window: 1m, charge: { header: x-cost } },
      { per: all, times: 2 },
      { name: trial, per: ip, limit: 1, window: 1m, shadow: true }`))
	admitted := planFor(descriptors.FullCapabilities, policy, "path=/")

	var settled descriptors.Plan
	response := &descriptors.Response{Costs: descriptors.Entries{{Key: "cost.header.x-cost", Value: "6.5"}}}
	descriptors.PlanSettle(admitted.Deferred, descriptors.Outcome{Response: response}, &settled)
	forAll := settled.Buckets[1]
	testbed.Equal(t, "cost", forAll.Cost, 7)
	testbed.Equal(t, "limit", forAll.Amount.Limit, 18)
}
