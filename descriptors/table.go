package descriptors

import (
	"cmp"
	"fmt"
	"strings"

	"envoy-rls/internal/display"
	"envoy-rls/store"
)

// TableRow is one limit with its size for each tier.
type TableRow struct {
	Class     string    `json:"class"`
	Name      string    `json:"name"`
	Per       string    `json:"per"`
	OnlyWith  string    `json:"only_with,omitempty"`
	Counts    string    `json:"counts,omitempty"`
	Charge    string    `json:"charge,omitempty"`
	Algorithm Algorithm `json:"algorithm,omitempty"`
	Window    string    `json:"window,omitempty"`
	Shadow    bool      `json:"shadow,omitempty"`
	// Limits is by tier, with null for unlimited.
	Limits map[string]*int64 `json:"limits"`
	Bursts map[string]int64  `json:"bursts,omitempty"`
}

// Counted says in words what uses the limit up.
func (r TableRow) Counted() string { return cmp.Or(r.Counts, r.Charge, "requests") }

// Timing says in words how usage returns.
func (r TableRow) Timing() string {
	if r.Algorithm == AlgorithmInFlight {
		return "at once"
	}
	return strings.TrimSpace(r.Window + " " + string(r.Algorithm))
}

// Size is a tier's limit in words.
func (r TableRow) Size(tier string) string {
	if r.Limits[tier] == nil {
		return unlimited
	}
	if burst := r.Bursts[tier]; burst != 0 {
		return fmt.Sprintf("%s (burst %s)", display.Number(*r.Limits[tier]), display.Number(burst))
	}
	return display.Number(*r.Limits[tier])
}

// String is empty for no charge.
func (c *Charge) String() string {
	switch {
	case c == nil:
		return ""
	case len(c.Statuses) > 0:
		return "status " + strings.Trim(fmt.Sprint(c.Statuses), "[]")
	default:
		return cmp.Or(c.Source.Header, c.Source.Metadata.Key)
	}
}

// Table has a row for each limit of each class.
func (p *Policy) Table() []TableRow {
	rows := []TableRow{}
	for _, class := range p.Classes {
		for _, limit := range class.Limits {
			rows = append(rows, limit.Row(class))
		}
	}
	return rows
}

// Row describes the limit as one of class.
func (l *Limit) Row(class *Class) TableRow {
	row := TableRow{
		Class: class.Name, Name: l.Name, Per: l.Per.String(), OnlyWith: l.OnlyWith, Counts: l.Counts, Shadow: l.Shadow,
		Charge: l.Charge.String(), Limits: map[string]*int64{}, Bursts: map[string]int64{},
	}
	if l.Spec.Window != 0 {
		row.Algorithm, row.Window = l.Algorithm(), l.Window()
	}
	for tier, amount := range l.amounts {
		if row.Limits[tier] = &amount.Limit; amount.Unlimited {
			row.Limits[tier] = nil
		} else if l.Spec.Algorithm == store.TokenBucket {
			row.Bursts[tier] = amount.Burst
		}
	}
	return row
}
