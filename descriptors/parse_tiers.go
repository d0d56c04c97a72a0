package descriptors

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"envoy-rls/internal/yamlread"
	"envoy-rls/store"
)

// resolveTiers finds the policy's tiers, in `tiers` and in limits by tier, and sizes every limit for each.
func (p *policyParser) resolveTiers(node yamlread.Node) {
	p.multipliers = map[string]float64{StandardTier: 1}
	anyTiered, anyMultiplier := false, false
	for _, class := range p.classes {
		anyTiered = anyTiered || class.tiered
		for _, limit := range class.limits {
			for tier := range limit.byTier {
				p.multipliers[tier] = 1
			}
		}
	}
	for _, tier := range node.Pairs() {
		multiplier := tier.Value.Required("10").Factor()
		if tier.Name == StandardTier && multiplier != 1 {
			tier.Value.Errorf("the standard tier gets the limits as written: remove it, or write 1")
		}
		p.multipliers[parseName(tier.Key)], anyMultiplier = multiplier, anyMultiplier || multiplier != 1
	}
	if anyMultiplier && !anyTiered {
		node.Errorf("no class uses these tiers: add tiered: true to a class, or remove them")
	}

	generosity := map[string]float64{}
	for _, class := range p.classes {
		if class.tiered && !node.Present() {
			class.fields.Forbid("the policy has no tiers: to multiply by", "tiered")
		}
		for _, limit := range class.limits {
			limit.amounts = map[string]Amount{}
			for tier := range p.multipliers {
				amount := p.amountOf(class, limit, tier)
				limit.amounts[tier] = amount
				generosity[tier] += amount.logarithm()
			}
		}
	}
	p.rankTiers(generosity)
}

func (p *policyParser) amountOf(class *classDraft, limit *limitDraft, tier string) Amount {
	source, factor := cmp.Or(limit.base, limit), cmp.Or(limit.times, 1)
	amount := source.flat
	if source.byTier != nil {
		var given bool
		if amount, given = source.byTier[tier]; !given {
			source.fields.Get("limit").Errorf("this limit has no number for the tier %s: add one, or unlimited", tier)
		}
	}
	if class.tiered && !limit.InFlight() {
		factor *= p.multipliers[tier]
	}
	scale := func(n int64) int64 {
		// The nudge keeps 100 × 0.29 from rounding down to 28.
		scaled := math.Floor(float64(n) * factor * (1 + 1e-15))
		if scaled > float64(store.MaxAmount) || scaled == 0 && n > 0 {
			limit.fields.Errorf("for the tier %s this limit comes to %.0f: keep it from 1 to 10^12 after multipliers", tier, scaled)
			return 0
		}
		return int64(scaled)
	}
	if limit.Spec.Algorithm == store.TokenBucket {
		amount.Burst = scale(cmp.Or(source.burst, amount.Limit))
	}
	amount.Limit = scale(amount.Limit)
	return amount
}

func (a Amount) logarithm() float64 {
	if a.Unlimited {
		return math.Log1p(float64(10 * store.MaxAmount))
	}
	return math.Log1p(float64(a.Limit))
}

// rankTiers orders tiers by the product of all their limits.
func (p *policyParser) rankTiers(generosity map[string]float64) {
	ranked := slices.SortedFunc(maps.Keys(p.multipliers), func(a, b string) int {
		return cmp.Or(cmp.Compare(generosity[a], generosity[b]), cmp.Compare(a, b))
	})
	p.policy.Tiers, p.policy.tierRank = []string{StandardTier}, map[string]int{}
	for rank, tier := range ranked {
		if p.policy.tierRank[tier] = rank; tier != StandardTier {
			p.policy.Tiers = append(p.policy.Tiers, tier)
		}
	}
}
