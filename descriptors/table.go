package descriptors

import "envoy-rls/store"

// TableRow is one limit with its size for each tier.
type TableRow struct {
	Class     string    `json:"class"`
	Name      string    `json:"name"`
	Per       string    `json:"per"`
	OnlyWith  string    `json:"only_with,omitempty"`
	Counts    string    `json:"counts,omitempty"`
	Algorithm Algorithm `json:"algorithm,omitempty"`
	Window    string    `json:"window,omitempty"`
	Shadow    bool      `json:"shadow,omitempty"`
	// Limits is by tier, with null for unlimited.
	Limits map[string]*int64 `json:"limits"`
	Bursts map[string]int64  `json:"bursts,omitempty"`
}

// Table has a row for each limit of each class.
func (p *Policy) Table() (rows []TableRow) {
	for _, class := range p.Classes {
		for _, l := range class.Limits {
			row := TableRow{
				Class: class.Name, Name: l.Name, Per: l.Per.String(), OnlyWith: l.OnlyWith, Counts: l.Counts, Shadow: l.Shadow,
				Limits: map[string]*int64{}, Bursts: map[string]int64{},
			}
			if l.Rule.Window != 0 {
				row.Algorithm, row.Window = l.Algorithm(), l.Window()
			}
			for tier, amount := range l.amounts {
				if row.Limits[tier] = &amount.Limit; amount.Unlimited {
					row.Limits[tier] = nil
				} else if l.Rule.Algorithm == store.TokenBucket {
					row.Bursts[tier] = amount.Burst
				}
			}
			rows = append(rows, row)
		}
	}
	return rows
}
