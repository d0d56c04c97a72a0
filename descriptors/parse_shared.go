package descriptors

import (
	"maps"
	"reflect"
)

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
	return l.Spec == other.Spec && l.Shadow == other.Shadow && l.OnlyWith == other.OnlyWith && maps.Equal(l.amounts, other.amounts) && reflect.DeepEqual(l.Charge, other.Charge)
}
