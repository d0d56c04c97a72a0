package descriptors_test

import (
	"slices"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

const tiersAndCallers = twoIssuers + `
tiers: { gold: 10, slow: 0.29 }
callers:
  - { iss: one, org_id: acme, tier: gold }
  - { iss: one, sub: intern, tier: slow }
  - { ip: 10.0.0.0/8, tier: gold }
  - { ip: 10.1.0.0/16, tier: slow }
  - { ip: "2001:db8::1", exempt: true }
  - { iss: two, token_id: 123, suspended: true }
classes: { c: { routes: /*, tiered: true, limits: [{ per: ip, limit: 100, window: 1m }, { per: ip, in_flight: 2 }] } }
`

func TestTiersAndCallers(t *testing.T) {
	const byDefault, byClaim, byCallers = descriptors.TierByDefault, descriptors.TierByClaim, descriptors.TierByCallers
	policy := policytest.Policy(t, tiersAndCallers)
	for _, c := range []struct {
		entries string
		tier    string
		source  descriptors.TierSource
		limits  []int64
	}{
		{entries: "sub=a", tier: "standard", source: byDefault, limits: []int64{100, 2}},
		{entries: "trust_tier=unheard", tier: "standard", source: byDefault, limits: []int64{100, 2}},
		{entries: "trust_tier=slow", tier: "slow", source: byClaim, limits: []int64{29, 2}},
		{entries: `trust_tier=["slow","gold",3]`, tier: "gold", source: byClaim, limits: []int64{1000, 2}},
		{entries: `trust_tier=["slow","standard"]`, tier: "standard", source: byClaim, limits: []int64{100, 2}},
		{entries: "iss=one org_id=acme trust_tier=slow", tier: "gold", source: byCallers, limits: []int64{1000, 2}},
		{entries: "iss=two org_id=acme", tier: "standard", source: byDefault, limits: []int64{100, 2}},
		{entries: "iss=one org_id=acme sub=intern", tier: "slow", source: byCallers, limits: []int64{29, 2}},
		{entries: "remote_address=10.2.0.1", tier: "gold", source: byCallers, limits: []int64{1000, 2}},
		{entries: "remote_address=10.1.0.1", tier: "slow", source: byCallers, limits: []int64{29, 2}},
		{entries: "remote_address=2001:db8::2", tier: "standard", source: byDefault, limits: nil},
	} {
		plan := planOf(policy, c.entries)
		testbed.Equal(t, c.entries+": tier", plan.Caller.Tier, c.tier)
		testbed.Equal(t, c.entries+": source", plan.Caller.TierSource, c.source)
		var limits []int64
		for _, b := range plan.Buckets {
			limits = append(limits, b.Amount.Limit)
		}
		if !slices.Equal(limits, c.limits) {
			t.Errorf("%s: the limits are %v, want %v", c.entries, limits, c.limits)
		}
	}
}

func TestASuspensionOutranksAnExemption(t *testing.T) {
	plan := planOf(policytest.Policy(t, tiersAndCallers), "iss=two token_id=123 remote_address=2001:db8::1")
	testbed.Equal(t, "suspended", plan.Caller.Suspended, true)
}

func TestACallerWithoutAnIssuerCanBeSuspended(t *testing.T) {
	policy := policytest.Policy(t, twoIssuers+`
  metadata: { namespace: own }
callers: [{ token_id: t, suspended: true }]
classes: { c: { anonymous: unlimited } }`)
	testbed.Equal(t, "suspended without iss", planOf(policy, "token_id=t").Caller.Suspended, true)
	testbed.Equal(t, "ordinary with iss", planOf(policy, "token_id=t iss=one").Caller.IsOrdinary(), true)
}
