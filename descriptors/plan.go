package descriptors

import (
	"net/http"
	"strings"

	"envoy-rls/store"
)

// Plan is what one stage of one request touches.
type Plan struct {
	// Class decides the request. It is nil when none matches.
	Class *Class
	// Matched is the class that the route or the route_class entry chose. Class may be its anonymous class.
	Matched *Class
	// Route is nil when the route_class entry chose.
	Route *Route
	// AlsoMatched is charged too. It is set when servers could read the path as either of two classes' routes.
	AlsoMatched *Class
	Caller      Caller
	// Cost is the request's, in a class domain.
	Cost int64

	// Buckets and Uses go together, index by index.
	Buckets []store.Bucket
	Uses    []Use

	// Deferred are the limits that a later stage will want.
	Deferred []Deferred

	// Usage is true on the route that the service answers itself.
	Usage bool
	// BodyLimits wait for the body stage.
	BodyLimits []*Limit
	// ChargesLater is true when a limit is charged after the response.
	ChargesLater bool
	// IdentityMissing is true for a verified caller who lacks the entry of every limit.
	IdentityMissing bool
	// Ambiguous is true when the application might read another credential than the one that is counted.
	Ambiguous bool
	// Unlimited lists the descriptors that matched an unlimited rule.
	Unlimited []int
}

// Use says why a bucket is in a plan.
type Use struct {
	Limit *Limit
	// Class is the limit's.
	Class *Class
	// Kind names the entry that picked the bucket, never its value.
	Kind string
	// Descriptor is the index of the descriptor that matched a rule.
	Descriptor int
}

// Owner says in words whose bucket a use is. It holds an identity, so it is for the operator's own commands alone.
func (plan *Plan) Owner(use Use) string {
	if use.Limit.Origin != nil {
		return use.Limit.Per.String()
	}
	names := strings.Split(use.Kind, " and ")
	for i, name := range names {
		if name == PerIP {
			names[i] += "=" + plan.Caller.Network()
		} else if name != PerAll {
			names[i] += "=" + plan.Caller.Entries.Get(name)
		}
	}
	return strings.Join(names, " and ")
}

// Skip is a limit that gives a request no bucket.
type Skip struct {
	Limit *Limit
	Why   string
}

// entryAlsoClass carries Plan.AlsoMatched to later stages.
const entryAlsoClass = "route_class.also"

// Plan finds the request's class and buckets. It overwrites plan, and uses the room of its slices again.
func (p *Policy) Plan(r *Request, plan *Plan) {
	*plan = Plan{Buckets: plan.Buckets[:0], Uses: plan.Uses[:0]}
	(&planner{policy: p, request: r, plan: plan}).run()
}

// Explain is Plan, with the reason for each limit that has no bucket.
func (p *Policy) Explain(r *Request) (Plan, []Skip) {
	planner := planner{policy: p, request: r, plan: &Plan{}, explaining: true}
	planner.run()
	return *planner.plan, planner.skips
}

type planner struct {
	policy  *Policy
	request *Request
	plan    *Plan

	// descriptor is the merged one, in a class domain.
	descriptor Descriptor
	// chained means that the generated filter chain asks, and so that later stages will follow.
	chained bool
	// identified means that some limit knows whose bucket to use.
	identified bool

	explaining bool
	skips      []Skip
}

func (p *planner) run() {
	if p.policy.HasRules() {
		p.planRules()
		return
	}
	p.descriptor = p.request.Merged()
	entries := p.descriptor.Entries
	p.chained = entries.Get(EntryChain) != "" || p.request.Stage != StageLimit
	p.plan.Cost = p.request.CostOf(&p.descriptor)
	p.plan.Caller = p.policy.callerOf(entries)
	if p.request.Handover != nil {
		p.planHandover(entries)
		return
	}
	p.classify(entries)
	p.plan.Class = p.plan.Deciding(p.plan.Matched)
	p.plan.Ambiguous = hasAmbiguousCredential(entries) && (p.plan.Class.enforces() || p.plan.Matched.enforces())
	if p.plan.Class == nil || p.plan.Ambiguous || p.plan.Caller.Standing != Ordinary && !p.request.Stage.byOperator() {
		return
	}
	p.planClass(p.plan.Class)
	if also := p.plan.Deciding(p.plan.AlsoMatched); also != nil && also != p.plan.Class {
		p.planClass(also)
	}
	p.plan.IdentityMissing = p.request.Stage == StageLimit && p.plan.Caller.Verified && !p.identified && len(p.plan.Class.Limits) > 0
}

// Deciding is the class that decides for this caller on the routes of matched.
func (plan *Plan) Deciding(matched *Class) *Class {
	if matched != nil && matched.Anonymous != nil && !plan.Caller.Verified {
		return matched.Anonymous
	}
	return matched
}

func (p *planner) classify(entries Entries) {
	policy, plan := p.policy, p.plan
	t := target{host: entries.Get(EntryHost), method: strings.ToUpper(entries.Get(EntryMethod))}
	// Guard is asked only about requests with a credential, which a preflight never has.
	t.preflight = t.method == http.MethodOptions && !plan.Caller.Verified && p.request.Stage != StageGuard
	resolved, literal := readPath(entries.Get(EntryPath))
	plan.Usage = p.chained && policy.usage != nil && policy.usage.match(t, resolved) != nil

	if plan.Matched = policy.classes[entries.Get(EntryRouteClass)]; plan.Matched != nil {
		plan.AlsoMatched = policy.classes[entries.Get(entryAlsoClass)]
		return
	}
	plan.Route = policy.routes.match(t, resolved)
	if literal != resolved {
		other := policy.routes.match(t, literal)
		if plan.Route == nil {
			plan.Route = other
		} else if other != nil && other.Class != plan.Route.Class {
			// A path that keeps its dots means nothing to a literal server, unless a route says that it does.
			if !other.catchesAll() || !strings.Contains(literal, "..") || !plan.Route.Class.enforces() {
				plan.AlsoMatched = other.Class
			}
		}
	}
	if plan.Route != nil {
		plan.Matched = plan.Route.Class
	}
}

func (p *planner) skip(limit *Limit, why ...string) {
	if p.explaining {
		p.skips = append(p.skips, Skip{limit, strings.Join(why, "")})
	}
}
