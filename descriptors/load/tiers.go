package load

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"envoy-rls/descriptors"
	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

// parseTiers finds the policy's tiers, in `tiers` and in limits by tier, and sizes every limit for each.
func (p *domainParser) parseTiers(node yamlread.Node) {
	p.multipliers = map[string]float64{descriptors.StandardTier: 1}
	for _, tier := range p.tiersInLimits() {
		p.multipliers[tier] = 1
	}
	p.parseMultipliers(node)
	for _, class := range p.classes {
		if class.tiered && !node.Present() {
			class.fields.Forbid("the policy has no tiers: to multiply by", "tiered")
		}
		for _, limit := range class.limits {
			limit.Amounts = map[string]descriptors.Amount{}
			for tier := range p.multipliers {
				limit.Amounts[tier] = p.amountOf(class, limit, tier)
				checkReserveFits(limit, tier)
			}
		}
	}
	p.rankTiers()
}

// tiersInLimits has a tier once for each limit that names it.
func (p *domainParser) tiersInLimits() []string {
	var tiers []string
	for _, class := range p.classes {
		for _, limit := range class.limits {
			tiers = slices.AppendSeq(tiers, maps.Keys(limit.byTier))
		}
	}
	return tiers
}

func (p *domainParser) parseMultipliers(node yamlread.Node) {
	anyMultiplies := false
	for _, tier := range node.Pairs() {
		multiplier := tier.Value.Required("10").Factor()
		if tier.Name == descriptors.StandardTier && multiplier != 1 {
			tier.Value.Errorf("the standard tier gets the limits as written: remove it, or write 1")
		}
		p.multipliers[parseName(tier.Key)] = multiplier
		anyMultiplies = anyMultiplies || multiplier != 1
	}
	isTiered := func(class *classDraft) bool { return class.tiered }
	if anyMultiplies && !slices.ContainsFunc(p.classes, isTiered) {
		node.Errorf("no class uses these tiers: add tiered: true to a class, or remove them")
	}
}

func (p *domainParser) amountOf(class *classDraft, limit *limitDraft, tier string) descriptors.Amount {
	source := cmp.Or(limit.base, limit)
	amount := source.writtenFor(tier)
	factor := cmp.Or(limit.times, 1)
	if class.tiered && !limit.InFlight() {
		factor *= p.multipliers[tier]
	}
	if limit.Spec.Algorithm == store.TokenBucket {
		amount.Burst = limit.scale(cmp.Or(source.burst, amount.Limit), factor, tier)
	}
	amount.Limit = limit.scale(amount.Limit, factor, tier)
	return amount
}

// writtenFor is the size before any multiplier.
func (l *limitDraft) writtenFor(tier string) descriptors.Amount {
	if l.byTier == nil {
		return l.flat
	}
	amount, given := l.byTier[tier]
	if !given {
		l.fields.Get("limit").Errorf("this limit has no number for the tier %s: add one, or unlimited", tier)
	}
	return amount
}

// scale rounds down.
func (l *limitDraft) scale(size int64, factor float64, tier string) int64 {
	// In floating point 100 × 0.29 is a little under 29.
	const roundingSlack = 1 + 1e-15
	scaled := math.Floor(float64(size) * factor * roundingSlack)
	vanishes := scaled == 0 && size > 0
	if vanishes || scaled > float64(store.MaxAmount) {
		l.fields.Errorf("for the tier %s this limit comes to %.0f: keep it from 1 to 10^12 after multipliers",
			tier, scaled)
		return 0
	}
	return int64(scaled)
}

// rankTiers orders tiers by the product of all their limits, which it takes as a sum of logarithms.
func (p *domainParser) rankTiers() {
	generosity := map[string]float64{}
	for _, class := range p.classes {
		for _, limit := range class.limits {
			for tier, amount := range limit.Amounts {
				generosity[tier] += logarithmOf(amount)
			}
		}
	}
	ranked := slices.SortedFunc(maps.Keys(p.multipliers), func(a, b string) int {
		return cmp.Or(cmp.Compare(generosity[a], generosity[b]), cmp.Compare(a, b))
	})
	p.policy.Tiers = []string{descriptors.StandardTier}
	p.engine.TierRanks = map[string]int{}
	for rank, tier := range ranked {
		p.engine.TierRanks[tier] = rank
		if tier != descriptors.StandardTier {
			p.policy.Tiers = append(p.policy.Tiers, tier)
		}
	}
}

func logarithmOf(amount descriptors.Amount) float64 {
	const aboveAnyLimit = 10 * store.MaxAmount
	if amount.Unlimited {
		return math.Log1p(float64(aboveAnyLimit))
	}
	return math.Log1p(float64(amount.Limit))
}
