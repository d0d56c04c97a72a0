package rls

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/limiter"
	"envoy-rls/rls/calls"
	"envoy-rls/store"
	"envoy-rls/store/memory"
	"envoy-rls/test/testbed"
)

func marshal(t testing.TB, message proto.Message) []byte {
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
	f.Add(marshal(f, full))
	f.Add(bytes.ReplaceAll(marshal(f, testbed.Request("d", "chain=x sub=~ path=/"+strings.Repeat("x", 200))), []byte("~"), []byte{0xff}))
	server := &service{limiter: newFuzzLimiter(f), observer: calls.Unobserved{}}
	f.Fuzz(func(t *testing.T, message []byte) {
		var call request
		call.decode(message)
		if err := proto.Unmarshal(server.answer(t.Context(), &call), &ratelimitv3.RateLimitResponse{}); err != nil {
			t.Fatal(err)
		}
		var want ratelimitv3.RateLimitRequest
		if proto.Unmarshal(message, &want) != nil || errors.Is(call.err, errTooLarge) {
			return
		}
		got := call.Request
		if call.err != nil || got.Domain != want.GetDomain() || got.Cost != int64(want.GetHitsAddend()) || len(got.Descriptors) != len(want.GetDescriptors()) {
			t.Fatalf("got %+v, %v; want %v", got, call.err, &want)
		}
		for i, d := range want.GetDescriptors() {
			limit := override{d.GetLimit().GetRequestsPerUnit(), unit(d.GetLimit().GetUnit()), d.GetLimit().GetUnitMultiplier().GetValue()}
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
