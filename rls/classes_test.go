package rls_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"envoy-rls/store/redis/resp"
	"envoy-rls/test/testbed"
)

func TestARefusalConsumesNothing(t *testing.T) {
	s := serve(t, classWith("{ per: sub, limit: 1 }, { per: all, limit: 3 }"))
	s.expect(s.ask("sub=a"), "OK 1 0 60")
	s.expect(s.ask("sub=a"), "OVER_LIMIT 1 0 60 60")
	s.expect(s.ask("sub=a"), "OVER_LIMIT 1 0 60 60")
	s.expect(s.ask("sub=b"), "OK 1 0 60")
	s.expect(s.Send(t, costing(0, "path=/")), "OK 3 1 60")
}

func TestHeadersDescribeTheLongestWait(t *testing.T) {
	s := serve(t, classWith("{ per: sub, limit: 60 }, { per: sub, limit: 1, window: 1h }, { per: sub, limit: 1, window: 1s }"))
	s.expect(s.ask("sub=a"), "OK 1 0 3600")
	s.clock.Set(noon.Add(500 * time.Millisecond))
	testbed.Equal(t, "status", s.expect(s.ask("sub=a"), "OVER_LIMIT 1 0 3600 3600").Status(0), "OVER_LIMIT, 1 per HOUR, 0 left")
	for style, want := range map[string]string{"unix": "OVER_LIMIT 1 0 1803906000 3600", "none": "OVER_LIMIT 3600"} {
		s.limiter.SetPolicies(parse(t, strings.Replace(classWith("{ per: sub, limit: 1, window: 1h }"), "seconds", style, 1)))
		s.expect(s.ask("sub=a"), want)
	}
}

func TestAReloadKeepsUsage(t *testing.T) {
	s := serve(t, classWith("{ per: sub, limit: 2 }"))
	s.expect(s.Send(t, costing(2, "sub=a")), "OK 2 0 60")
	s.limiter.SetPolicies(parse(t, classWith("{ per: all, limit: 99 }, { per: sub, limit: 10 }")))
	s.expect(s.Send(t, costing(3, "sub=a")), "OK 10 5 60")
	s.limiter.SetPolicies(parse(t, classWith("{ per: sub, limit: 1 }")))
	s.expect(s.ask("sub=a"), "OVER_LIMIT 1 0 60 60")
}

func TestAShadowLimitShowsOnlyInMetrics(t *testing.T) {
	s := serve(t, classWith("{ per: sub, limit: 1, shadow: true, name: trial }, { per: sub, limit: 3 }"))
	for _, want := range []string{"OK 3 2 60", "OK 3 1 60", "OK 3 0 60", "OVER_LIMIT 3 0 60 60", "OVER_LIMIT 3 0 60 60"} {
		s.expect(s.ask("sub=a"), want)
	}
	testbed.Contains(t, s.scrape(), `result="allowed"} 1`, `result="shadow_refused"} 2`, `result="refused"} 2`,
		`shadow_refusals_total{class="c",domain="d",limit="trial"} 2`, `near_limit_total{class="c",domain="d",limit="sub_1m"} 1`, "refused_callers 1")
}

func (s *service) scrape() string {
	page := httptest.NewRecorder()
	s.metrics.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func TestCosts(t *testing.T) {
	s := serve(t, classWith("{ per: sub, limit: 10, window: 90s }, { per: org_id, limit: 0 }"))
	whole := testbed.Request("d", "path=/", "sub=a")
	whole.HitsAddend = 4
	reply := s.expect(s.Send(t, whole), "OK 10 6 90")
	testbed.Equal(t, "statuses", reply.Status(0)+"; "+reply.Status(1), "OK, 10 per 90 SECOND, 6 left; OK, 10 per 90 SECOND, 6 left")
	s.expect(s.Send(t, costing(7, "sub=a")), "OVER_LIMIT 10 6 90 90")
	s.expect(s.Send(t, costing(6, "sub=a")), "OK 10 0 90")
	s.expect(s.Send(t, costing(0, "sub=a")), "OVER_LIMIT 10 0 90 90")
	refund := costing(99, "sub=a")
	refund.Descriptors[0].IsNegativeHits = true
	s.expect(s.Send(t, refund), "OK 10 10 0")
	testbed.Contains(t, string(s.expect(s.Send(t, costing(1<<64-1, "sub=a")), "OVER_LIMIT 10 10 0").GetRawBody()), "cost_above_limit")
	testbed.Contains(t, string(s.expect(s.ask("org_id=a"), "OVER_LIMIT 0 0 0").GetRawBody()), `"reason":"blocked"`)
}

func TestABudgetChargedAfterTheResponse(t *testing.T) {
	for _, policy := range []string{
		classWith("{ per: sub, limit: 100, charge: { header: x-cost } }"),
		"domain: d\ndescriptors: [{ key: sub, rate_limit: { unit: minute, requests_per_unit: 100 } }]",
	} {
		s := serve(t, policy)
		var got []string
		for _, cost := range []uint64{0, 90, 0, 50, 0} {
			got = append(got, strings.Replace(s.Send(t, costing(cost, "sub=a")).Status(0), " 100 per MINUTE,", "", 1))
		}
		testbed.Equal(t, policy, strings.Join(got, "; "), "OK, 100 left; OK, 10 left; OK, 10 left; OVER_LIMIT, 0 left; OVER_LIMIT, 0 left")
	}
}

func TestACalendarMonth(t *testing.T) {
	s := serve(t, classWith("{ per: sub, limit: 1, algorithm: calendar, window: month }"))
	for _, first := range []time.Time{time.Date(2028, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2028, 2, 1, 0, 0, 0, 0, time.UTC), time.Date(2028, 3, 1, 0, 0, 0, 0, time.UTC)} {
		s.clock.Set(first.Add(-time.Second))
		s.expect(s.ask("sub="+first.Month().String()), "OK 1 0 1")
		s.clock.Set(first.Add(time.Second))
		testbed.Equal(t, "in the next month", s.ask("sub="+first.Month().String()).OK(), true)
	}
}

func TestTwoReplicasAtOnce(t *testing.T) {
	server := testbed.StartRedis(t, testbed.RedisOptions{})
	var passes atomic.Int64
	var calls sync.WaitGroup
	for range 2 {
		counts, err := resp.Open(resp.Options{URL: server.URL(), Timeout: 5 * time.Second})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = counts.Close() })
		s := serveOn(t, classWith("{ per: sub, limit: 60 }"), counts)
		for range 64 {
			calls.Go(func() {
				if s.ask("sub=a").OK() {
					passes.Add(1)
				}
			})
		}
	}
	calls.Wait()
	testbed.Equal(t, "passes", passes.Load(), 60)
}

func TestEveryClassOfThePublicAPIAtBothTiers(t *testing.T) {
	const user = " sub=a token_id=t"
	for _, c := range []struct {
		request           string
		standard, partner int
		refusal           string
	}{
		{"GET /x", 120, 120, "about:blank"},
		{"GET /x" + user, 600, 60000, "about:blank"},
		{"PUT /x" + user, 30, 3000, "about:blank"},
		{"POST /api/v0/profiles/p/assets/upload-intent" + user, 30, 3000, "about:blank"},
		{"GET /api/v0/profiles/p/assets/a/file" + user, 1200, 1200, "about:blank"},
		{"GET /api/v0/developer/keys" + user, 30, 30, "about:blank"},
		{"POST /api/v0/time/parse token_id=t", 6, 6, "about:blank"},
		{"GET /oauth/authorize" + user, 60, 60, "temporarily_unavailable"},
		{"POST /oauth/revoke" + user, 30, 30, "temporarily_unavailable"},
		{"POST /oauth/register" + user, 10, 10, "temporarily_unavailable"},
		{"POST /mcp", 60, 60, `"id":null,"error":{"code":429`},
		{"POST /mcp" + user, 300, 30000, `"jsonrpc":"2.0"`},
		{"GET /x client_id=c", 6000, 600000, "client_id_1m"},
		{"POST /mcp client_id=c", 3000, 300000, "client_id_1m"},
	} {
		for tier, limit := range map[string]int{"standard": c.standard, "trusted_partner": c.partner} {
			s := serve(t, strings.Replace(testbed.Policy(t, "public-api"), "domain: public-api", "domain: d\nheaders: seconds", 1))
			entries := "remote_address=192.0.2.1 method=" + strings.Replace(c.request, " ", " path=", 1)
			if strings.Contains(c.request, "=") {
				entries += " trust_tier=" + tier
			}
			s.expect(s.Send(t, costing(uint64(limit), entries)), fmt.Sprint("OK ", limit, " 0 60"))
			testbed.Contains(t, string(s.expect(s.ask(entries), fmt.Sprint("OVER_LIMIT ", limit, " 0 60 60")).GetRawBody()), c.refusal)
		}
	}
}

func TestWithoutAChainCountsLimitsCountRequests(t *testing.T) {
	s := serve(t, strings.Replace(testbed.Policy(t, "saas"), "domain: saas", "domain: d\nheaders: seconds", 1))
	s.expect(s.ask("method=POST path=/mcp sub=a org_id=o"), "OK 30 29 60")
	s.expect(s.ask("method=POST path=/mcp org_id=o"), "OK 600 598 60")
}

func TestCallsPastTheStatedLimitsAreRefusedAndNoError(t *testing.T) {
	s := serve(t, classWith("{ per: sub, limit: 9 }"))
	for name, c := range map[string]struct {
		descriptors []string
		passes      bool
	}{
		"nothing":          {nil, true},
		"most descriptors": {slices.Repeat([]string{"a=b"}, 128), true},
		"more descriptors": {slices.Repeat([]string{"a=b"}, 129), false},
		"most entries":     {[]string{strings.Repeat("a=b ", 128)}, true},
		"more entries":     {[]string{strings.Repeat("a=b ", 129)}, false},
		"longest value":    {[]string{"sub=" + strings.Repeat("x", 256<<10)}, true},
		"longer value":     {[]string{"sub=" + strings.Repeat("x", 256<<10+1)}, false},
		"a huge call":      {[]string{strings.Repeat("a="+strings.Repeat("x", 200<<10)+" ", 30)}, false},
	} {
		reply := s.ask(c.descriptors...)
		testbed.Equal(t, name, reply.GetOverallCode(), map[bool]ratelimitv3.RateLimitResponse_Code{true: 1, false: 2}[c.passes])
	}
}

func TestNoRequestAddsSeriesOrMemory(t *testing.T) {
	s := serve(t, classWith("{ per: ip, limit: 9 }")+"\n---\ndomain: rules\ndescriptors: [{ key: k, detailed_metric: true, rate_limit: { unit: day, requests_per_unit: 1 } }]")
	round := func(from, to int) (series int, heap uint64) {
		var calls sync.WaitGroup
		for worker := range 8 {
			calls.Go(func() {
				for i := from + worker; i < to; i += 8 {
					request := testbed.Request([]string{"d", "rules", fmt.Sprint(i)}[i%3], fmt.Sprintf("remote_address=10.%d.%d.%d", i>>16, i>>8&255, i&255))
					request.Descriptors[0].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: uint32(i), Unit: typev3.RateLimitUnit_DAY}
					s.Send(t, request)
				}
			})
		}
		calls.Wait()
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return strings.Count(s.scrape(), "\nenvoy_rls_"), stats.HeapAlloc
	}
	series, heap := round(0, 20_000)
	if laterSeries, laterHeap := round(20_000, 100_000); laterSeries != series || laterHeap > heap+2<<20 {
		t.Errorf("series went from %d to %d, and the heap from %d to %d", series, laterSeries, heap, laterHeap)
	}
}
