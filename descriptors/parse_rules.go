package descriptors

import (
	"cmp"
	"slices"
	"strings"

	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

// rulesClass is the one class of a domain in envoyproxy/ratelimit's format.
const rulesClass = "descriptors"

// peerKeys are the keys that envoyproxy/ratelimit accepts at any level, though each works at only one.
var peerKeys = slices.Concat(ruleKeys, []string{"domain", "unit", "requests_per_unit", "unlimited", "name", "replaces"})

// ruleFields loads what that service loads, and warns of what it would silently pass over.
func ruleFields(node yamlread.Node, known []string) yamlread.Fields {
	accepted := slices.Clone(known)
	for _, pair := range node.Pairs() {
		if !slices.Contains(known, pair.Name) && slices.Contains(peerKeys, pair.Name) {
			pair.Key.Warnf("%s does nothing at this level, here as in envoyproxy/ratelimit: check its indentation", pair.Name)
			accepted = append(accepted, pair.Name)
		}
	}
	return node.Fields(accepted...)
}

type ruleParser struct {
	tree     *ruleTree
	class    *Class
	defaults defaults
}

// rulePath names a rule by the way to it.
type rulePath struct {
	// matches is for people. labels has a rule's values only where it asks for them, since they may be secrets.
	matches, labels []string
}

func parseRuleDomain(document yamlread.Node) *Policy {
	fields := ruleFields(document.AllowingBlanks(), ruleDomainKeys)
	domain := fields.Get("domain").Required("my-api").Text()
	p := ruleParser{
		tree:     &ruleTree{domain: domain, keyName: keyName(domain, rulesClass, "rule")},
		class:    newClass(domain, rulesClass),
		defaults: parseDefaults(fields.Get("defaults")),
	}
	if fields.Get("defaults").Present() {
		p.tree.algorithm = p.defaults.algorithm
	}
	p.class.Refusal, p.class.OnStoreFailure = p.defaults.refusal, p.defaults.onStoreFailure
	p.parseChildren(&p.tree.root, fields.Get("descriptors"), rulePath{})
	return &Policy{
		Domain: domain, Classes: []*Class{p.class}, Tiers: []string{StandardTier}, rules: p.tree,
		Headers: parseHeaderStyle(fields.Get("headers"), HeadersNone),
	}
}

func (p *ruleParser) parseChildren(parent *ruleNode, list yamlread.Node, above rulePath) {
	for _, item := range list.Items() {
		fields := ruleFields(item, ruleKeys)
		if !item.IsMap() {
			continue
		}
		node := &ruleNode{
			match:  Entry{fields.Get("key").Required("remote_address").Text(), fields.Get("value").Text()},
			shares: fields.Get("share_threshold").Bool(false),
		}
		if parent.children[node.match] != nil {
			item.Errorf("an earlier rule at this level has the same key and value: keep one")
		}
		if parent.children == nil {
			parent.children = map[Entry]*ruleNode{}
		}
		parent.children[node.match] = node
		if strings.Contains(node.match.Key+node.match.Value, "*") {
			parent.patterns = append(parent.patterns, node)
		} else if node.shares {
			fields.Forbid("it needs a value with *", "share_threshold")
		}

		path := above.with(node.match, fields.Get("value_to_metric").Bool(false))
		if fields.Get("detailed_metric").Bool(false) {
			path.labels = path.matches
		}
		if fields.Get("rate_limit").Present() {
			node.limit = p.parseRateLimit(fields, path)
			p.class.Limits = append(p.class.Limits, node.limit)
		}
		p.parseChildren(node, fields.Get("descriptors"), path)
	}
}

func (r rulePath) with(match Entry, labelValue bool) rulePath {
	text, label := match.Key, match.Key
	if match.Value != "" {
		text += "=" + match.Value
	}
	if labelValue {
		label = text
	}
	return rulePath{append(slices.Clip(r.matches), text), append(slices.Clip(r.labels), label)}
}

func (p *ruleParser) parseRateLimit(rule yamlread.Fields, path rulePath) *Limit {
	fields := ruleFields(rule.Get("rate_limit"), rateLimitKeys)
	origin := &RuleOrigin{
		Name:  fields.Get("name").Text(),
		Exact: p.tree.algorithm != "" || fields.Get("algorithm").Present() || fields.Get("window").Present(),
		Quota: rule.Get("quota_mode").Bool(false),
	}
	if metadata := rule.Get("metadata"); len(metadata.Pairs()) > 0 {
		origin.Metadata, _ = metadata.Plain().(map[string]any)
	}
	for _, item := range fields.Get("replaces").Items() {
		name := ruleFields(item, replacesKeys).Get("name").Required("free_tier").Text()
		if name != "" && name == origin.Name {
			item.Errorf("a rule cannot replace itself: name another")
		}
		origin.replaces = append(origin.replaces, name)
	}
	if origin.Exact && origin.Quota {
		rule.Forbid("it charges refused requests, which a rule with algorithm, window or defaults never does", "quota_mode")
	}
	limit := &Limit{
		Name: cmp.Or(origin.Name, strings.Join(path.labels, ".")), Per: Per{Names: path.matches, Both: true},
		Shadow: rule.Get("shadow_mode").Bool(false), Origin: origin,
	}
	limit.Label = store.Label{Domain: p.tree.domain, Class: rulesClass, Limit: limit.Name}
	amount := Amount{Unlimited: fields.Get("unlimited").Bool(false)}
	if amount.Unlimited {
		fields.Forbid("the rule is unlimited", "algorithm", "window", "burst")
		if slices.ContainsFunc(unitNames(), fields.Get("unit").Is) {
			fields.Forbid("the rule is unlimited", "unit")
		}
	} else if fields.IsMap() {
		limit.Spec, amount = p.parseRate(fields, origin.Exact)
	}
	limit.Spec.Name, limit.amounts = p.tree.keyName, map[string]Amount{StandardTier: amount}
	return limit
}

func (p *ruleParser) parseRate(fields yamlread.Fields, exact bool) (rule store.Spec, amount Amount) {
	if !fields.Get("requests_per_unit").Present() {
		fields.Warnf("without requests_per_unit this rule refuses every request, here as in envoyproxy/ratelimit")
	}
	algorithm := parseAlgorithm(fields.Get("algorithm"), p.defaults.algorithm)
	amount.Limit = fields.Get("requests_per_unit").Int(0, store.MaxAmount)
	amount.Burst = cmp.Or(parseBurst(fields, algorithm), amount.Limit)

	if window := fields.Get("window"); window.Present() {
		fields.Forbid("window takes its place", "unit")
		return parseTiming(algorithm, window), amount
	}
	if !fields.Get("unit").Present() && p.defaults.window.Present() {
		return parseTiming(algorithm, p.defaults.window), amount
	}
	name := yamlread.Choice(fields.Get("unit").Required("minute"), Units[0].Name, unitNames()...)
	unit := Units[slices.Index(unitNames(), name)]
	rule = store.Spec{Algorithm: store.Aligned, Window: unit.Length}
	if exact && algorithm == AlgorithmCalendar {
		rule.Algorithm = unit.calendar
	} else if exact {
		rule.Algorithm = storeAlgorithms[algorithm]
	}
	return rule, amount
}
