package extauthz

import (
	"bytes"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/envoy/chain"
	"envoy-rls/internal/limiter"
	"envoy-rls/rls/ticket"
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

func checkMessage(t testing.TB, ticket string, content []byte) []byte {
	namespace := &structpb.Struct{Fields: map[string]*structpb.Value{"body": structpb.NewBoolValue(true), "ticket": structpb.NewStringValue(ticket)}}
	message := encoded(t, &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		MetadataContext: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{"other": {}, chain.TicketNamespace: namespace}},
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
	s := &service{limiter: l}
	f.Fuzz(func(t *testing.T, content []byte, path string) {
		_, _ = decodeRequest(content) // It must not panic.
		admitted := descriptors.NewRequest("d", descriptors.Entries{{Key: "path", Value: path}})
		_, issued := l.Admit(t.Context(), admitted, descriptors.FullCapabilities)
		text := ticket.Encode(issued, l)
		message := checkMessage(t, text, content)
		call, err := decodeRequest(message)
		if err != nil || call.ticket != text || len(call.body.Content) != len(content) || call.body.ContentType != "a,b" {
			t.Fatalf("%+v: %v", call, err)
		}
		d := s.decide(t.Context(), message, chain.LargestBody)
		response := responseTo(d)
		// Encoding would fail on invalid UTF-8, and Envoy would get an error.
		encoded(t, response)
		testbed.Equal(t, "the request goes on", response.GetOkResponse() != nil, d.Passes() && d.Usage == nil)
	})
}
