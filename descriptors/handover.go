package descriptors

import (
	"cmp"
	"slices"

	"envoy-rls/store"
)

// MaxDeferred is the limits of two classes, which is the most that one request can match.
const MaxDeferred = 2 * maxLimits

// Handover is what one stage of a request leaves for the later ones. It has the limits as they were when the request
// was admitted, so the request ends in the buckets in which it began, whatever has happened to the policy since.
type Handover struct {
	// Class is the one that decided. Refusal and OnStoreFailure stand in for its own once the policy has lost it.
	Class          string
	Refusal        Refusal
	OnStoreFailure FailureMode
	Deferred       []Deferred
}

// Deferred is a limit with the caller's bucket. The Kind is empty where only the body can say whose bucket that is.
type Deferred struct {
	Use
	Bucket store.Bucket
}

// Handover is nil for a request in no class.
func (plan *Plan) Handover() *Handover {
	if plan.Class == nil {
		return nil
	}
	return &Handover{plan.Class.Name, plan.Class.Refusal, plan.Class.OnStoreFailure, plan.Deferred}
}

// Carried returns the entries from which a later stage knows the same caller in the same classes.
// They hold no path, and no header, since that may be a credential.
func (p *Policy) Carried(plan *Plan) Entries {
	var carried Entries
	if plan.Matched != nil {
		carried = append(carried, Entry{EntryRouteClass, plan.Matched.Name})
	}
	if plan.AlsoMatched != nil {
		carried = append(carried, Entry{entryAlsoClass, plan.AlsoMatched.Name})
	}
	for _, e := range plan.Caller.Entries {
		if p.IsClaim(e.Key) || e.Key == p.AddressEntry() {
			carried = append(carried, e)
		}
	}
	return carried
}

// HeaderEntries returns the caller's entries that Carried leaves out for being headers.
func (p *Policy) HeaderEntries(plan *Plan) (entries Entries) {
	for _, e := range plan.Caller.Entries {
		if p.isHeader(e.Key) {
			entries = append(entries, e)
		}
	}
	return entries
}

func (p *planner) isWantedLater(limit *Limit) bool {
	switch p.request.Stage {
	case StageGuard:
		return limit.isGuarded()
	case StageLimit:
		waitsForMore := limit.ReadsBody() || limit.Charge != nil
		return limit.InFlight() || p.chained && waitsForMore || p.plan.Usage
	default:
		return false
	}
}

func (p *planner) deferLimit(bucket store.Bucket, use Use) {
	if !use.Limit.ReadsRegistration() {
		bucket.Owner, use.Kind = p.ownerOf(use.Limit.Per, "")
		bucket.Scope = p.scopeOf(use)
	}
	p.plan.Deferred = append(p.plan.Deferred, Deferred{use, bucket})
}

// planHandover plans a later stage. What a request has taken or spent is settled even if its caller has since been
// suspended or exempted.
func (p *planner) planHandover(entries Entries) {
	policy, plan, handover := p.policy, p.plan, p.request.Handover
	plan.Class = policy.classes[handover.Class]
	if plan.Class == nil {
		plan.Class = policy.standInFor(handover)
	}
	plan.Matched = cmp.Or(policy.classes[entries.Get(EntryRouteClass)], plan.Class)
	plan.AlsoMatched = policy.classes[entries.Get(entryAlsoClass)]
	if p.request.Stage == StageBody && plan.Caller.Standing != Ordinary {
		return
	}
	for _, deferred := range handover.Deferred {
		bucket, wanted := deferred.Bucket, false
		bucket.Cost, bucket.Mode, wanted = p.demandOn(deferred.Limit)
		switch {
		case !wanted:
		case deferred.Kind == "":
			p.addBuckets(bucket, deferred.Use)
		default:
			p.addBucket(bucket, deferred.Use)
		}
	}
}

// standInFor is for a class that was renamed or removed. A tool costs the most that any class asks for it.
func (p *Policy) standInFor(handover *Handover) *Class {
	class := newClass(p.Domain, handover.Class)
	class.Refusal, class.OnStoreFailure, class.Tools = handover.Refusal, handover.OnStoreFailure, map[string]int64{}
	for _, other := range p.Classes {
		for tool, price := range other.Tools {
			class.Tools[tool] = max(class.Tools[tool], price)
		}
	}
	return class
}

// headersForBody returns the headers that a limit needs together with a registration's body.
func (p *Policy) headersForBody() (headers []HeaderSource) {
	for _, header := range p.Chain.Identity.Headers {
		needsIt := func(l *Limit) bool { return l.ReadsRegistration() && slices.Contains(l.Per.Names, header.Entry) }
		if slices.ContainsFunc(p.Classes, func(c *Class) bool { return slices.ContainsFunc(c.Limits, needsIt) }) {
			headers = append(headers, header)
		}
	}
	return headers
}

// BodyEntries reads the entries that Envoy sends again with a body, since no ticket may hold them.
// The policy may be nil.
func (p *Policy) BodyEntries(headers map[string]string) (entries Entries) {
	if p == nil {
		return nil
	}
	for _, source := range p.Chain.BodyHeaders {
		entries = append(entries, Entry{source.Entry, headers[source.Header]})
	}
	return entries
}
