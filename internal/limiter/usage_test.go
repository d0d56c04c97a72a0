package limiter

import (
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/store/memory"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestAUsageRouteInNoClassHasNoLimits(t *testing.T) {
	const policy = `
domain: d
usage: GET /usage
classes: { home: { routes: [/], limits: [{ per: ip, limit: 5, window: 1m }] } }`
	l := New(policytest.Set(t, policy), Options{Store: memory.New(memory.Options{})})
	request := policytest.Request("method=GET path=/usage remote_address=192.0.2.1")
	_, ticket := l.Admit(t.Context(), request, descriptors.FullCapabilities)
	d := l.Body(t.Context(), ticket, &Content{})
	testbed.Equal(t, "class", d.ClassName(), "")
	testbed.Equal(t, "limits", len(d.Usage.Quotas), 0)
}
