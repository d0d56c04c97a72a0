package descriptors

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

// defaults is what classes, limits and rules get when they do not say.
type defaults struct {
	algorithm Algorithm
	// window is read for each limit, since its meaning depends on the algorithm.
	window         yamlread.Node
	refusal        Refusal
	onStoreFailure FailureMode
}

func parseDefaults(node yamlread.Node) defaults {
	fields := node.Fields(defaultsKeys...)
	d := defaults{
		algorithm:      parseAlgorithm(fields.Get("algorithm"), AlgorithmSliding),
		window:         fields.Get("window"),
		refusal:        parseRefusal(fields.Get("refusal"), RefusalProblem),
		onStoreFailure: parseFailureMode(fields.Get("on_store_failure"), FailLocal),
	}
	parseTiming(d.algorithm, d.window)
	return d
}

func parseAlgorithm(node yamlread.Node, otherwise Algorithm) Algorithm {
	return yamlread.Choice(node, otherwise, AlgorithmSliding, AlgorithmFixed, AlgorithmCalendar, AlgorithmTokenBucket)
}

func parseRefusal(node yamlread.Node, otherwise Refusal) Refusal {
	return yamlread.Choice(node, otherwise, RefusalProblem, RefusalOAuth, RefusalJSONRPC, RefusalMCP)
}

func parseFailureMode(node yamlread.Node, otherwise FailureMode) FailureMode {
	return yamlread.Choice(node, otherwise, FailOpen, FailLocal, FailClosed)
}

func parseHeaderStyle(node yamlread.Node, otherwise HeaderStyle) HeaderStyle {
	return yamlread.Choice(node, otherwise, HeadersUnix, HeadersSeconds, HeadersNone)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,127}$`)

// parseName reads a name that goes into keys, labels and events.
func parseName(node yamlread.Node) string {
	name, ok := node.Word()
	if ok && !validName.MatchString(name) {
		node.Errorf("%q cannot be a name: start with a letter or digit, and use only those and _ . -", name)
	}
	return name
}

// keyName is the readable part of a key. Parts that start with _ are ours, and no policy can write them.
func keyName(domain, class, limit string) string {
	return url.QueryEscape(domain) + ":" + class + ":" + limit
}

func newClass(domain, name string) *Class {
	return &Class{Name: name, Counter: store.Spec{Name: keyName(domain, name, "_requests"), Algorithm: store.Fixed, Window: counterWindow}}
}

// policyParser reads a domain of classes. Drafts keep each part's place for the checks that need the whole.
type policyParser struct {
	policy   *Policy
	report   *yamlread.Report
	defaults defaults
	classes  []*classDraft
	// multipliers has every tier of the policy.
	multipliers map[string]float64
	// namedClients has the client ids that are in the policy's NamedClients so far.
	namedClients map[string]bool
}

func parseClassDomain(document yamlread.Node, report *yamlread.Report) *Policy {
	fields := document.Fields(append(slices.Clip(policyKeys), "descriptors")...)
	fields.Forbid("a domain has either classes or descriptors", "descriptors")
	policy := &Policy{
		Headers:     parseHeaderStyle(fields.Get("headers"), HeadersUnix),
		AuditActors: fields.Get("audit").Fields(auditKeys...).Get("actors").Bool(false),
		Chain:       Chain{Identity: parseIdentity(fields.Get("identity"))},
		classes:     map[string]*Class{},
	}
	policy.Domain, _ = fields.Get("domain").Required("my-api").Word()
	p := &policyParser{policy: policy, report: report, defaults: parseDefaults(fields.Get("defaults"))}
	p.namedClients = map[string]bool{}
	policy.Refusal = p.defaults.refusal

	classes := fields.Get("classes").Required("{ api: { routes: [/*], limits: [{ per: ip, limit: 100, window: 1m }] } }")
	for _, pair := range classes.Pairs() {
		if report.Stopped() || !reserveClass(pair.Value) {
			return policy
		}
		p.classes = append(p.classes, p.parseClass(pair))
	}
	if classes.IsMap() && len(p.classes) == 0 {
		classes.Errorf("classes is empty: add a class with routes and limits")
	}
	if !p.reserveAmounts(classes, fields.Get("tiers")) {
		return policy
	}
	p.resolveTiers(fields.Get("tiers"))
	p.linkClasses()
	p.checkSharedLimits()
	for _, item := range fields.Get("callers").Items() {
		if report.Stopped() {
			return policy
		}
		p.parseCaller(item)
	}
	if route := readRoute(fields.Get("usage")); route != nil {
		policy.usage = &router{}
		policy.usage.add("", route)
	}

	policy.Classes = slices.SortedFunc(maps.Values(policy.classes), func(a, b *Class) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(policy.Chain.CostSources, func(a, b CostSource) int { return strings.Compare(a.Entry(), b.Entry()) })
	policy.Chain.CostSources = slices.Compact(policy.Chain.CostSources)
	policy.Chain.BodyHeaders = policy.headersForBody()
	return policy
}

func readRoute(node yamlread.Node) *Route {
	text, ok := node.Word()
	if !ok {
		return nil
	}
	route, err := parseRoute(text)
	if err != nil {
		node.Errorf("the route %q: %v", text, err)
		return nil
	}
	route.place = node.Place()
	return route
}
