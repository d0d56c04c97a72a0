package rls_test

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

// rules is a policy in envoyproxy/ratelimit's format. ONE and TWO stand for so many requests a minute.
func rules(lines ...string) string {
	sizes := strings.NewReplacer(
		"ONE", "unit: minute, requests_per_unit: 1",
		"TWO", "unit: minute, requests_per_unit: 2",
	)
	return sizes.Replace("domain: d\ndescriptors:\n  - " + strings.Join(lines, "\n  - "))
}

// ruleStatus is the answer for one descriptor, without the size of its limit.
type ruleStatus struct {
	code      code
	hasLimit  bool
	remaining uint32
}

var (
	notCounted = ruleStatus{code: codeOK}
	unlimited  = ruleStatus{code: codeOK, remaining: math.MaxUint32}
	over       = ruleStatus{code: codeOverLimit, hasLimit: true}
)

func left(remaining uint32) ruleStatus {
	return ruleStatus{code: codeOK, hasLimit: true, remaining: remaining}
}

// ruleCall is a call with the reply that it must get.
type ruleCall struct {
	// descriptors has a semicolon between them.
	descriptors string
	overall     code
	statuses    []ruleStatus
}

func passingCall(descriptors string, statuses ...ruleStatus) ruleCall {
	return ruleCall{descriptors: descriptors, overall: codeOK, statuses: statuses}
}

func refusedCall(descriptors string, statuses ...ruleStatus) ruleCall {
	return ruleCall{descriptors: descriptors, overall: codeOverLimit, statuses: statuses}
}

// expectCalls sends the calls in turn.
func (s *server) expectCalls(calls ...ruleCall) {
	s.t.Helper()
	for i, want := range calls {
		reply := s.ask(strings.Split(want.descriptors, ";")...)
		got := ruleCall{descriptors: want.descriptors, overall: reply.GetOverallCode()}
		for _, sent := range reply.GetStatuses() {
			got.statuses = append(got.statuses, ruleStatus{
				code: sent.GetCode(), hasLimit: sent.GetCurrentLimit() != nil, remaining: sent.GetLimitRemaining(),
			})
		}
		if !reflect.DeepEqual(got, want) {
			s.t.Errorf("call %d:\n got %+v\nwant %+v", i+1, got, want)
		}
	}
}

var ruleCases = []struct {
	name, policy string
	calls        []ruleCall
}{
	{
		name:   "a key is not a key and a value",
		policy: rules("{ key: a_b, rate_limit: { ONE } }"),
		calls: []ruleCall{
			passingCall("a=b", notCounted),
			passingCall("a=b", notCounted),
		},
	},
	{
		name:   "values do not collide",
		policy: rules("{ key: a, descriptors: [{ key: b, rate_limit: { ONE } }] }"),
		calls: []ruleCall{
			passingCall("a=x_b_y b=z", left(0)),
			passingCall("a=x b=y_b_z", left(0)),
			passingCall("a=x", notCounted),
		},
	},
	{
		name:   "a refusal charges the other rules",
		policy: rules("{ key: a, rate_limit: { ONE } }", "{ key: b, rate_limit: { TWO } }"),
		calls: []ruleCall{
			passingCall("a=1;b=1", left(0), left(1)),
			refusedCall("a=1;b=1", over, left(0)),
			refusedCall("b=1", over),
		},
	},
	{
		name: "but not under defaults",
		policy: rules("{ key: a, rate_limit: { ONE } }", "{ key: b, rate_limit: { TWO } }") +
			"\ndefaults: { algorithm: sliding }",
		calls: []ruleCall{
			passingCall("a=1;b=1", left(0), left(1)),
			refusedCall("a=1;b=1", over, left(1)),
			passingCall("b=1", left(0)),
		},
	},
	{
		name: "nor a rule with a window",
		policy: rules(
			"{ key: a, rate_limit: { ONE } }",
			"{ key: b, rate_limit: { window: 10s, requests_per_unit: 2 } }",
		),
		calls: []ruleCall{
			passingCall("a=1;b=1", left(0), left(1)),
			refusedCall("a=1;b=1", over, left(1)),
		},
	},
	{
		name:   "a descriptor twice",
		policy: rules("{ key: a, rate_limit: { ONE } }"),
		calls:  []ruleCall{refusedCall("a=1;a=1", left(0), over)},
	},
	{
		name: "value, then pattern, then key",
		policy: rules(
			"{ key: a, rate_limit: { ONE } }",
			"{ key: a, value: 'x*', rate_limit: { TWO } }",
			"{ key: a, value: xy }",
		),
		calls: []ruleCall{
			passingCall("a=xy", notCounted),
			passingCall("a=xz", left(1)),
			passingCall("a=x", left(1)),
			passingCall("a=y", left(0)),
		},
	},
	{
		name:   "share_threshold",
		policy: rules("{ key: a, value: 'x*', share_threshold: true, rate_limit: { ONE } }"),
		calls: []ruleCall{
			passingCall("a=x1", left(0)),
			refusedCall("a=x2", over),
		},
	},
	{
		name: "unlimited and replaces",
		policy: rules(
			"{ key: a, rate_limit: { ONE, name: base } }",
			"{ key: b, rate_limit: { unlimited: true, replaces: [{ name: base }] } }",
		),
		calls: []ruleCall{
			passingCall("a=1;b=1", notCounted, unlimited),
			passingCall("a=1", left(0)),
		},
	},
	{
		name:   "shadow_mode",
		policy: rules("{ key: a, shadow_mode: true, rate_limit: { ONE } }"),
		calls: []ruleCall{
			passingCall("a=1", left(0)),
			passingCall("a=1", left(0)),
		},
	},
	{
		name: "quota_mode",
		policy: rules(
			"{ key: a, quota_mode: true, rate_limit: { ONE } }",
			"{ key: b, quota_mode: true, rate_limit: { TWO } }",
			"{ key: c, rate_limit: { window: 1m, requests_per_unit: 9 } }",
		),
		calls: []ruleCall{
			passingCall("a=1;b=1", left(0), left(1)),
			passingCall("a=1;b=1;c=1", over, left(0), left(8)),
			refusedCall("a=1;b=1;c=1", over, over, left(8)),
			passingCall("c=1", left(7)),
		},
	},
	{
		name:   "more than 32 bits",
		policy: rules("{ key: a, rate_limit: { unit: day, requests_per_unit: 4294967297 } }"),
		calls: []ruleCall{
			passingCall("a=1", left(math.MaxUint32)),
			passingCall("a=1", left(math.MaxUint32)),
			passingCall("a=1", left(math.MaxUint32-1)),
		},
	},
}

func TestRules(t *testing.T) {
	for _, c := range ruleCases {
		t.Run(c.name, func(t *testing.T) {
			serve(t, c.policy).expectCalls(c.calls...)
		})
	}
}

func TestARuleSendsOnlyRetryAfterByDefault(t *testing.T) {
	policy := rules("{ key: a, rate_limit: { ONE } }")
	s := serve(t, policy)
	s.clock.Set(noon.Add(44500 * time.Millisecond))
	s.expect(s.ask("a=1"), passesWithoutQuota())
	reply := s.ask("a=1")
	s.expect(reply, refusedWithoutQuota(16))
	testbed.Equal(t, "body", string(reply.GetRawBody()), "")
	testbed.Equal(t, "reset", reply.GetStatuses()[0].GetDurationUntilReset().AsDuration(), 16*time.Second)

	s.clock.Set(noon.Add(time.Minute))
	s.reload(policy + "\nheaders: seconds")
	s.expect(s.ask("a=1"), passes(1, 0, 60))
}

func TestOverridesAndRefunds(t *testing.T) {
	s := serve(t, rules("{ key: a, rate_limit: { TWO } }"))
	askSevenPer := func(unit typev3.RateLimitUnit, multiplier *wrapperspb.UInt32Value) testbed.Reply {
		request := testbed.Request(policytest.Domain, "a=1")
		request.Descriptors[0].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: 7, Unit: unit, UnitMultiplier: multiplier,
		}
		return s.Send(t, request)
	}
	for unit := typev3.RateLimitUnit_SECOND; unit <= typev3.RateLimitUnit_YEAR; unit++ {
		// Replies have their own type for units, with the same names.
		number := ratelimitv3.RateLimitResponse_RateLimit_Unit_value[unit.String()]
		sameUnit := ratelimitv3.RateLimitResponse_RateLimit_Unit(number)
		s.expectStatuses(askSevenPer(unit, nil), status{code: codeOK, limit: 7, unit: sameUnit, remaining: 6})
	}
	s.expectStatuses(askSevenPer(typev3.RateLimitUnit_MINUTE, wrapperspb.UInt32(10)),
		status{code: codeOK, limit: 7, multiplier: 10, unit: minute, remaining: 6})
	s.expectStatuses(askSevenPer(typev3.RateLimitUnit_YEAR, wrapperspb.UInt32(math.MaxUint32)),
		status{code: codeOK, limit: 7, multiplier: 10, unit: year, remaining: 6})
	const unknownUnit = 99
	s.expectStatuses(askSevenPer(unknownUnit, nil), status{code: codeOK, limit: 2, unit: minute, remaining: 0})

	s.expectStatuses(s.refund(5, "a=1"), status{code: codeOK, limit: 2, unit: minute, remaining: 2})
	s.expectCalls(passingCall("a=1", left(1)), passingCall("a=1", left(0)), refusedCall("a=1", over))
}

func TestMetadataOfTheRulesWithRoom(t *testing.T) {
	type object = map[string]any
	s := serve(t, rules(
		"{ key: a, quota_mode: true, rate_limit: { ONE }, metadata: { to: { name: a, day: 2027-01-01 } } }",
		"{ key: b, quota_mode: true, rate_limit: { TWO }, metadata: { to: { name: b, weights: [1, true] } } }",
	))
	for i, want := range []any{
		object{"to": object{"name": "a", "day": "2027-01-01", "weights": []any{1.0, true}}},
		object{"to": object{"name": "b", "weights": []any{1.0, true}}},
		nil,
	} {
		got := s.ask("a=1", "b=1").GetDynamicMetadata().AsMap()["metadata"]
		if !reflect.DeepEqual(got, want) {
			t.Errorf("call %d: got %v, want %v", i+1, got, want)
		}
	}
}
