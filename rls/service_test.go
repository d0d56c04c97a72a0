package rls_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"envoy-rls/store"
	"envoy-rls/store/memory"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

// brittleStore panics on a cost of 2, and on the buckets of one caller.
type brittleStore struct{ store.Store }

func (s brittleStore) Decide(ctx context.Context, op store.Op) (store.Result, error) {
	if strings.Contains(op.Buckets[0].Owner, "poison") || op.Buckets[0].Cost == 2 {
		panic("a fault")
	}
	return s.Store.Decide(ctx, op)
}

func TestAPanicRefusesOneRequest(t *testing.T) {
	policy := classWith("{ per: sub, limit: 5 }, { per: sub, counts: ping, limit: 5 }")
	s := serveOn(t, policy, brittleStore{Store: memory.New(memory.Options{})})
	s.expect(s.ask("sub=poison"), refusedWithoutQuota(1))

	admitted := s.ask("sub=a chain=x")
	reply := s.sendBody(admitted, `[{"method":"ping"},{"method":"ping"}]`)
	testbed.Equal(t, "a body", reply.GetDeniedResponse().GetStatus().GetCode(), http.StatusServiceUnavailable)
	testbed.Equal(t, "panics", s.panics.Load(), 2)
	testbed.Equal(t, "the next request passes", s.ask("sub=b").OK(), true)
}

func TestATakeAndARefundOfOneSpentRuleGetAnAnswer(t *testing.T) {
	s := serve(t, rules("{ key: user, rate_limit: { algorithm: sliding, unit: minute, requests_per_unit: 1 } }"))
	s.ask("user=a")
	both := testbed.Request(policytest.Domain, "user=a", "user=a")
	both.Descriptors[1].IsNegativeHits = true
	s.expect(s.Send(t, both), refusedWithoutQuota(1))
	s.expect(s.ask("user=a"), passesWithoutQuota())
	testbed.Equal(t, "panics", s.panics.Load(), 0)
}
