// Package policytest builds the policies and requests that the tests of several packages need.
package policytest

import (
	"context"
	"maps"
	"strings"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/test/testbed"
)

// Domain is that of every policy and request here.
const Domain = "d"

// Preamble starts a policy whose limits need not name their window.
const Preamble = "domain: d\ndefaults: { window: 1m }\n"

// ByIP is a limit for a policy that only has to be valid.
const ByIP = "{ per: ip, limit: 1, window: 1m }"

// BothFormats has a domain d, which needs the Body and Settle steps, and a domain r of rules.
const BothFormats = `
domain: d
usage: /usage
classes:
  c:
    routes: /*
    refusal: mcp
    limits: [{ per: sub or ip, counts: tools/call, limit: 1, window: 1h }, { per: sub, in_flight: 9 }]
---
domain: r
descriptors: [{ key: sub, value: "*", rate_limit: { unit: day, requests_per_unit: 1 } }]`

// WithLimits is a policy whose class api takes every route. The limits are on line 3, from column 35.
// Another class, or another key of the policy, may be appended.
func WithLimits(limits string) string {
	return "domain: d\nclasses:\n  api: { routes: [/*], limits: [ " + limits + "] }\n"
}

// Set parses a file's text, and ends the test if it has a mistake.
func Set(t testing.TB, text string) *descriptors.Set {
	t.Helper()
	set, err := load.Parse(load.File{Path: "p.yaml", Content: []byte(text)})
	testbed.NoError(t, err)
	return set
}

// Policy is the first of a Set.
func Policy(t testing.TB, text string) *descriptors.Policy {
	t.Helper()
	return Set(t, text).Policies[0]
}

// Request takes entries as key=value, with spaces between.
func Request(text string) *descriptors.Request {
	var entries descriptors.Entries
	for entry := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(entry, "=")
		entries = entries.With(key, value)
	}
	return descriptors.NewRequest(Domain, entries)
}

// Used is what each of a caller's buckets holds, by the name of its limit.
type Used map[string]int64

// Inspector is a limiter. That package's own tests import this one, so it cannot be named here.
type Inspector interface {
	Inspect(context.Context, *descriptors.Request) (descriptors.Plan, error)
}

// ExpectUsed reports a caller whose buckets are not just those wanted. The entries are as for Request.
func ExpectUsed(t testing.TB, limiter Inspector, entries string, want Used) {
	t.Helper()
	plan, err := limiter.Inspect(t.Context(), Request(entries))
	testbed.NoError(t, err)
	got := Used{}
	for _, b := range plan.Buckets {
		got[b.Limit.Name] = b.State.Used
	}
	if len(plan.Buckets) != len(want) || !maps.Equal(got, want) {
		t.Errorf("%q has used %v in %d buckets, want %v", entries, got, len(plan.Buckets), want)
	}
}
