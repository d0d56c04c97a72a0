package limiter

import (
	"testing"
	"time"

	"envoy-rls/store"
	"envoy-rls/test/testbed"
)

const chargeAndSlot = `limits: [
  { name: tokens, per: ip, limit: 1000, charge: { header: x-cost } },
  { name: slots, per: ip, in_flight: 1 }]`

func TestWhenTheStoreGivesNoAnswer(t *testing.T) {
	for _, c := range []struct {
		class      string
		fallback   store.Fallback
		reason     Reason
		retryAfter time.Duration
	}{
		{class: "on_store_failure: open", fallback: store.LocalInOverload, reason: FailedOpen},
		{
			class: "on_store_failure: closed", fallback: store.NoFallback, reason: StoreUnavailable,
			retryAfter: time.Second,
		},
		{class: "on_store_failure: closed, shadow: true", fallback: store.NoFallback, reason: Allowed},
	} {
		t.Run(c.class, func(t *testing.T) {
			l, counts := newLimiter(t, oneClass(c.class+", limits: { per: ip, limit: 1 }"))
			counts.err = errDown
			d := admit(t.Context(), l, "")
			testbed.Equal(t, "fallback", counts.ops[0].Fallback, c.fallback)
			testbed.Equal(t, "reason", d.Reason, c.reason)
			testbed.Equal(t, "wait", d.RetryAfter, c.retryAfter)
			testbed.Equal(t, "a suspension", admit(t.Context(), l, "sub=eve").Reason, Suspended)
		})
	}
}

func TestTheDefaultIsToDecideLocally(t *testing.T) {
	l, counts := newLimiter(t, oneClass("limits: { per: ip, limit: 1 }"))
	admit(t.Context(), l, "")
	testbed.Equal(t, "fallback", counts.ops[0].Fallback, store.LocalAlways)
}

func TestACostThatAnotherGatewayReportsIsKeptWhenTheStoreFails(t *testing.T) {
	l, counts := newLimiter(t, oneClass("on_store_failure: closed, "+chargeAndSlot))
	counts.err = errDown
	admitCosting(t.Context(), l, "", 100)
	sent := counts.lastOp().Buckets
	if len(sent) != 1 {
		t.Fatalf("the store was last sent %+v", sent)
	}
	testbed.Equal(t, "mode", sent[0].Mode, store.Record)
	testbed.Equal(t, "cost", sent[0].Cost, 100)
}
