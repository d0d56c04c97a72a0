// Package scenario runs an operator's expectations of a policy, on simulated time.
package scenario

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/tuning/simulate"
	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

const (
	maxRepeats   = 10_000_000
	maxToolCalls = 10_000
	// defaultAddress is from the range that is kept for documentation.
	defaultAddress = "192.0.2.1"
)

// defaultStart is a Monday and the first of a month, so that no calendar window ends by surprise.
var defaultStart = time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC)

// Scenario is a story that starts with empty buckets.
type Scenario struct {
	Name   string
	Place  yamlread.Place
	set    *descriptors.Set
	policy *descriptors.Policy
	steps  []step
}

type step struct {
	at           time.Time
	times        int64
	every        time.Duration
	call         simulate.Call
	expectations []expectation
}

// Load reads a file of scenarios. A policyPath outranks the file's own `policy`.
func Load(path, policyPath string) ([]Scenario, error) {
	content, err := yamlread.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var report yamlread.Report
	var scenarios []Scenario
	for _, document := range report.Documents(path, content) {
		fields := document.Fields("policy", "domain", "scenarios")
		set, policy, err := loadPolicy(fields, policyPath)
		if err != nil {
			return nil, err
		}
		for _, item := range fields.Get("scenarios").Required("[{ name: ..., steps: [...] }]").Items() {
			if policy != nil {
				scenarios = append(scenarios, parseScenario(item, set, policy))
			}
		}
	}
	if len(scenarios) == 0 && report.Count() == 0 {
		report.FileErrorf(path, "the file has no scenarios: start with policy: and scenarios:")
	}
	return scenarios, report.Err()
}

func loadPolicy(fields yamlread.Fields, path string) (*descriptors.Set, *descriptors.Policy, error) {
	if path == "" {
		var given bool
		if path, given = fields.Get("policy").Required("policy.yaml").Word(); !given {
			return nil, nil, nil
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(fields.Place().File), path)
		}
	}
	set, err := load.Policies(path)
	if err != nil {
		return nil, nil, err
	}
	node := fields.Get("domain")
	if len(set.Policies) > 1 {
		node = node.Required(set.Policies[0].Domain)
	}
	domain, _ := node.Word()
	policy := set.Domain(cmp.Or(domain, set.Policies[0].Domain))
	if policy == nil {
		node.Errorf("%s has no domain %q", path, domain)
	}
	return set, policy, nil
}

func parseScenario(node yamlread.Node, set *descriptors.Set, policy *descriptors.Policy) Scenario {
	fields := node.Fields("name", "start", "steps")
	s := Scenario{Name: fields.Get("name").Required("a user gets 100 a minute").Text(), Place: node.Place(), set: set, policy: policy}
	start := defaultStart
	if text, given := fields.Get("start").Word(); given {
		var err error
		if start, err = time.Parse(time.RFC3339, text); err != nil || start.Year() < 1970 || start.Year() > 2200 {
			fields.Get("start").Errorf("start must be a time with its zone, such as 2027-01-31T23:59:59Z")
		}
	}
	now := start
	for _, item := range fields.Get("steps").Items() {
		next := parseStep(item, policy, start, now)
		s.steps, now = append(s.steps, next), next.at.Add(time.Duration(next.times-1)*next.every)
	}
	if !slices.ContainsFunc(s.steps, func(s step) bool { return len(s.expectations) > 0 }) {
		node.Errorf("this scenario cannot fail: give it steps, and one of them an expect")
	}
	return s
}

func parseStep(node yamlread.Node, policy *descriptors.Policy, start, now time.Time) step {
	fields := node.Fields("request", "as", "at", "times", "every", "cost", "body", "tool_calls", "tool", "response", "expect")
	s := step{at: now, times: max(1, fields.Get("times").Int(1, maxRepeats)), every: parseDuration(fields.Get("every"))}
	if at := fields.Get("at"); at.Present() {
		if s.at = start.Add(parseDuration(at)); s.at.Before(now) {
			at.Errorf("at counts from the start, and the steps before this one last until %s", now.Sub(start))
		}
	}
	if s.every > store.MaxWindow/time.Duration(s.times) {
		fields.Get("every").Errorf("this step would last more than ten years")
	}
	s.call = simulate.Call{Entries: parseEntries(fields, policy), Body: parseBody(fields)}
	if cost := fields.Get("cost"); cost.Present() {
		s.call.Cost = new(cost.Int(0, store.MaxAmount))
	}
	response := fields.Get("response").Fields("status", "cost", "after")
	s.call.Response.Status, s.call.Duration = int(cmp.Or(response.Get("status").Int(100, 599), 200)), parseDuration(response.Get("after"))
	if cost := response.Get("cost"); cost.Present() && policy.Chain != nil {
		text := strconv.FormatInt(cost.Int(0, store.MaxAmount), 10)
		for _, source := range policy.Chain.CostSources {
			s.call.Response.Costs = append(s.call.Response.Costs, descriptors.Entry{Key: source.Entry(), Value: text})
		}
	}
	s.expectations = parseExpectations(fields.Get("expect"), s.times)
	return s
}

func parseDuration(node yamlread.Node) time.Duration {
	text, given := node.Word()
	d, err := descriptors.ParseDuration(text)
	if given && err != nil {
		node.Errorf("%v", err)
	}
	return d
}

func parseEntries(fields yamlread.Fields, policy *descriptors.Policy) (entries descriptors.Entries) {
	for _, pair := range fields.Get("as").Pairs() {
		entry, err := policy.Engine.ReadEntry(pair.Name, pair.Value.Text())
		if err != nil {
			pair.Key.Errorf("%v", err)
		}
		entries = append(entries, entry)
	}
	if policy.Chain == nil {
		fields.Forbid("for a file of descriptors, as: gives the descriptor's entries in order", "request", "body", "tool_calls", "response")
		return entries
	}
	request := fields.Get("request")
	if entries.Get(descriptors.EntryRouteClass) == "" {
		request = request.Required("GET /items")
	}
	if text, given := request.Word(); given {
		method, path, _ := strings.Cut(text, " ")
		if path = strings.TrimSpace(path); !strings.HasPrefix(path, "/") {
			request.Errorf("a request is a method and a path, such as GET /items")
		}
		entries = append(entries, descriptors.Entry{Key: descriptors.EntryMethod, Value: method}, descriptors.Entry{Key: descriptors.EntryPath, Value: path})
	}
	// The first value of an entry counts, so this is only a default.
	return append(entries, descriptors.Entry{Key: policy.Chain.Identity.AddressEntry(), Value: defaultAddress})
}

func parseBody(fields yamlread.Fields) []byte {
	if !fields.Get("tool_calls").Present() && !fields.Get("tool").Present() {
		return []byte(fields.Get("body").Text())
	}
	fields.Forbid("tool_calls and tool make the body", "body")
	name, _ := json.Marshal(fields.Get("tool").Text()) // A string always has a JSON form.
	message := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":` + string(name) + `}}`
	if calls := fields.Get("tool_calls").Int(1, maxToolCalls); calls > 1 {
		return []byte("[" + strings.Repeat(message+",", int(calls)-1) + message + "]")
	}
	return []byte(message)
}
