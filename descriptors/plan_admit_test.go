package descriptors_test

import (
	"reflect"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/test/policytest"
)

const everyKindOfLimit = policytest.Preamble + `
usage: /usage
classes:
  c:
    routes: /*
    limits:
      - { name: requests, per: ip, limit: 9 }
      - { name: slots, per: ip, in_flight: 9 }
      - { name: pings, per: ip, limit: 9, counts: ping }
      - { name: apps, per: software, limit: 9 }
      - { name: tokens, per: ip, limit: 9, charge: { header: x-cost } }
`

// admission is a plan in short, with each bucket under the name of its limit.
type admission struct {
	costs        map[string]int64
	deferred     []string
	needs        descriptors.Needs
	isUsageRoute bool
}

func admissionOf(plan *descriptors.Plan) admission {
	a := admission{costs: map[string]int64{}, needs: plan.Needs, isUsageRoute: plan.IsUsageRoute}
	for _, b := range plan.Buckets {
		a.costs[b.Limit.Name] = b.Cost
	}
	for _, b := range plan.Deferred {
		a.deferred = append(a.deferred, b.Limit.Name)
	}
	return a
}

func TestEachCapabilityChangesOnlyTheLimitsThatNeedIt(t *testing.T) {
	allAtOnce := admission{
		costs:    map[string]int64{"requests": 1, "slots": 1, "pings": 1, "tokens": 1},
		deferred: []string{"slots"},
		needs:    descriptors.Needs{Release: true},
	}
	afterTheBody := admission{
		costs:    map[string]int64{"requests": 1, "slots": 1, "tokens": 1},
		deferred: []string{"slots", "pings", "apps"},
		needs:    descriptors.Needs{Release: true, Body: true},
	}
	afterTheResponse := admission{
		costs:    map[string]int64{"requests": 1, "slots": 1, "pings": 1, "tokens": 0},
		deferred: []string{"slots", "tokens"},
		needs:    descriptors.Needs{Release: true, Charge: true},
	}
	answered := admission{
		costs:        allAtOnce.costs,
		deferred:     []string{"requests", "slots", "pings", "tokens"},
		needs:        descriptors.Needs{Release: true, Body: true},
		isUsageRoute: true,
	}
	policy := policytest.Policy(t, everyKindOfLimit)
	for _, c := range []struct {
		gateway descriptors.Capabilities
		path    string
		want    admission
	}{
		{gateway: descriptors.Capabilities{}, path: "/x", want: allAtOnce},
		{gateway: descriptors.Capabilities{}, path: "/usage", want: allAtOnce},
		{gateway: descriptors.Capabilities{SendsBody: true}, path: "/x", want: afterTheBody},
		{gateway: descriptors.Capabilities{SendsBody: true}, path: "/usage", want: afterTheBody},
		{gateway: descriptors.Capabilities{Follows: descriptors.InALastCall}, path: "/x", want: afterTheResponse},
		{gateway: descriptors.Capabilities{Follows: descriptors.InALastCall}, path: "/usage", want: afterTheResponse},
		{gateway: descriptors.Capabilities{Answers: true}, path: "/x", want: allAtOnce},
		{gateway: descriptors.Capabilities{Answers: true}, path: "/usage", want: answered},
	} {
		got := admissionOf(planFor(c.gateway, policy, "path="+c.path))
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s with %+v:\n got %+v\nwant %+v", c.path, c.gateway, got, c.want)
		}
	}
}
