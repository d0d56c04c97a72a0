package limiter

import (
	"testing"
	"testing/synctest"

	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestLookingAgainForASlotChargesNothingMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const caller = "remote_address=192.0.2.1"
		l, counts := newLimiter(t, oneClass(chargeAndSlot))
		admit(t.Context(), l, caller)
		d := admitCosting(t.Context(), l, caller, 100)
		testbed.Equal(t, "reason", d.Reason, TooManyInFlight)
		testbed.Equal(t, "operations", len(counts.ops), 2+len(releasePauses))
		policytest.ExpectUsed(t, l, caller, policytest.Used{"tokens": 101, "slots": 1})
	})
}
