package descriptors

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

const defaultLease = time.Minute

type limitDraft struct {
	*Limit
	fields yamlread.Fields
	// The size is flat or byTier, or else times that of base.
	flat   Amount
	byTier map[string]Amount
	burst  int64
	times  float64
	base   *limitDraft
}

func (p *policyParser) parseLimits(class *classDraft) {
	items := class.fields.Get("limits").Items()
	if len(items) > maxLimits {
		items[maxLimits].Errorf("a class has at most %d limits", maxLimits)
		items = items[:maxLimits]
	}
	shadow := class.fields.Get("shadow").Bool(false)
	var bases, trials []*limitDraft
	for _, item := range items {
		if !item.IsMap() {
			item.Errorf("write a limit as a map, such as { per: ip, limit: 100, window: 1m }")
			continue
		}
		limit := p.parseLimit(item.Fields(limitKeys...))
		if sized := limit.fields.Get("limit").Present(); sized && limit.Shadow {
			trials = append(trials, limit)
		} else if sized {
			bases = append(bases, limit)
		}
		limit.Shadow = limit.Shadow || shadow
		class.limits, class.Limits = append(class.limits, limit), append(class.Limits, limit.Limit)
	}
	// A shadow limit that is on trial beside the base leaves it the base.
	if len(bases) == 0 {
		bases = trials
	}
	p.completeLimits(class, bases)
}

// completeLimits resolves `times` and names, which depend on the class's other limits.
func (p *policyParser) completeLimits(class *classDraft, bases []*limitDraft) {
	lines := map[string]int{}
	for _, limit := range class.limits {
		if limit.times != 0 && len(bases) != 1 {
			limit.fields.Get("times").Errorf("times needs exactly one limit with limit: in its class, and %s has %d: write limit: here", class.Name, len(bases))
		} else if limit.times != 0 {
			limit.base, limit.Spec, limit.Counts = bases[0], bases[0].Spec, bases[0].Counts
			limit.Charge = cmp.Or(limit.Charge, bases[0].Charge)
		}
		p.nameLimit(class, limit)
		if line, taken := lines[limit.Name]; taken {
			limit.fields.Errorf("the limit on line %d is also called %s: give one of them a name: of its own", line, limit.Name)
		}
		lines[limit.Name] = limit.fields.Place().Line
		if limit.Charge != nil && limit.ReadsBody() {
			limit.fields.Forbid("a limit reads either the request's body or the response", "charge")
		}
	}
}

func (p *policyParser) parseLimit(fields yamlread.Fields) *limitDraft {
	limit := &limitDraft{fields: fields, Limit: &Limit{
		Per:    p.parsePer(fields.Get("per").Required("sub or ip")),
		Name:   parseName(fields.Get("name")),
		Shared: parseName(fields.Get("shared")),
		Shadow: fields.Get("shadow").Bool(false),
		Charge: p.parseCharge(fields.Get("charge")),
	}}
	if name, ok := fields.Get("only_with").Word(); ok {
		limit.OnlyWith = p.knownName(fields.Get("only_with"), name, p.policy.IdentityEntries())
	}
	switch {
	case fields.Get("in_flight").Present():
		parseInFlight(limit)
	case fields.Get("times").Present():
		fields.Forbid("times takes that from the class's limit", "limit", "window", "algorithm", "burst", "counts")
		fields.Forbid("it goes with in_flight", "lease")
		limit.times = fields.Get("times").Factor()
	default:
		fields.Forbid("it goes with in_flight", "lease")
		p.parseWindowed(limit)
	}
	return limit
}

func parseInFlight(limit *limitDraft) {
	fields := limit.fields
	fields.Forbid("an in_flight limit counts requests at once", "limit", "times", "window", "algorithm", "burst", "counts", "charge")
	if limit.ReadsRegistration() {
		fields.Get("per").Errorf("a slot is taken before the body is read: use an entry or ip")
	}
	limit.flat.Limit = fields.Get("in_flight").Int(0, 1_000_000)
	limit.Spec = store.Spec{Algorithm: store.InFlight, Window: cmp.Or(parseWindow(fields.Get("lease")), defaultLease)}
}

func (p *policyParser) parseWindowed(limit *limitDraft) {
	fields := limit.fields
	window := fields.Get("window")
	if !window.Present() && p.defaults.window.Present() {
		window = p.defaults.window
	}
	algorithm := parseAlgorithm(fields.Get("algorithm"), p.defaults.algorithm)
	limit.Spec = parseTiming(algorithm, window.Required("1m"))
	limit.burst = parseBurst(fields, algorithm)
	if fields.Get("counts").Present() {
		limit.Counts, _ = fields.Get("counts").Required(MethodToolCall).Word()
		if strings.EqualFold(limit.Counts, MethodToolCall) {
			limit.Counts = MethodToolCall
		} else if strings.ContainsAny(limit.Counts, " *,") {
			fields.Get("counts").Errorf("counts names one JSON-RPC method in full, such as %s", MethodToolCall)
		}
	}

	size := fields.Get("limit").Required("100")
	if !size.IsMap() {
		limit.flat.Limit = size.Int(0, store.MaxAmount)
		return
	}
	limit.byTier = map[string]Amount{}
	for _, tier := range size.Pairs() {
		amount := Amount{Unlimited: tier.Value.Is(unlimited)}
		if !amount.Unlimited {
			amount.Limit = tier.Value.Required("100").Int(0, store.MaxAmount)
		}
		limit.byTier[parseName(tier.Key)] = amount
	}
}

func (p *policyParser) parseCharge(node yamlread.Node) *Charge {
	if !node.Present() {
		return nil
	}
	fields := node.Fields(chargeKeys...)
	charge := &Charge{Source: CostSource{parseHeaderName(fields.Get("header")), parseMetadataKey(fields.Get("metadata"))}}
	for _, status := range fields.Get("status").Items() {
		charge.Statuses = append(charge.Statuses, int(status.Int(100, 599)))
	}
	slices.Sort(charge.Statuses)
	switch metadata := fields.Get("metadata"); {
	case len(charge.Statuses) > 0:
		fields.Forbid("a charge has one of header, metadata and status", "header", "metadata")
		return charge
	case fields.Get("header").Present():
		fields.Forbid("a charge has one of header, metadata and status", "metadata")
	case metadata.IsMap():
		metadata.AnyFields().Get("key").Required("tokens")
	case node.IsMap() && !metadata.Present():
		node.Errorf("charge needs one of header: NAME, metadata: { namespace, key } and status: [401]")
	}
	p.policy.Chain.CostSources = append(p.policy.Chain.CostSources, charge.Source)
	return charge
}

var notInName = regexp.MustCompile(`[^\w.-]+`)

// nameLimit derives a name only from what starts a new bucket anyway, so that other edits keep usage.
func (p *policyParser) nameLimit(class *classDraft, limit *limitDraft) {
	window := limit.Window()
	if limit.InFlight() {
		window = string(AlgorithmInFlight)
	}
	limit.Name = cmp.Or(limit.Name, limit.Shared, notInName.ReplaceAllString(limit.Per.String()+" "+limit.Counts+" "+window, "_"))
	limit.Label = store.Label{Domain: p.policy.Domain, Class: class.Name, Limit: limit.Name}
	limit.Spec.Shape = limit.Per.String() + "\n" + limit.Counts
	limit.Spec.Name = keyName(p.policy.Domain, class.Name, limit.Name)
	if limit.Shared != "" {
		limit.Spec.Name = keyName(p.policy.Domain, "_shared", limit.Shared)
	}
}
