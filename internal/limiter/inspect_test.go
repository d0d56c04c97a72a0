package limiter

import (
	"fmt"
	"testing"

	"envoy-rls/store"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestResetSparesWhatAllCallersShare(t *testing.T) {
	l, _ := newLimiter(t, oneClass(`anonymous: unlimited, limits: [
  { name: own, per: sub, limit: 9 },
  { name: everybody, per: all, limit: 9 }]`))
	admitCosting(t.Context(), l, "sub=alice", 2)
	admitCosting(t.Context(), l, "sub=bob", 3)

	cleared, err := l.Reset(t.Context(), policytest.Request("sub=alice"))
	testbed.NoError(t, err)
	if len(cleared.Buckets) != 1 {
		t.Fatalf("it cleared %+v", cleared.Buckets)
	}
	testbed.Equal(t, "the limit that was cleared", cleared.Buckets[0].Limit.Name, "own")
	testbed.Equal(t, "what that held", cleared.Buckets[0].State.Used, 2)
	policytest.ExpectUsed(t, l, "sub=alice", policytest.Used{"own": 0, "everybody": 5})
	policytest.ExpectUsed(t, l, "sub=bob", policytest.Used{"own": 3, "everybody": 5})
}

func TestInspectAndResetTakeMoreBucketsThanOneOperationHolds(t *testing.T) {
	const classes = store.MaxBuckets + 2
	const caller = "remote_address=192.0.2.1"
	policy := "classes:\n"
	for i := range classes {
		policy += fmt.Sprintf("  c%[1]d: { routes: /%[1]d, limits: { name: l%[1]d, per: ip, limit: 9999 } }\n", i)
	}
	l, counts := newLimiter(t, policy)

	// Each bucket holds another amount, so a state that lands on the wrong one shows.
	charged := policytest.Used{}
	empty := policytest.Used{}
	for i := range classes {
		cost := int64(i + 1)
		admitCosting(t.Context(), l, fmt.Sprintf("%s path=/%d", caller, i), cost)
		name := fmt.Sprint("l", i)
		charged[name] = cost
		empty[name] = 0
	}
	policytest.ExpectUsed(t, l, caller, charged)
	_, err := l.Reset(t.Context(), policytest.Request(caller))
	testbed.NoError(t, err)
	policytest.ExpectUsed(t, l, caller, empty)

	for _, op := range counts.ops {
		if len(op.Buckets) > store.MaxBuckets {
			t.Errorf("an operation has %d buckets", len(op.Buckets))
		}
	}
}
