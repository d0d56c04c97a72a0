package descriptors

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/store"
)

func (p *planner) planClass(class *Class) {
	if stage := p.request.Stage; (stage == StageGuard || stage == StageRejected) &&
		(!class.Guard || class == p.plan.Matched || !p.plan.Caller.Address.IsValid()) {
		return
	}
	p.plan.Buckets = slices.Grow(p.plan.Buckets, len(class.Limits))
	p.plan.Uses = slices.Grow(p.plan.Uses, len(class.Limits))
	for _, limit := range class.Limits {
		if limit.OnlyWith != "" && !p.mayHave(limit.OnlyWith) {
			p.skip(limit, "it applies only with ", limit.OnlyWith)
			continue
		}
		if !limit.Per.AppliesWith(p.mayHave) {
			p.skip(limit, "it is per ", limit.Per.String(), ", which the request lacks")
			continue
		}
		p.identified = true
		amount := limit.Amount(p.plan.Caller.Tier)
		if amount.Unlimited && !p.request.Stage.byOperator() {
			p.skip(limit, "it is unlimited for the tier ", p.plan.Caller.Tier)
			continue
		}
		bucket := store.Bucket{Spec: &limit.Spec, Limit: amount.Limit, Burst: amount.Burst, Label: &limit.Label}
		use := Use{Limit: limit, Class: class}
		if p.isWantedLater(limit) {
			p.deferLimit(bucket, use)
		}
		var wanted bool
		if bucket.Cost, bucket.Mode, wanted = p.demandOn(limit); wanted {
			p.addBuckets(bucket, use)
		}
	}
}

// isGuarded reports whether guard looks at the limit, and a rejected credential is charged to it.
func (l *Limit) isGuarded() bool {
	return !l.InFlight() && !l.ReadsBody() && l.Per.AppliesWith(func(name string) bool { return name == PerIP })
}

// demandOn says what this stage wants of a limit.
func (p *planner) demandOn(limit *Limit) (cost int64, mode store.Mode, wanted bool) {
	take := store.Take
	if limit.Shadow {
		take = store.Shadow
	}
	switch p.request.Stage {
	case StageLimit:
		return p.demandBeforeRequest(limit, take)
	case StageGuard:
		return 0, take, limit.isGuarded()
	case StageRejected:
		return 1, store.Record, limit.isGuarded()
	case StageBody:
		if !limit.ReadsBody() {
			return 0, take, false
		}
		p.plan.BodyLimits = append(p.plan.BodyLimits, limit)
		if p.request.Body == nil || limit.Counts == "" {
			return p.plan.Cost, take, p.request.Body != nil
		}
		cost = p.request.Body.Costs[limit.Counts]
		return cost, take, cost > 0
	case StageRelease:
		return 1, store.Refund, limit.InFlight()
	case StageCharge:
		cost = limit.Charge.costOf(p.descriptor.Entries)
		return cost, store.Record, cost > 0
	case StageReset:
		return 0, store.Clear, true
	default:
		return 0, store.Peek, true
	}
}

func (p *planner) demandBeforeRequest(limit *Limit, take store.Mode) (cost int64, mode store.Mode, wanted bool) {
	cost = p.plan.Cost
	switch {
	case p.descriptor.Refund:
		return cost, store.Refund, !limit.InFlight()
	case p.chained && limit.ReadsBody():
		p.plan.BodyLimits = append(p.plan.BodyLimits, limit)
		return 0, take, false
	case p.chained && limit.Charge != nil:
		p.plan.ChargesLater = true
		return 0, take, true
	case limit.Charge != nil && cost > 0 && (p.descriptor.CostStated || p.request.Cost > 1):
		// Another gateway reports what a response has cost already.
		if limit.Shadow {
			return cost, store.Record, true
		}
		return cost, store.Tally, true
	default:
		return cost, take, true
	}
}

func (c *Charge) costOf(entries Entries) int64 {
	if c == nil {
		return 0
	}
	if len(c.Statuses) > 0 {
		if status, _ := strconv.Atoi(entries.Get(EntryStatus)); slices.Contains(c.Statuses, status) {
			return 1
		}
		return 0
	}
	cost, err := strconv.ParseFloat(entries.Get(c.Source.Entry()), 64)
	if err != nil || !(cost > 0) {
		return 0
	}
	return int64(min(math.Ceil(cost), float64(store.MaxAmount)))
}

// mayHave is true of a name that the request has, or that its body may turn out to have.
func (p *planner) mayHave(name string) bool {
	switch name {
	case PerSoftware, PerRedirectHost:
		return p.chained
	case PerIP, PerAll:
		return true
	default:
		return p.plan.Caller.Entries.Get(name) != ""
	}
}

// addBuckets adds the caller's bucket, or one for each redirect host.
func (p *planner) addBuckets(bucket store.Bucket, use Use) {
	hosts := []string{""}
	if body := p.request.Body; body != nil && len(body.RedirectHosts) > 0 && use.Limit.ReadsRegistration() {
		hosts = body.RedirectHosts
	}
	for _, host := range hosts {
		bucket.Owner, use.Kind = p.ownerOf(use.Limit.Per, host)
		switch {
		case use.Kind == "":
			p.skip(use.Limit, "its bucket comes from a registration's body")
		case use.Kind == PerAll && p.request.Stage == StageReset:
		default:
			bucket.Scope = p.scopeOf(use)
			p.addBucket(bucket, use)
		}
	}
}

// addBucket adds a bucket that two classes share only once.
func (p *planner) addBucket(bucket store.Bucket, use Use) {
	isSame := func(b store.Bucket) bool { return b.Owner == bucket.Owner && *b.Spec == *bucket.Spec }
	if !slices.ContainsFunc(p.plan.Buckets, isSame) {
		p.plan.Buckets = append(p.plan.Buckets, bucket)
		p.plan.Uses = append(p.plan.Uses, use)
	}
}

// scopeOf says how many callers draw on a use's bucket.
func (p *planner) scopeOf(use Use) store.Scope {
	switch {
	case use.Kind == PerAll:
		return store.AllCallers
	case use.Limit.Per.Both, use.Kind == EntrySubject, use.Kind == EntryTokenID, p.policy.isHeader(use.Kind):
		return store.OneCaller
	case use.Kind == PerIP && !p.plan.Caller.Verified:
		return store.OneCaller
	default:
		return store.SomeCallers
	}
}

// ownerOf writes each part's issuer, name and value with their lengths, so that no two callers can collide.
// The kind is empty when the request has no owner.
func (p *planner) ownerOf(per Per, redirectHost string) (owner, kind string) {
	text := make([]byte, 0, 160)
	for _, name := range per.Names {
		value, issuer := p.valueOf(name, redirectHost), ""
		if value == "" {
			if per.Both {
				return "", ""
			}
			continue
		}
		if p.policy.IsClaim(name) {
			issuer = p.plan.Caller.Issuer
		}
		if text = appendParts(text, issuer, name, value); !per.Both {
			return string(text), name
		}
	}
	if !per.Both {
		return "", ""
	}
	return string(text), per.String()
}

func (p *planner) valueOf(name, redirectHost string) string {
	switch name {
	case PerAll:
		return PerAll
	case PerIP:
		// An operator who names no address does not mean the bucket of all requests that lack one.
		if p.request.Stage.byOperator() && p.plan.Caller.Entries.Get(p.policy.AddressEntry()) == "" {
			return ""
		}
		return p.plan.Caller.Network()
	case PerSoftware:
		if p.request.Body == nil {
			return ""
		}
		return p.request.Body.Software
	case PerRedirectHost:
		return redirectHost
	default:
		return p.plan.Caller.Entries.Get(name)
	}
}

var noAddress = string(appendParts(nil, "", PerIP, UnknownAddress))

// OwnedByNoAddress reports whether a bucket is one that all requests without an address share.
func OwnedByNoAddress(b *store.Bucket) bool { return strings.Contains(b.Owner, noAddress) }

func appendParts(text []byte, parts ...string) []byte {
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	return text
}
