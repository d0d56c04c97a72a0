package descriptors

import (
	"slices"
	"strings"

	"envoy-rls/store"
)

// OverrideName names a limit that a descriptor brings along, which no policy lists.
const OverrideName = "override"

// RuleOrigin is what a limit keeps of a rule in envoyproxy/ratelimit's format.
type RuleOrigin struct {
	// Name is the rule's own, which replies carry and `replaces` refers to.
	Name string
	// Exact rules follow the rules of classes. The others decide as envoyproxy/ratelimit does.
	Exact bool
	// Quota rules refuse only when all of a request's do.
	Quota    bool
	Metadata map[string]any

	replaces []string
}

// ruleTree is a domain in envoyproxy/ratelimit's format.
type ruleTree struct {
	domain string
	root   ruleNode
	// algorithm is for overrides. It is empty when the file has no defaults.
	algorithm Algorithm
	// keyName is the same for every rule: as there, a descriptor's entries alone pick its counter.
	keyName string
}

type ruleNode struct {
	match Entry
	// shares makes all values that match the pattern one bucket.
	shares bool
	limit  *Limit

	// A child for any value has an empty Value.
	children map[Entry]*ruleNode
	// patterns are the children with a *, in the order of the file.
	patterns []*ruleNode
}

func (n *ruleNode) child(e Entry) *ruleNode {
	if child := n.children[e]; child != nil && e.Value != "" {
		return child
	}
	for _, child := range n.patterns {
		if globMatches(child.match.Key, e.Key) && (child.match.Value == "" || globMatches(child.match.Value, e.Value)) {
			return child
		}
	}
	return n.children[Entry{Key: e.Key}]
}

// globMatches lets each * stand for any text, slashes included.
func globMatches(pattern, text string) bool {
	prefix, pattern, found := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, prefix)
	if !found {
		return ok && text == ""
	}
	for ok {
		var part string
		if part, pattern, found = strings.Cut(pattern, "*"); !found {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

// find returns the limit at exactly the descriptor's depth, or its override, and the owner and scope of its bucket.
// A rule that names every value on its way has one bucket for all callers.
func (t *ruleTree) find(d *Descriptor) (*Limit, string, store.Scope) {
	owner, node, scope := make([]byte, 0, 160), &t.root, store.AllCallers
	for _, e := range d.Entries {
		if d.Override.Window == 0 {
			if node = node.child(e); node == nil {
				return nil, "", scope
			}
			if node.shares {
				e.Value = node.match.Value
			}
			if e != node.match {
				scope = store.OneCaller
			}
		}
		owner = appendParts(owner, e.Key, e.Value)
	}
	if d.Override.Window == 0 {
		return node.limit, string(owner), scope
	}
	limit := &Limit{
		Name: OverrideName, Per: Per{Names: []string{"descriptor"}}, Origin: &RuleOrigin{Exact: t.algorithm != ""},
		Label:   store.Label{Domain: t.domain, Class: rulesClass, Limit: OverrideName},
		Spec:    store.Spec{Name: t.keyName, Algorithm: store.Aligned, Window: min(d.Override.Window, store.MaxWindow)},
		amounts: map[string]Amount{StandardTier: {Limit: d.Override.Limit, Burst: d.Override.Limit}},
	}
	if algorithm, byDuration := storeAlgorithms[t.algorithm]; byDuration {
		limit.Spec.Algorithm = algorithm
	}
	return limit, string(owner), store.OneCaller
}

func (p *planner) planRules() {
	class := p.policy.Classes[0]
	p.plan.Caller = Caller{Tier: StandardTier, TierSource: TierByDefault}
	var replaced []string
	for i := range p.request.Descriptors {
		d := &p.request.Descriptors[i]
		limit, owner, scope := p.policy.rules.find(d)
		if limit == nil {
			continue
		}
		p.plan.Class, p.plan.Matched = class, class
		replaced = append(replaced, limit.Origin.replaces...)
		amount := limit.Amount(StandardTier)
		if amount.Unlimited {
			p.plan.Unlimited = append(p.plan.Unlimited, i)
			p.skip(limit, "it is unlimited")
			continue
		}
		p.plan.Buckets = append(p.plan.Buckets, store.Bucket{
			Spec: &limit.Spec, Owner: owner, Limit: amount.Limit, Burst: amount.Burst,
			Cost: p.request.CostOf(d), Mode: p.ruleMode(limit, d), Scope: scope, Label: &limit.Label,
		})
		p.plan.Uses = append(p.plan.Uses, Use{Limit: limit, Class: class, Kind: "descriptor", Descriptor: i})
	}
	for i, use := range slices.Backward(p.plan.Uses) {
		if slices.Contains(replaced, use.Limit.Origin.Name) {
			p.skip(use.Limit, "another matching rule replaces it")
			p.plan.Buckets, p.plan.Uses = slices.Delete(p.plan.Buckets, i, i+1), slices.Delete(p.plan.Uses, i, i+1)
		}
	}
}

func (p *planner) ruleMode(limit *Limit, d *Descriptor) store.Mode {
	switch {
	case p.request.Stage == StageInspect:
		return store.Peek
	case p.request.Stage == StageReset:
		return store.Clear
	case d.Refund:
		return store.Refund
	case limit.Origin.Exact && limit.Shadow:
		return store.Shadow
	case limit.Origin.Exact:
		return store.Take
	case limit.Shadow || limit.Origin.Quota:
		return store.Record
	default:
		return store.Tally
	}
}
