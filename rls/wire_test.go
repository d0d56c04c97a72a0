package rls

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/limiter"
	"envoy-rls/store"
	"envoy-rls/store/memory"
	"envoy-rls/test/testbed"
)

func encoded(t testing.TB, message proto.Message) []byte {
	text, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func newFuzzLimiter(t testing.TB) *limiter.Limiter {
	set, err := load.Parse(load.File{Content: []byte(`
domain: d
usage: /usage
classes:
  c: { routes: /*, refusal: mcp, limits: [{ per: sub or ip, counts: tools/call, limit: 1, window: 1h }, { per: sub, in_flight: 9 }] }
---
domain: r
descriptors: [{ key: sub, value: "*", rate_limit: { unit: day, requests_per_unit: 1 } }]`)})
	if err != nil {
		t.Fatal(err)
	}
	return limiter.New(set, limiter.Options{Store: memory.New(memory.Options{MaxBytes: 1 << 20}), Clock: time.Now})
}

// Whatever the generated decoder reads, ours reads alike; and whatever comes in, it can read our reply.
func FuzzLimitCall(f *testing.F) {
	full := testbed.Request("r", "sub=a path=/", "a=")
	full.HitsAddend, full.Descriptors[0].HitsAddend, full.Descriptors[1].IsNegativeHits = 2, wrapperspb.UInt64(0), true
	full.Descriptors[1].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 3, Unit: 2, UnitMultiplier: wrapperspb.UInt32(4)}
	f.Add(encoded(f, full))
	f.Add(bytes.ReplaceAll(encoded(f, testbed.Request("d", "chain=x sub=~ path=/"+strings.Repeat("x", 200))), []byte("~"), []byte{0xff}))
	server := &Server{limiter: newFuzzLimiter(f)}
	f.Fuzz(func(t *testing.T, message []byte) {
		var call limitCall
		call.decode(message)
		if err := proto.Unmarshal(server.decide(t.Context(), &call), &ratelimitv3.RateLimitResponse{}); err != nil {
			t.Fatal(err)
		}
		var want ratelimitv3.RateLimitRequest
		if proto.Unmarshal(message, &want) != nil || errors.Is(call.err, errTooLarge) {
			return
		}
		got := call.request
		if call.err != nil || got.Domain != want.GetDomain() || got.Cost != int64(want.GetHitsAddend()) || len(got.Descriptors) != len(want.GetDescriptors()) {
			t.Fatalf("got %+v, %v; want %v", got, call.err, &want)
		}
		for i, d := range want.GetDescriptors() {
			limit := override{d.GetLimit().GetRequestsPerUnit(), uint32(d.GetLimit().GetUnit()), d.GetLimit().GetUnitMultiplier().GetValue()}
			ours := got.Descriptors[i]
			sameEntry := func(a descriptors.Entry, b *commonv3.RateLimitDescriptor_Entry) bool {
				return a.Key == b.GetKey() && a.Value == b.GetValue()
			}
			if !slices.EqualFunc(ours.Entries, d.GetEntries(), sameEntry) || ours.Refund != d.GetIsNegativeHits() || ours.Override != limit.resolve() ||
				ours.CostStated != (d.GetHitsAddend() != nil) || uint64(ours.Cost) != min(d.GetHitsAddend().GetValue(), uint64(store.MaxAmount+1)) {
				t.Fatalf("got %+v, want %v", ours, d)
			}
		}
	})
}

func checkMessage(t testing.TB, ticket string, content []byte) []byte {
	namespace := &structpb.Struct{Fields: map[string]*structpb.Value{"body": structpb.NewBoolValue(true), "ticket": structpb.NewStringValue(ticket)}}
	message := encoded(t, &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		MetadataContext: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{"other": {}, descriptors.TicketNamespace: namespace}},
		Request: &authv3.AttributeContext_Request{Http: &authv3.AttributeContext_HttpRequest{
			Method: "POST", Path: "/~~~~", RawBody: content,
			HeaderMap: &corev3.HeaderMap{Headers: []*corev3.HeaderValue{{Key: "content-type", RawValue: []byte("a")}, {Key: "Content-Type", RawValue: []byte("b")}}},
		}},
	}})
	return bytes.Replace(message, []byte("/~~~~"), []byte("/\xff\xff\xff\xff"), 1)
}

func FuzzCheckCall(f *testing.F) {
	f.Add([]byte(`{"method":"tools/call","id":"`+"\xff"+`"}`), "/usage")
	f.Add(checkMessage(f, "x", []byte("{}")), "/")
	l := newFuzzLimiter(f)
	f.Fuzz(func(t *testing.T, content []byte, path string) {
		_, _ = decodeCheck(content) // It must not panic.
		first := l.Decide(t.Context(), &descriptors.Request{Domain: "d", Descriptors: []descriptors.Descriptor{
			{Entries: descriptors.Entries{{Key: "chain", Value: "x"}, {Key: "path", Value: path}}},
		}})
		call, err := decodeCheck(checkMessage(t, first.Ticket, content))
		if err != nil || call.ticket != first.Ticket || len(call.body.Content) != len(content) || call.body.ContentType != "a,b" {
			t.Fatalf("%+v: %v", call, err)
		}
		d := l.DecideBody(t.Context(), call.ticket, &call.body)
		var reply authv3.CheckResponse
		if err := proto.Unmarshal(encodeCheckReply(d), &reply); err != nil || (reply.GetOkResponse() != nil) != (d.Reason.Passes() && !d.Plan.Usage) {
			t.Fatalf("%v: %v", &reply, err)
		}
	})
}
