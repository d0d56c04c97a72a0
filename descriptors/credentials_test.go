package descriptors_test

import (
	"fmt"
	"testing"

	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestAmbiguousCredentials(t *testing.T) {
	const jwt = "eyJhbGc.e30.sig"
	enforced := policytest.Policy(t, policytest.WithLimits(policytest.ByIP))
	shadow := policytest.Policy(t, policytest.WithLimits("{ per: ip, limit: 1, window: 1m, shadow: true }"))
	for _, c := range []struct {
		hasAuthorization bool
		entry            string
		ambiguous        bool
	}{
		{hasAuthorization: false, entry: "path=/?access_token=" + jwt, ambiguous: false},
		{hasAuthorization: true, entry: "path=/?token=" + jwt, ambiguous: false},
		{hasAuthorization: false, entry: "path=/?access_token=a&access_token=b", ambiguous: false},
		{hasAuthorization: true, entry: "path=/?access_token=x", ambiguous: true},
		{hasAuthorization: false, entry: "path=/?access_token=x&access_token=" + jwt, ambiguous: true},
		{hasAuthorization: false, entry: "path=/?access%5ftoken=" + jwt, ambiguous: true},
		{hasAuthorization: false, entry: "path=/?access_token=%20" + jwt, ambiguous: true},
		{hasAuthorization: true, entry: "odd_authorization=true", ambiguous: true},
	} {
		entries := fmt.Sprintf("has_authorization=%t %s", c.hasAuthorization, c.entry)
		testbed.Equal(t, entries, planOf(enforced, entries).Ambiguous, c.ambiguous)
		testbed.Equal(t, entries+" in shadow", planOf(shadow, entries).Ambiguous, false)
	}
}
