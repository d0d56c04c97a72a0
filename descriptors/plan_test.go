package descriptors_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/store"
	"envoy-rls/test/testbed"
)

const byIP = "{ per: ip, limit: 1, window: 1m }"

func withLimits(limits string) string {
	return "domain: d\nclasses:\n  api: { routes: [/*], limits: [ " + limits + "] }\n"
}

func mustParse(t *testing.T, text string) *descriptors.Policy {
	t.Helper()
	set, err := load.Parse(load.File{Path: "p.yaml", Content: []byte(text)})
	if err != nil {
		t.Fatal(err)
	}
	return set.Policies[0]
}

// request takes entries as key=value, with spaces between.
func request(text string) *descriptors.Request {
	var entries descriptors.Entries
	for entry := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(entry, "=")
		entries = entries.With(key, value)
	}
	return descriptors.NewRequest("d", entries)
}

func planOf(policy *descriptors.Policy, entries string) *descriptors.Plan {
	var plan descriptors.Plan
	policy.Engine.PlanAdmit(request(entries), descriptors.Capabilities{}, &plan)
	return &plan
}

func TestRoutes(t *testing.T) {
	classes := []string{
		`any: { routes: [/*] }`, `reads: { routes: [GET /*] }`, `mcp: { routes: [POST /mcp] }`, `users: { routes: [/users/*] }`,
		`user: { routes: ["/users/{id}"] }`, `me: { routes: [/Users/Me/] }`, `files: { routes: ["GET /{owner}/files/{name}"] }`,
		`heads: { routes: [HEAD /users/me] }`, `options: { routes: [OPTIONS /cors] }`, `admin: { hosts: [Admin.example.com, "[::1]"], routes: [POST /*] }`,
	}
	for range 2 {
		policy := mustParse(t, "domain: d\nclasses:\n  "+strings.ReplaceAll(strings.Join(classes, "\n  "), "] }", "], limits: "+byIP+" }"))
		for request, want := range map[string]string{
			"POST /": "any", "GET /x": "reads", "HEAD /x": "reads", "GET /mcp": "reads", "POST /mcpx": "any", "POST /mcp/x": "any",
			"post /mcp": "mcp", "POST /MCP": "mcp", "POST /mcp/": "mcp", "POST //mcp": "mcp", "POST /%6dcp": "mcp", "POST /mcp;x": "mcp",
			"POST /a%2f..%2fmcp": "mcp", "POST /mcp?/../x": "mcp", "POST /mcp#x": "mcp", "POST /./mcp": "mcp+any", `POST /a\..\mcp`: "mcp",
			"POST /%zz/../%4Dcp%20": "mcp", "POST /../../mcp": "mcp", "POST /a/..;/mcp": "mcp",
			"GET /users": "users", "GET /users/1": "user", "GET /users/me": "me", "HEAD /users/me": "heads", "GET /users/1/2": "users",
			"GET /users/files/x": "users", "GET /bob/files/x": "files", "PUT /bob/files/x": "any",
			"POST /users/a%2fb": "users+user", "POST /users/x%2f..%2f..%2fmcp": "mcp+user", "POST /mcp;%2f..%2fx": "any+mcp",
			"POST /x host=me@admin.example.com:1:1": "admin",
			"OPTIONS /x":                            "", "OPTIONS /cors": "options", "OPTIONS /x sub=a": "any",
			"POST /mcp host=ADMIN.example.com.:8443": "admin", "POST /x host=[::1]:80": "admin", "GET /x host=admin.example.com": "reads",
			"POST /mcp route_class=me": "me", "POST /mcp route_class=gone": "mcp",
		} {
			plan := planOf(policy, "method="+strings.Replace(request, " ", " path=", 1))
			got := cmp.Or(plan.Class, &descriptors.Class{}).Name + "+" + cmp.Or(plan.AlsoMatched, &descriptors.Class{}).Name
			testbed.Equal(t, request, strings.TrimSuffix(got, "+"), want)
		}
		slices.Reverse(classes)
	}
}

func TestABucketsScopeIsHowManyCallersDrawOnIt(t *testing.T) {
	const own, some, all = store.OneCaller, store.SomeCallers, store.AllCallers
	classes := mustParse(t, `
domain: d
defaults: { window: 1m }
classes: { c: { routes: /*, limits: [{ per: all, limit: 1 }, { per: ip, limit: 1 }, { per: org_id, limit: 1 }, { per: sub, limit: 1 }] } }`)
	rules := mustParse(t, `
domain: d
descriptors:
  - { key: user, rate_limit: { unit: day, requests_per_unit: 1 } }
  - { key: path, value: /a, rate_limit: { unit: day, requests_per_unit: 1 } }`)
	for _, c := range []struct {
		policy  *descriptors.Policy
		entries string
		want    []store.Scope
	}{
		{classes, "sub=a org_id=b", []store.Scope{all, some, some, own}},
		{classes, "", []store.Scope{all, own}},
		{rules, "user=a", []store.Scope{own}},
		{rules, "path=/a", []store.Scope{all}},
	} {
		var scopes []store.Scope
		for _, b := range planOf(c.policy, c.entries).Buckets {
			scopes = append(scopes, b.Owner.Scope)
		}
		if !slices.Equal(scopes, c.want) {
			t.Errorf("%q: got %v, want %v", c.entries, scopes, c.want)
		}
	}
}

const twoIssuers = `
domain: d
identity:
  jwt: [{ issuer: one, audiences: a, jwks: k }, { issuer: two, audiences: a, jwks: k }]
`

func TestWhoSharesABucket(t *testing.T) {
	for _, c := range []struct {
		per, a, b string
		same      bool
	}{
		{"sub or ip", "iss=one sub=a token_id=1", "iss=one sub=a token_id=2", true},
		{"sub or ip", "iss=one sub=a", "iss=two sub=a", false},
		{"sub or ip", "iss=on sub=ea", "iss=one sub=a", false},
		{"sub or org_id", "sub=a", "org_id=a", false},
		{"sub and org_id", "sub=a org_id=bc", "sub=ab org_id=c", false},
		{"org_id", "org_id=1e+06", "org_id=1000000", true},
		{"ip", "iss=one remote_address=192.0.2.1", "iss=two remote_address=::ffff:192.0.2.1", true},
		{"ip", "remote_address=192.0.2.1:443", "remote_address=192.0.2.1 forwarded_ip=192.0.2.2", true},
		{"ip", "remote_address=2001:db8::1", "remote_address=2001:db8::2%eth0", true},
		{"ip", "remote_address=2001:db8::1", "remote_address=2001:db8:0:1::1", false},
		{"ip", "remote_address=::1%a,192.0.2.1", "path=/", true},
		{"all", "sub=a", "remote_address=192.0.2.1", true},
	} {
		policy := mustParse(t, twoIssuers+"classes: { c: { routes: /*, anonymous: unlimited, limits: { per: "+c.per+", limit: 1, window: 1m } } }")
		a, b := planOf(policy, c.a).Buckets[0], planOf(policy, c.b).Buckets[0]
		testbed.Equal(t, fmt.Sprint(c), a.Owner.Key == b.Owner.Key, c.same)
	}
}

func TestWhichEditsKeepUsage(t *testing.T) {
	const limit = "{ per: sub or ip, limit: 5, window: 1m, name: n }"
	rule := func(limits string) store.Spec { return mustParse(t, withLimits(limits)).Classes[0].Limits[0].Spec }
	for edit, keeps := range map[[2]string]bool{
		{"5", "6"}: true, {"1m", "60s"}: true, {" }", ", shadow: true }"}: true, {" }", " }, " + byIP}: true,
		{"1m", "2m"}: false, {"sub or", "org_id or"}: false, {" }", ", counts: ping }"}: false, {" }", ", algorithm: fixed }"}: false,
	} {
		testbed.Equal(t, edit[1], rule(strings.Replace(limit, edit[0], edit[1], 1)) == rule(limit), keeps)
	}
}

func TestTiersAndCallers(t *testing.T) {
	policy := mustParse(t, twoIssuers+`
tiers: { gold: 10, slow: 0.29 }
callers:
  - { iss: one, org_id: acme, tier: gold }
  - { iss: one, sub: intern, tier: slow }
  - { ip: 10.0.0.0/8, tier: gold }
  - { ip: 10.1.0.0/16, tier: slow }
  - { ip: "2001:db8::1", exempt: true }
  - { iss: two, token_id: 123, suspended: true }
classes: { c: { routes: /*, tiered: true, limits: [{ per: ip, limit: 100, window: 1m }, { per: ip, in_flight: 2 }] } }
`)
	for request, want := range map[string]string{
		"sub=a": "standard default [100 2]", "trust_tier=unheard": "standard default [100 2]", "trust_tier=slow": "slow claim [29 2]",
		`trust_tier=["slow","gold",3]`: "gold claim [1000 2]", `trust_tier=["slow","standard"]`: "standard claim [100 2]",
		"iss=one org_id=acme trust_tier=slow": "gold callers [1000 2]", "iss=two org_id=acme": "standard default [100 2]",
		"iss=one org_id=acme sub=intern": "slow callers [29 2]",
		"remote_address=10.2.0.1":        "gold callers [1000 2]", "remote_address=10.1.0.1": "slow callers [29 2]",
		"remote_address=2001:db8::2": "standard default []",
	} {
		plan, limits := planOf(policy, request), []int64{}
		for _, b := range plan.Buckets {
			limits = append(limits, b.Amount.Limit)
		}
		testbed.Equal(t, request, fmt.Sprint(plan.Caller.Tier, " ", plan.Caller.TierSource, " ", limits), want)
	}
	testbed.Equal(t, "suspended and exempt", planOf(policy, "iss=two token_id=123 remote_address=2001:db8::1").Caller.Suspended, true)
}

func TestAmbiguousCredentials(t *testing.T) {
	const jwt = "eyJhbGc.e30.sig"
	for request, want := range map[string]bool{
		"false path=/?access_token=" + jwt: false, "true path=/?token=" + jwt: false, "false path=/?access_token=a&access_token=b": false,
		"true path=/?access_token=x": true, "false path=/?access_token=x&access_token=" + jwt: true,
		"false path=/?access%5ftoken=" + jwt: true, "false path=/?access_token=%20" + jwt: true, "true odd_authorization=true": true,
	} {
		testbed.Equal(t, request, planOf(mustParse(t, withLimits(byIP)), "has_authorization="+request).Ambiguous, want)
		shadow := mustParse(t, withLimits("{ per: ip, limit: 1, window: 1m, shadow: true }"))
		testbed.Equal(t, request+" in shadow", planOf(shadow, "has_authorization="+request).Ambiguous, false)
	}
}

func TestAPathCannotEscapeIntoAClassWithoutLimits(t *testing.T) {
	policy := mustParse(t, withLimits(byIP)+"  health: { routes: /health, anonymous: unlimited }")
	for path, want := range map[string]int{"/health": 0, "/search;%2f..%2fhealth": 1, "/users/..%2fhealth": 1} {
		testbed.Equal(t, path, len(planOf(policy, "path="+path).Buckets), want)
	}
}

func TestTimesCountsWhatItsBaseDoes(t *testing.T) {
	policy := mustParse(t, withLimits("{ per: ip, limit: 9, window: 1m, charge: { header: x-cost } }, { per: all, times: 2 }, "+
		"{ name: trial, per: ip, limit: 1, window: 1m, shadow: true }"))
	var admitted, plan descriptors.Plan
	policy.Engine.PlanAdmit(request("path=/"), descriptors.FullCapabilities, &admitted)
	response := &descriptors.Response{Costs: descriptors.Entries{{Key: "cost.header.x-cost", Value: "6.5"}}}
	descriptors.PlanSettle(admitted.Deferred, descriptors.Outcome{Response: response}, &plan)
	testbed.Equal(t, "the ceiling's cost and limit", fmt.Sprint(plan.Buckets[1].Cost, plan.Buckets[1].Amount.Limit), "7 18")
}

func TestACallerWithoutAnIssuerCanBeSuspended(t *testing.T) {
	policy := mustParse(t, twoIssuers+"  metadata: { namespace: own }\ncallers: [{ token_id: t, suspended: true }]\nclasses: { c: { anonymous: unlimited } }")
	testbed.Equal(t, "without iss", planOf(policy, "token_id=t").Caller.Suspended, true)
	testbed.Equal(t, "with iss", planOf(policy, "token_id=t iss=one").Caller.IsOrdinary(), true)
}

func TestTheGuardIgnoresUnknownAddressesAndOwnRoutes(t *testing.T) {
	policy := mustParse(t, testbed.Policy(t, "public-api"))
	for entries, want := range map[string]int{
		"method=GET path=/x remote_address=192.0.2.1": 1, "method=OPTIONS path=/x remote_address=192.0.2.1": 1,
		"method=GET path=/x remote_address=nonsense": 0, "method=POST path=/oauth/token remote_address=192.0.2.1": 0,
	} {
		var plan descriptors.Plan
		policy.Engine.(*descriptors.ClassEngine).PlanGuard(request(entries), &plan)
		testbed.Equal(t, entries, len(plan.Buckets), want)
	}
}
