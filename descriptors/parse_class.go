package descriptors

import (
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

// MethodToolCall is the JSON-RPC method that `tools` prices.
const MethodToolCall = "tools/call"

// maxLimits keeps two classes, with a bucket for each redirect host, within store.MaxBuckets.
const maxLimits = 30

const unlimited = "unlimited"

type classDraft struct {
	*Class
	fields yamlread.Fields
	key    yamlread.Node
	tiered bool
	limits []*limitDraft
	// sound is false when the class has mistakes, which the checks on the whole would only repeat.
	sound bool
}

func (p *policyParser) parseClass(pair yamlread.Pair) *classDraft {
	before := p.report.Count()
	fields := pair.Value.Fields(classKeys...)
	draft := &classDraft{
		Class: newClass(p.policy.Domain, parseName(pair.Key)), fields: fields, key: pair.Key, tiered: fields.Get("tiered").Bool(false),
	}
	if draft.Name == unlimited {
		pair.Key.Errorf("unlimited has a meaning of its own: choose another name")
	}
	p.policy.classes[draft.Name] = draft.Class
	draft.Guard = fields.Get("guard").Bool(false)
	p.policy.Chain.Guard = p.policy.Chain.Guard || draft.Guard
	draft.Refusal = parseRefusal(fields.Get("refusal"), p.defaults.refusal)
	draft.OnStoreFailure = parseFailureMode(fields.Get("on_store_failure"), p.defaults.onStoreFailure)
	p.parseRoutes(draft)
	p.parseLimits(draft)
	draft.sound = p.report.Count() == before

	draft.Tools = map[string]int64{}
	for _, tool := range fields.Get("tools").Pairs() {
		name := strings.ToLower(tool.Name)
		draft.Tools[name] = max(draft.Tools[name], tool.Value.Required("5").Int(0, 1_000_000))
	}
	if draft.sound && !slices.ContainsFunc(draft.Limits, func(l *Limit) bool { return l.Counts == MethodToolCall }) {
		fields.Forbid("no limit of the class has counts: tools/call", "tools")
	}
	return draft
}

func (p *policyParser) parseRoutes(draft *classDraft) {
	for _, item := range draft.fields.Get("hosts").Items() {
		text, ok := item.Word()
		if ok && (text == "" || strings.ContainsAny(text, "*/ ")) {
			item.Errorf("%q is not a host: write each name in full, such as app.example.com", text)
		}
		if host := readHost(text); !slices.Contains(draft.Hosts, host) {
			draft.Hosts = append(draft.Hosts, host)
		}
	}
	hosts := draft.Hosts
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	items := draft.fields.Get("routes").Items()
	if len(items) == 0 {
		draft.fields.Forbid("it confines routes, and the class has none; for a whole host add routes: [/*]", "hosts")
	}
	for _, item := range items {
		route := readRoute(item)
		if route == nil {
			continue
		}
		route.Class, draft.Routes = draft.Class, append(draft.Routes, route)
		for _, host := range hosts {
			if taken := p.policy.routes.add(host, route); taken != nil && taken.Class != draft.Class {
				item.Errorf("%q matches the same requests as %q of the class %s on line %d: keep it in one class",
					route.Text, taken.Text, taken.Class.Name, taken.place.Line)
			}
		}
	}
}

// linkClasses resolves `anonymous`, and checks that no request slips past a class by mistake.
func (p *policyParser) linkClasses() {
	takesOver := map[*Class]bool{}
	for _, draft := range p.classes {
		node := draft.fields.Get("anonymous")
		name, ok := node.Word()
		if !ok || node.Is(unlimited) {
			continue
		}
		if draft.Anonymous = p.policy.classes[name]; draft.Anonymous == nil {
			node.Errorf("there is no class %q: %s", name, display.Suggest(name, append(slices.Sorted(maps.Keys(p.policy.classes)), unlimited)))
		}
		takesOver[draft.Anonymous] = true
	}
	for _, draft := range p.classes {
		if takesOver[draft.Class] {
			p.checkAnonymousClass(draft)
		} else if draft.Guard {
			draft.fields.Forbid("it belongs on the class that anonymous: names", "guard")
		}
		if draft.sound {
			p.checkCoverage(draft, takesOver[draft.Class])
		}
	}
}

func (p *policyParser) checkAnonymousClass(draft *classDraft) {
	if draft.Anonymous != nil {
		draft.fields.Forbid("this class takes anonymous requests itself", "anonymous")
	}
	if !draft.sound {
		return
	}
	if !p.limitsAddresses(draft.Class, false) {
		draft.key.Errorf("the class %s takes anonymous requests, so it needs a limit with per: ip", draft.Name)
	}
	for _, limit := range draft.limits {
		anonymous := func(name string) bool { return !p.policy.IsClaim(name) }
		if len(draft.Routes) == 0 && (!limit.Per.AppliesWith(anonymous) || !anonymous(limit.OnlyWith)) {
			limit.fields.Errorf("only anonymous requests reach the class %s, and they have no claims: write per: ip", draft.Name)
		}
	}
}

func (p *policyParser) checkCoverage(draft *classDraft, takesOver bool) {
	covered := slices.ContainsFunc(draft.Limits, func(l *Limit) bool { return l.OnlyWith == "" && l.Per.AppliesWith(alwaysPresent) })
	if !covered && !takesOver && !draft.fields.Get("anonymous").Present() {
		draft.key.Errorf("requests to %s without a verified identity would have no limit: add a limit with per: ip, "+
			"name a class in anonymous:, or write anonymous: unlimited", draft.Name)
	}
	for _, limit := range draft.limits {
		if slices.ContainsFunc(limit.Per.Names, p.policy.isHeader) && !p.limitsAddresses(draft.Class, !limit.Shadow) {
			limit.fields.Get("per").Errorf("callers can make up a header's value, so the class %s also needs an enforced limit with per: ip", draft.Name)
		}
	}
}

// limitsAddresses reports whether some limit holds a caller without claims to their address, whatever else they send.
func (p *policyParser) limitsAddresses(class *Class, enforced bool) bool {
	return slices.ContainsFunc(class.Limits, func(l *Limit) bool {
		names := l.Per.Names
		return (!enforced || !l.Shadow) && l.OnlyWith == "" && !l.Per.Both && l.Spec.Algorithm != store.InFlight && names[len(names)-1] == PerIP &&
			!slices.ContainsFunc(names[:len(names)-1], func(name string) bool { return !p.policy.IsClaim(name) })
	})
}
