package descriptors

import (
	"cmp"
	"maps"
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
			limit.base, limit.Rule, limit.Counts = bases[0], bases[0].Rule, bases[0].Counts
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
	limit.Rule = store.Rule{Algorithm: store.InFlight, Window: cmp.Or(parseWindow(fields.Get("lease")), defaultLease)}
}

func (p *policyParser) parseWindowed(limit *limitDraft) {
	fields := limit.fields
	window := fields.Get("window")
	if !window.Present() && p.defaults.window.Present() {
		window = p.defaults.window
	}
	algorithm := parseAlgorithm(fields.Get("algorithm"), p.defaults.algorithm)
	limit.Rule = parseTiming(algorithm, window.Required("1m"))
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

func parseBurst(fields yamlread.Fields, algorithm Algorithm) int64 {
	if algorithm != AlgorithmTokenBucket {
		fields.Forbid("it goes with algorithm: token_bucket", "burst")
	}
	return fields.Get("burst").Int(1, store.MaxAmount)
}

// parseTiming gives a rule its algorithm and window.
func parseTiming(algorithm Algorithm, window yamlread.Node) store.Rule {
	if algorithm != AlgorithmCalendar {
		return store.Rule{Algorithm: storeAlgorithms[algorithm], Window: parseWindow(window)}
	}
	word, ok := window.Word()
	length, _ := ParseDuration(word)
	for _, unit := range Units {
		if window.Is(unit.Name) || length == unit.Length && unit.calendar == store.Aligned {
			return store.Rule{Algorithm: unit.calendar, Window: unit.Length}
		}
	}
	if ok {
		window.Errorf("a calendar window cannot be %q: %s", word, yamlread.Suggest(word, unitNames()))
	}
	return store.Rule{}
}

func parseWindow(node yamlread.Node) time.Duration {
	word, ok := node.Word()
	if !ok {
		return 0
	}
	if at := slices.IndexFunc(Units, func(unit Unit) bool { return node.Is(unit.Name) }); at >= 0 {
		node.Errorf("%s is a window of algorithm: calendar; add that, or write %s", word, FormatDuration(Units[at].Length))
		return 0
	}
	window, err := ParseDuration(word)
	if err != nil {
		node.Errorf("%v", err)
	} else if window == 0 || window%time.Millisecond != 0 {
		node.Errorf("%q must be a whole number of milliseconds, and at least 1ms", word)
	}
	return window
}

func (p *policyParser) knownName(node yamlread.Node, word string, known []string) string {
	name := strings.ToLower(word)
	if !slices.Contains(known, name) {
		node.Errorf("no request carries %q: %s, or name it under identity.claims or identity.headers", word, yamlread.Suggest(word, known))
	}
	return name
}

func (p *policyParser) parsePer(node yamlread.Node) Per {
	text, ok := node.Word()
	if !ok {
		return Per{Names: []string{PerAll}}
	}
	words := strings.Fields(strings.ToLower(text))
	per := Per{Both: slices.Contains(words, "and")}
	for i := 0; i < len(words); i += 2 {
		per.Names = append(per.Names, words[i])
	}
	if per.String() != strings.Join(words, " ") {
		node.Errorf("per must be one name, or names joined all by or or all by and, such as sub or ip")
		return per
	}
	known := append(p.policy.IdentityEntries(), PerIP, PerAll, PerSoftware, PerRedirectHost)
	for i, name := range per.Names {
		switch p.knownName(node, name, known); {
		case slices.Contains(per.Names[:i], name):
			node.Errorf("per names %s twice: keep one", name)
		case per.Both && name == PerAll:
			node.Errorf("all tells no callers apart: remove it from per")
		case !per.Both && alwaysPresent(name) && i < len(per.Names)-1:
			node.Errorf("every request has %s, so %s would never be used: put %s last", name, per.Names[i+1], name)
		}
	}
	if per.Both {
		slices.Sort(per.Names)
	}
	return per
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
	limit.Rule.Shape = limit.Per.String() + "\n" + limit.Counts
	limit.Rule.Name = keyName(p.policy.Domain, class.Name, limit.Name)
	if limit.Shared != "" {
		limit.Rule.Name = keyName(p.policy.Domain, "_shared", limit.Shared)
	}
}

func (p *policyParser) checkSharedLimits() {
	first := map[string]*limitDraft{}
	for _, class := range p.classes {
		for _, limit := range class.limits {
			other := first[limit.Shared]
			if other == nil {
				first[limit.Shared] = limit
			} else if limit.Shared != "" && class.sound && !limit.alike(other.Limit) {
				limit.fields.Errorf("the shared limit %s differs from the one on line %d: write both alike, in classes that agree on tiered and shadow",
					limit.Shared, other.fields.Place().Line)
			}
		}
	}
}

func (l *Limit) alike(other *Limit) bool {
	return l.Rule == other.Rule && l.Shadow == other.Shadow && l.OnlyWith == other.OnlyWith && maps.Equal(l.amounts, other.amounts) && l.Charge.String() == other.Charge.String()
}
