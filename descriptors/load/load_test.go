package load

import (
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
	"envoy-rls/test/testbed"
)

func parse(text string) (*descriptors.Set, error) { return Parse(File{"p.yaml", []byte(text)}) }

func mustParse(t testing.TB, text string) *descriptors.Policy {
	t.Helper()
	set, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return set.Policies[0]
}

// withLimits has its limits on line 3, from column 35.
func withLimits(limits string) string {
	return "domain: d\nclasses:\n  api: { routes: [/*], limits: [ " + limits + "] }\n"
}

const byIP = "{ per: ip, limit: 1, window: 1m }"

func TestEachMistakeHasOneMessage(t *testing.T) {
	valid := withLimits(byIP)
	class := func(text string) string { return valid + "  other: { " + text + " }" }
	rule := func(text string) string { return "domain: d\ndescriptors:\n  - " + text }
	for text, want := range map[string]string{
		"":                                     "1:1: the file holds no policy",
		"- a":                                  "1:1: a policy must be a map",
		"domain: d":                            "classes is missing",
		"domain: d\nclasses: {}":               "classes is empty",
		"domain: d\n\tclasses:":                "2:1: not valid YAML",
		"domain: caf\xe9\n":                    "save the file as UTF-8",
		"a: &a [*a]":                           "levels",
		valid + "headers:":                     "headers has no value",
		"```yaml\n" + valid + "```":            "remove the ``` lines",
		"domain:\u00a0d\nclasses: {}":          "line 1 has a no-break space",
		valid + "domain: e":                    "4:1: domain is already set on line 1",
		valid + "---\n" + valid:                `5:9: the domain "d" is also at p.yaml:1:9`,
		valid + "descriptors: []":              "either classes or descriptors",
		valid + "Headers: none":                `4:1: unknown key "Headers" in the document: write headers`,
		valid + "headers: second":              "write seconds",
		valid + "tiers: { pro: 10 }":           "no class uses these tiers",
		valid + "usage: usage":                 "starts with /",
		valid + "callers: [{ sub: a }]":        "say what holds",
		valid + "callers: [{ exempt: true }]":  "exactly one of",
		valid + "callers: [{sub: a, tier: x}]": `there is no tier "x"`,
		valid + "callers: [{ ip: 1.2.3, exempt: true }]":                                                      "must be an address or a network",
		valid + "identity: { ip: { header: X-Forwarded-For } }":                                               "write trusted_hops",
		valid + "identity: { headers: { sub: x-user } }":                                                      "a header must not fill",
		valid + "identity: { claims: { path: p } }":                                                           "a meaning of its own",
		valid + `identity: { claims: { a: "b'] + x" } }`:                                                      "is not a claim",
		valid + "identity: { jwt: [{ issuer: i, jwks: k.json }] }":                                            "audiences is missing",
		valid + "identity: { reject_invalid: false }":                                                         "needs identity.jwt",
		withLimits("{ per: ip, limt: 1, window: 1m }"):                                                        `3:45: unknown key "limt" in an item of limits: write limit`,
		withLimits("{ per: ip, limit: 1 }"):                                                                   "window is missing",
		withLimits("{ per: ip, limit: 1, window: 60 }"):                                                       "write a number and a unit",
		withLimits("{ per: ip, limit: 1, window: 1M }"):                                                       "minutes or months",
		withLimits("{ per: ip, limit: 1, window: 0s }"):                                                       "at least 1ms",
		withLimits("{ per: ip, limit: 1, window: month }"):                                                    "algorithm: calendar",
		withLimits("{ per: ip, limit: -1, window: 1m }"):                                                      "whole number",
		withLimits("{ per: ip, limit: 1.000, window: 1m }"):                                                   "two ways",
		withLimits("{ per: ip, limit: 1.500, window: 1m }"):                                                   "whole number",
		withLimits("{ per: ip, limit: 1e13, window: 1m }"):                                                    "whole number",
		withLimits("{ per: ip, limit: 1, window: 1m, burst: 2 }"):                                             "token_bucket",
		withLimits("{ per: ip, in_flight: 1, window: 1m }"):                                                   "remove window",
		withLimits("{ per: ip, times: 2 }"):                                                                   "exactly one limit",
		withLimits("{ per: subb or ip, limit: 1, window: 1m }"):                                               `no request carries "subb": write sub`,
		withLimits("{ per: ip or sub, limit: 1, window: 1m }"):                                                "would never be used",
		withLimits("{ per: sub and iss or ip, limit: 1, window: 1m }"):                                        "all by or",
		withLimits("{ per: sub, limit: 1, window: 1m }"):                                                      "anonymous: unlimited",
		withLimits(byIP + ", " + byIP):                                                                        "also called ip_1m",
		withLimits("{ per: ip, limit: { pro: 1 }, window: 1m }"):                                              "no number for the tier standard",
		withLimits("{ per: ip, limit: 1, window: 1m, charge: {} }"):                                           "charge needs one of",
		withLimits(byIP + ", { per: sub, times: 2e12 }"):                                                      "after multipliers",
		class("routes: [/*], anonymous: unlimited"):                                                           "same requests",
		class(`routes: ["/a/{x}b"], anonymous: unlimited`):                                                    "one whole segment",
		class("routes: [/a/*/b], anonymous: unlimited"):                                                       "a final /*",
		class("routes: [GTE /a], anonymous: unlimited"):                                                       "not a method",
		class("hosts: [a.example], anonymous: unlimited"):                                                     "add routes",
		class("anonymous: apii"):                                                                              "write api",
		class("anonymous: api, guard: true"):                                                                  "remove guard",
		class("anonymous: api, tiered: true"):                                                                 "remove tiered",
		class("anonymous: api, tools: { a: 2 }"):                                                              "remove tools",
		class("anonymous: third") + "\n  third: { limits: [] }":                                               "needs a limit with per: ip",
		class("anonymous: api, limits: [{ per: key, in_flight: 1 }]") + "\nidentity: { headers: { key: k } }": "callers can make up",
		withLimits("{ shared: s, per: ip, limit: 1, window: 1m }") + "  b: { limits: [{ shared: s, per: ip, limit: 2, window: 1m }] }": "write both alike",
		rule("{ value: v }"): "key is missing",
		rule("{ key: k, rate_limit: { unit: minutes, requests_per_unit: 1 } }"):                                              "write minute",
		rule("{ key: k, rate_limit: { unit: minute, unlimited: true } }"):                                                    "remove unit",
		rule("{ key: k, share_threshold: true }"):                                                                            "needs a value with *",
		rule("{ key: k }\n  - { key: k }"):                                                                                   "same key and value",
		"apiVersion: v1\nkind: ConfigMap\ndata:\n  a.yaml: |\n    domain: d\n    descriptors:\n      - { key: k, burst: 1 }": "p.yaml:7:19: unknown key",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func TestASharedLimitHasOneSourceOfCosts(t *testing.T) {
	const limit = "{ shared: s, per: ip, limit: 1, window: 1m, charge: { metadata: { namespace: first, key: cost } } }"
	_, err := parse(withLimits(limit) + "  b: { limits: [" + strings.Replace(limit, "first", "second", 1) + "] }")
	if err == nil || !strings.Contains(err.Error(), "write both alike") {
		t.Errorf("got %v", err)
	}
}

func TestAllMistakesComeTogether(t *testing.T) {
	_, err := Parse(File{"a.yaml", []byte("domian: d\nclasses:\n  a: { routes: [x], limits: [{ per: ip, limit: many, window: 1x }] }")}, File{"b.yaml", nil})
	var places []string
	for line := range strings.Lines(err.Error()) {
		place, _, _ := strings.Cut(line, ": ")
		places = append(places, place)
	}
	testbed.Equal(t, "places", strings.Join(places, " "), "a.yaml:1:1 a.yaml:3:17 a.yaml:3:48 a.yaml:3:62 b.yaml:1:1")
}

func TestAliasesCannotBlowUp(t *testing.T) {
	text := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		text += strings.NewReplacer("N", strconv.Itoa(i), "P", strconv.Itoa(i-1)).Replace("aN: &aN [*aP, *aP]\n")
	}
	if _, err := parse(text); err == nil || !strings.Contains(err.Error(), "unfolded") {
		t.Errorf("got %v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := withLimits("{ per: sub or ip, limit: 1000, window: 1m, algorithm: fixed, shadow: true }")
	utf16 := "\xff\xfe"
	for _, c := range []byte(clean) {
		utf16 += string([]byte{c, 0})
	}
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), utf16, "---\n" + clean + "---\n",
		withLimits(`{ per: "SUB  OR  IP", limit: "1000", window: 60 S, algorithm: Fixed, shadow: Yes }`),
		withLimits(`{ <<: { per: ip, limit: 1_000, shadow: "true" }, per: sub or ip, window: 60000ms, algorithm: FIXED }`),
		"domain: d\ndefaults: { window: 1m, algorithm: fixed }\nclasses: { api: { routes: /*, shadow: on, limits: { per: sub or ip, limit: 1e3 } } }",
	} {
		got := mustParse(t, text).Classes[0].Limits[0]
		if want := mustParse(t, clean).Classes[0].Limits[0]; !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

func TestAFolderLoadsItsVisibleYAMLFiles(t *testing.T) {
	dir := t.TempDir()
	if _, err := Policies(dir); err == nil || !strings.Contains(err.Error(), "no *.yaml") {
		t.Errorf("an empty folder: %v", err)
	}
	for name, domain := range map[string]string{"a.yaml": "a", "b.YML": "b", ".c.yaml": "c", "d.yaml~": "d", "sub/e.yaml": "e"} {
		testbed.WriteFile(t, filepath.Join(dir, name), strings.Replace(withLimits(byIP), "domain: d", "domain: "+domain, 1))
	}
	if set, err := Policies(dir); err != nil || len(set.Policies) != 2 || set.Domain("b") == nil {
		t.Errorf("%v: %v", set, err)
	}
	if err := os.Truncate(filepath.Join(dir, "a.yaml"), 17<<20); err != nil {
		t.Fatal(err)
	}
	if _, err := Policies(dir); err == nil || !strings.Contains(err.Error(), "larger than 16 MiB") {
		t.Errorf("a huge file: %v", err)
	}
}

func TestAMisplacedRuleKeyLoadsWithAWarning(t *testing.T) {
	set, err := parse("domain: d\ndescriptors: [{ key: k, rate_limit: { unit: day, requests_per_unit: 1, shadow_mode: true } }]")
	if err != nil || set.Policies[0].Classes[0].Limits[0].Shadow {
		t.Fatal(err)
	}
	testbed.Contains(t, strings.Join(set.Warnings, "\n"), "2:72: shadow_mode does nothing at this level")
}

func TestOnlyWhatEnvoyDependsOnChangesTheFingerprint(t *testing.T) {
	saas := testbed.Policy(t, "saas")
	for edit, changes := range map[[2]string]bool{
		{"limit: 300", "limit: 5"}: false, {"/v1/*", "/v2/*"}: false, {"[401]", "[403]"}: false, {"mallory", "eve"}: false,
		{"trust_tier: plan", "trust_tier: level"}: true, {"[api]", "[web]"}: true, {"x-tokens-used", "x-cost"}: true,
		{"  visitors:\n", "  visitors:\n    guard: true\n"}: true, {"identity:\n", "identity:\n  ip: { trusted_hops: 0 }\n"}: true,
	} {
		edited := mustParse(t, strings.Replace(saas, edit[0], edit[1], 1))
		testbed.Equal(t, edit[1], edited.Fingerprint != mustParse(t, saas).Fingerprint, changes)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"public-api", "mcp-server", "saas"} {
		f.Add(testbed.Policy(f, name))
	}
	f.Add("apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    domain: d\n    descriptors: [{ key: k, value: v*, metadata: { a: [1] }, rate_limit: { unit: day } }]")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parse(text)
		if err != nil {
			return
		}
		for _, policy := range set.Policies {
			checkBuckets(t, policy)
		}
	})
}

func checkBuckets(t *testing.T, policy *descriptors.Policy) {
	caller := descriptors.Entries{{Key: "sub", Value: "a"}, {Key: "remote_address", Value: "::1"}}
	var plan descriptors.Plan
	policy.Engine.PlanInspect(descriptors.NewRequest(policy.Domain, caller), &plan)
	for _, b := range plan.Buckets {
		if b.Limit.Spec.Window < time.Millisecond || b.Amount.Limit < 0 || b.Capacity() > store.MaxAmount {
			t.Errorf("a bucket outside the store's contract: %+v %+v", b, b.Limit.Spec)
		}
	}
}
