package descriptors_test

import (
	"envoy-rls/descriptors"
	"envoy-rls/test/policytest"
)

// twoIssuers starts a policy. Its last key is identity, so more of that may follow.
const twoIssuers = `
domain: d
identity:
  jwt: [{ issuer: one, audiences: a, jwks: k }, { issuer: two, audiences: a, jwks: k }]
`

// planOf plans Admit for a gateway that asks only once.
func planOf(policy *descriptors.Policy, entries string) *descriptors.Plan {
	return planFor(descriptors.Capabilities{}, policy, entries)
}

func planFor(gateway descriptors.Capabilities, policy *descriptors.Policy, entries string) *descriptors.Plan {
	var plan descriptors.Plan
	policy.Engine.PlanAdmit(policytest.Request(entries), gateway, &plan)
	return &plan
}
