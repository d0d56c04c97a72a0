package rls_test

import (
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

func TestCallsPastTheStatedLimitsAreRefusedAndNoError(t *testing.T) {
	const kibibyte = 1 << 10
	s := serve(t, classWith("{ per: sub, limit: 9 }"))
	largeEntry := "a=" + strings.Repeat("x", 200*kibibyte) + " "
	for _, c := range []struct {
		name        string
		descriptors []string
		want        code
	}{
		{name: "nothing", descriptors: nil, want: codeOK},
		{name: "most descriptors", descriptors: slices.Repeat([]string{"a=b"}, 128), want: codeOK},
		{name: "more descriptors", descriptors: slices.Repeat([]string{"a=b"}, 129), want: codeOverLimit},
		{name: "most entries", descriptors: []string{strings.Repeat("a=b ", 128)}, want: codeOK},
		{name: "more entries", descriptors: []string{strings.Repeat("a=b ", 129)}, want: codeOverLimit},
		{name: "longest value", descriptors: []string{"sub=" + strings.Repeat("x", 256*kibibyte)}, want: codeOK},
		{
			name: "longer value", descriptors: []string{"sub=" + strings.Repeat("x", 256*kibibyte+1)},
			want: codeOverLimit,
		},
		{name: "a huge call", descriptors: []string{strings.Repeat(largeEntry, 30)}, want: codeOverLimit},
	} {
		testbed.Equal(t, c.name, s.ask(c.descriptors...).GetOverallCode(), c.want)
	}
}

// distinctCall has an address and an override that no other number gives. Every third has such a domain too.
func distinctCall(number int) *ratelimitv3.RateLimitRequest {
	domains := []string{policytest.Domain, "rules", strconv.Itoa(number)}
	address := netip.AddrFrom4([4]byte{10, byte(number >> 16), byte(number >> 8), byte(number)})
	call := testbed.Request(domains[number%len(domains)], "remote_address="+address.String())
	call.Descriptors[0].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{
		RequestsPerUnit: uint32(number), Unit: typev3.RateLimitUnit_DAY,
	}
	return call
}

func (s *server) sendDistinctCalls(from, to int) {
	const senders = 8
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for number := from + sender; number < to; number += senders {
				s.Send(s.t, distinctCall(number))
			}
		})
	}
	sending.Wait()
}

func liveHeapBytes() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestNoRequestAddsSeriesOrMemory(t *testing.T) {
	const mostGrowth = 2 << 20
	s := serve(t, classWith("{ per: ip, limit: 9 }")+`
---
domain: rules
descriptors: [{ key: k, detailed_metric: true, rate_limit: { unit: day, requests_per_unit: 1 } }]`)
	countSeries := func() int { return strings.Count(s.metricsPage(), "\nenvoy_rls_") }

	s.sendDistinctCalls(0, 20_000)
	heap := liveHeapBytes()
	series := countSeries()

	s.sendDistinctCalls(20_000, 100_000)
	laterHeap := liveHeapBytes()
	if laterHeap > heap+mostGrowth {
		t.Errorf("the heap went from %d to %d", heap, laterHeap)
	}
	testbed.Equal(t, "series", countSeries(), series)
}
