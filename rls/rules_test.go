package rls_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/descriptors/load"
	"envoy-rls/test/testbed"
)

func rules(lines ...string) string {
	text := "domain: d\ndescriptors:\n  - " + strings.Join(lines, "\n  - ")
	return strings.NewReplacer("ONE", "unit: minute, requests_per_unit: 1", "TWO", "unit: minute, requests_per_unit: 2").Replace(text)
}

// codes sends calls, with a semicolon between descriptors, and spells each as "overall(first,second)".
func (s *service) codes(calls ...string) string {
	var words []string
	for _, call := range calls {
		reply := s.ask(strings.Split(call, ";")...)
		var left []string
		for i, status := range reply.GetStatuses() {
			left = append(left, strings.NewReplacer("OK", "", "OVER_LIMIT", "!").Replace(status.GetCode().String())+fmt.Sprint(status.GetLimitRemaining()))
			if status.GetCurrentLimit() == nil && status.GetLimitRemaining() == 0 {
				left[i] = "-"
			}
		}
		words = append(words, map[bool]string{true: "ok", false: "no"}[reply.OK()]+"("+strings.Join(left, ",")+")")
	}
	return strings.Join(words, " ")
}

func TestRules(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		calls  []string
		want   string
	}{
		"a key is not a key and a value": {rules("{ key: a_b, rate_limit: { ONE } }"), []string{"a=b", "a=b"}, "ok(-) ok(-)"},
		"values do not collide": {
			rules("{ key: a, descriptors: [{ key: b, rate_limit: { ONE } }] }"), []string{"a=x_b_y b=z", "a=x b=y_b_z", "a=x"}, "ok(0) ok(0) ok(-)",
		},
		"a refusal charges the other rules": {
			rules("{ key: a, rate_limit: { ONE } }", "{ key: b, rate_limit: { TWO } }"), []string{"a=1;b=1", "a=1;b=1", "b=1"}, "ok(0,1) no(!0,0) no(!0)",
		},
		"but not under defaults": {
			rules("{ key: a, rate_limit: { ONE } }", "{ key: b, rate_limit: { TWO } }") + "\ndefaults: { algorithm: sliding }",
			[]string{"a=1;b=1", "a=1;b=1", "b=1"}, "ok(0,1) no(!0,1) ok(0)",
		},
		"nor a rule with a window": {
			rules("{ key: a, rate_limit: { ONE } }", "{ key: b, rate_limit: { window: 10s, requests_per_unit: 2 } }"), []string{"a=1;b=1", "a=1;b=1"}, "ok(0,1) no(!0,1)",
		},
		"a descriptor twice": {rules("{ key: a, rate_limit: { ONE } }"), []string{"a=1;a=1"}, "no(0,!0)"},
		"value, then pattern, then key": {
			rules("{ key: a, rate_limit: { ONE } }", "{ key: a, value: 'x*', rate_limit: { TWO } }", "{ key: a, value: xy }"), []string{"a=xy", "a=xz", "a=x", "a=y"}, "ok(-) ok(1) ok(1) ok(0)",
		},
		"share_threshold": {rules("{ key: a, value: 'x*', share_threshold: true, rate_limit: { ONE } }"), []string{"a=x1", "a=x2"}, "ok(0) no(!0)"},
		"unlimited and replaces": {
			rules("{ key: a, rate_limit: { ONE, name: base } }", "{ key: b, rate_limit: { unlimited: true, replaces: [{ name: base }] } }"),
			[]string{"a=1;b=1", "a=1"}, "ok(-,4294967295) ok(0)",
		},
		"shadow_mode": {rules("{ key: a, shadow_mode: true, rate_limit: { ONE } }"), []string{"a=1", "a=1"}, "ok(0) ok(0)"},
		"quota_mode": {
			rules("{ key: a, quota_mode: true, rate_limit: { ONE } }", "{ key: b, quota_mode: true, rate_limit: { TWO } }", "{ key: c, rate_limit: { window: 1m, requests_per_unit: 9 } }"),
			[]string{"a=1;b=1", "a=1;b=1;c=1", "a=1;b=1;c=1", "c=1"}, "ok(0,1) ok(!0,0,8) no(!0,!0,8) ok(7)",
		},
		"more than 32 bits": {rules("{ key: a, rate_limit: { unit: day, requests_per_unit: 4294967297 } }"), []string{"a=1", "a=1", "a=1"}, "ok(4294967295) ok(4294967295) ok(4294967294)"},
	} {
		testbed.Equal(t, name, serve(t, c.policy).codes(c.calls...), c.want)
	}
}

func TestAPlainRuleSendsOnlyRetryAfter(t *testing.T) {
	s := serve(t, rules("{ key: a, rate_limit: { ONE } }"))
	s.clock.Set(noon.Add(44500 * time.Millisecond))
	s.expect(s.ask("a=1"), "OK")
	reply := s.expect(s.ask("a=1"), "OVER_LIMIT 16")
	testbed.Equal(t, "body and reset", fmt.Sprint(len(reply.GetRawBody()), reply.GetStatuses()[0].GetDurationUntilReset().AsDuration()), "0 16s")
	s.clock.Set(noon.Add(time.Minute))
	s.limiter.SetPolicies(parse(t, rules("{ key: a, rate_limit: { ONE } }")+"\nheaders: seconds"))
	s.expect(s.ask("a=1"), "OK 1 0 60")
}

func TestOverridesAndRefunds(t *testing.T) {
	s := serve(t, rules("{ key: a, rate_limit: { TWO } }"))
	overridden := func(unit typev3.RateLimitUnit, multiplier *wrapperspb.UInt32Value) string {
		request := testbed.Request("d", "a=1")
		request.Descriptors[0].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 7, Unit: unit, UnitMultiplier: multiplier}
		return s.Send(t, request).Status(0)
	}
	for unit := typev3.RateLimitUnit_SECOND; unit <= typev3.RateLimitUnit_YEAR; unit++ {
		testbed.Equal(t, "an override", overridden(unit, nil), "OK, 7 per "+unit.String()+", 6 left")
	}
	testbed.Equal(t, "a multiplier", overridden(typev3.RateLimitUnit_MINUTE, wrapperspb.UInt32(10)), "OK, 7 per 10 MINUTE, 6 left")
	testbed.Equal(t, "a huge one", overridden(typev3.RateLimitUnit_YEAR, wrapperspb.UInt32(1<<32-1)), "OK, 7 per 10 YEAR, 6 left")
	testbed.Equal(t, "no unit", overridden(99, nil), "OK, 2 per MINUTE, 0 left")

	refund := costing(5, "a=1")
	refund.Descriptors[0].IsNegativeHits = true
	testbed.Equal(t, "a refund", s.Send(t, refund).Status(0), "OK, 2 per MINUTE, 2 left")
	testbed.Equal(t, "after it", s.codes("a=1", "a=1", "a=1"), "ok(1) ok(0) no(!0)")
}

func TestMetadataOfTheRulesWithRoom(t *testing.T) {
	s := serve(t, rules(
		"{ key: a, quota_mode: true, rate_limit: { ONE }, metadata: { to: { name: a, day: 2027-01-01 } } }",
		"{ key: b, quota_mode: true, rate_limit: { TWO }, metadata: { to: { name: b, weights: [1, true] } } }"))
	for _, want := range []string{"map[to:map[day:2027-01-01 name:a weights:[1 true]]]", "map[to:map[name:b weights:[1 true]]]", "<nil>"} {
		testbed.Equal(t, "metadata", fmt.Sprint(s.ask("a=1", "b=1").GetDynamicMetadata().AsMap()["metadata"]), want)
	}
}

// The files are other people's, so they are kept outside the repository, with what envoyproxy/ratelimit answered.
func TestFilesFromTheField(t *testing.T) {
	dir := filepath.Join(testbed.Root(), "..", "shared", "ratelimit-files")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("../shared/ratelimit-files is not here")
	}
	var answers map[string][]struct {
		Domain, Answer string
		Entries        [][2]string
	}
	var raw map[string]json.RawMessage
	if err := json.Unmarshal([]byte(testbed.ReadFile(t, filepath.Join(dir, "answers.json"))), &raw); err != nil {
		t.Fatal(err)
	}
	delete(raw, "14.yaml")
	if text, _ := json.Marshal(raw); json.Unmarshal(text, &answers) != nil || len(answers) < 19 {
		t.Fatalf("answers for %d files", len(answers))
	}
	for file, calls := range answers {
		s := serve(t, testbed.ReadFile(t, filepath.Join(dir, file)))
		for _, call := range calls {
			request := testbed.Request(call.Domain, "")
			for _, entry := range call.Entries {
				request.Descriptors[0].Entries = append(request.Descriptors[0].Entries, &commonv3.RateLimitDescriptor_Entry{Key: entry[0], Value: entry[1]})
			}
			s.clock.Set(s.clock.Now().AddDate(1, 0, 1))
			testbed.Equal(t, fmt.Sprint(file, call.Entries), s.Send(t, request).Status(0), call.Answer)
		}
	}
	_, err := load.Policies(filepath.Join(dir, "14.yaml"))
	testbed.Equal(t, "unknown keys in 14.yaml", strings.Count(fmt.Sprint(err), `:5: unknown key "burst_limit"`), 6)
}
