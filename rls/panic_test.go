package rls_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/envoy/chain"
	"envoy-rls/store"
	"envoy-rls/store/memory"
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
	limits := "{ per: sub, limit: 5 }, { per: sub, counts: ping, limit: 5 }"
	s := serveOn(t, classWith(limits), brittleStore{memory.New(memory.Options{})})
	s.expect(s.ask("sub=poison"), "OVER_LIMIT 1")

	ticket := map[string]*structpb.Struct{chain.TicketNamespace: s.ask("sub=a chain=x").GetDynamicMetadata()}
	reply, err := authv3.NewAuthorizationClient(s.Conn).Check(t.Context(), &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		MetadataContext: &corev3.Metadata{FilterMetadata: ticket},
		Request: &authv3.AttributeContext_Request{
			Http: &authv3.AttributeContext_HttpRequest{Body: `[{"method":"ping"},{"method":"ping"}]`},
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	testbed.Equal(t, "a body", int(reply.GetDeniedResponse().GetStatus().GetCode()), http.StatusServiceUnavailable)
	testbed.Equal(t, "panics", s.panics.Load(), 2)
	testbed.Equal(t, "the next request passes", s.ask("sub=b").OK(), true)
}

func TestATakeAndARefundOfOneSpentRuleGetAnAnswer(t *testing.T) {
	s := serve(t, "domain: d\ndescriptors: [{ key: user, rate_limit: { algorithm: sliding, unit: minute, requests_per_unit: 1 } }]")
	s.ask("user=a")
	both := testbed.Request("d", "user=a", "user=a")
	both.Descriptors[1].IsNegativeHits = true
	s.expect(s.Send(t, both), "OVER_LIMIT 1")
	s.expect(s.ask("user=a"), "OK")
	testbed.Equal(t, "panics", s.panics.Load(), 0)
}
