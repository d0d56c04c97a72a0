package descriptors_test

import (
	"strings"
	"testing"

	"envoy-rls/store"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestWhichEditsKeepUsage(t *testing.T) {
	const limit = "{ per: sub or ip, limit: 5, window: 1m, name: n }"
	firstSpec := func(limits string) store.Spec {
		return policytest.Policy(t, policytest.WithLimits(limits)).Classes[0].Limits[0].Spec
	}
	for _, edit := range []struct {
		from, to string
		keeps    bool
	}{
		{from: "5", to: "6", keeps: true},
		{from: "1m", to: "60s", keeps: true},
		{from: " }", to: ", shadow: true }", keeps: true},
		{from: " }", to: " }, " + policytest.ByIP, keeps: true},
		{from: "1m", to: "2m", keeps: false},
		{from: "sub or", to: "org_id or", keeps: false},
		{from: " }", to: ", counts: ping }", keeps: false},
		{from: " }", to: ", algorithm: fixed }", keeps: false},
	} {
		edited := strings.Replace(limit, edit.from, edit.to, 1)
		testbed.Equal(t, edited, firstSpec(edited) == firstSpec(limit), edit.keeps)
	}
}
