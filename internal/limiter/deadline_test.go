package limiter

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/store"
	"envoy-rls/test/testbed"
)

func TestADecisionHasOneDeadline(t *testing.T) {
	for _, mode := range []string{"open", "local", "closed"} {
		synctest.Test(t, func(t *testing.T) {
			l, counts := newLimiter(t, oneClass("on_store_failure: "+mode+", limits: { per: ip, in_flight: 1 }"))
			admit(t.Context(), l, "")
			counts.delay = 900 * time.Millisecond

			began := time.Now()
			d := admit(t.Context(), l, "")
			testbed.Equal(t, mode, d.Reason, TooManyInFlight)
			testbed.Equal(t, "time", time.Since(began), decisionTime)
			testbed.Equal(t, "the last look's fallback", counts.lastOp().Fallback, store.NoFallback)

			hurried, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			began = time.Now()
			admit(hurried, l, "")
			testbed.Equal(t, "time for a gateway that waits 20 ms", time.Since(began), 15*time.Millisecond)
		})
	}
}
