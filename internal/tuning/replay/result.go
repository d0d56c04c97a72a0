package replay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/limiter"
	"envoy-rls/store"
)

// RefusedInWords does not pass a lower bound off as the whole.
func (r *Result) RefusedInWords() string {
	switch {
	case r.Unmeasured == int64(len(r.Rows)) && r.Unmeasured > 0:
		return "unknown"
	case r.Unmeasured > 0:
		return "at least " + display.Number(r.Refused)
	default:
		return display.Number(r.Refused)
	}
}

// Result is what a log comes to under one policy.
type Result struct {
	Domain        string    `json:"domain"`
	From          time.Time `json:"from"`
	To            time.Time `json:"to"`
	Requests      int64     `json:"requests"`
	Refused       int64     `json:"refused"`
	ShadowRefused int64     `json:"shadow_refused"`
	Unmatched     int64     `json:"unmatched"`
	// Unmeasured counts the limits that the log says too little about. They refuse nothing here.
	Unmeasured int64    `json:"unmeasured_limits"`
	Notes      []string `json:"notes,omitempty"`
	Rows       []Row    `json:"limits"`
}

// Row is one limit. A limit that differs by tier has one for each tier in the log.
type Row struct {
	Class  string `json:"class"`
	Name   string `json:"name"`
	Tier   string `json:"tier,omitempty"`
	Shadow bool   `json:"shadow,omitempty"`
	// Limit is the burst of a token bucket, to which the figures then refer.
	Limit int64 `json:"limit"`
	// Missing names the fields that the limit reads and the log lacks.
	Missing []string `json:"log_lacks,omitempty"`
	// Figures is nil when the limit cannot do without those.
	*Figures
}

// Figures is what a limit's callers did. Peaks are of what they asked for, refused or not.
type Figures struct {
	Callers         int64 `json:"callers"`
	Median          int64 `json:"peak_median"`
	P99             int64 `json:"peak_p99"`
	Max             int64 `json:"peak_max"`
	RefusedRequests int64 `json:"refused_requests"`
	RefusedCallers  int64 `json:"refused_callers"`
	// Sufficient is the smallest limit that would refuse none.
	Sufficient int64 `json:"smallest_limit_refusing_none"`
	// peaks is ascending.
	peaks []int64
}

func (r *replay) finish(ctx context.Context) *Result {
	r.demanded.SettleUntil(ctx, r.last.Add(store.MaxWindow))
	result := &Result{
		Domain: r.policy.Domain, From: r.first.UTC(), To: r.last.UTC(), Requests: r.log.Read, Unmatched: r.unmatched,
		Refused: r.results[limiter.ResultRefused], ShadowRefused: r.results[limiter.ResultShadowRefused], Notes: r.notes(),
	}
	listed := map[string]bool{}
	for _, class := range r.policy.Classes {
		for _, limit := range class.Limits {
			if !listed[limit.Spec.Name] {
				listed[limit.Spec.Name] = true
				result.Rows = append(result.Rows, r.rowsOf(class, limit)...)
			}
		}
	}
	for _, row := range result.Rows {
		if row.Figures == nil {
			result.Unmeasured++
		}
	}
	if result.Unmeasured > 0 {
		result.Notes = append(result.Notes, "The log says too little about "+display.Count(result.Unmeasured, "limit", "limits")+", so more may be refused than is shown.")
	}
	return result
}

func (r *replay) rowsOf(class *descriptors.Class, limit *descriptors.Limit) (rows []Row) {
	missing, measurable := r.lacks(class, limit)
	for _, tier := range r.policy.Tiers {
		amount := limit.Amounts[tier]
		row := Row{
			Class: class.Name, Name: limit.Name, Tier: rowTier(r.policy, limit, tier), Shadow: limit.Shadow,
			Limit: cmp.Or(amount.Burst, amount.Limit), Missing: missing,
		}
		uses := r.uses[rowKey{limit.Spec.Name, row.Tier}]
		if amount.Unlimited || tier != descriptors.StandardTier && (row.Tier == "" || len(uses) == 0 || !measurable) {
			continue
		}
		if limit.Shared != "" {
			row.Class = "(shared)"
		}
		if measurable {
			row.Figures = figuresOf(uses)
		}
		rows = append(rows, row)
	}
	return rows
}

func figuresOf(uses map[uint64]use) *Figures {
	f := &Figures{Callers: int64(len(uses))}
	for _, u := range uses {
		f.peaks = append(f.peaks, u.peak)
		f.Sufficient = max(f.Sufficient, u.needed)
		f.RefusedRequests += u.refused
		f.RefusedCallers += min(u.refused, 1)
	}
	if slices.Sort(f.peaks); len(f.peaks) > 0 {
		// By nearest rank, so that each figure is some caller's.
		percentile := func(p int) int64 { return f.peaks[(len(f.peaks)*p+99)/100-1] }
		f.Median, f.P99, f.Max = percentile(50), percentile(99), percentile(100)
	}
	return f
}

func (r *replay) notes() (notes []string) {
	if !r.logHasClaims() && len(r.policy.Chain.Identity.Issuers) > 0 {
		notes = append(notes, "The log has no claims, so every request counts as anonymous. `generate envoy --access-log` writes them.")
	} else if len(r.policy.Tiers) > 1 && !r.log.Has(descriptors.EntryTrustTier) {
		notes = append(notes, "The log lacks trust_tier, so only `callers` gives anyone a tier.")
	}
	if r.withoutAddress > 0 {
		notes = append(notes, "Left out of the limits by address, for lack of one: "+display.Count(r.withoutAddress, "request", "requests")+".")
	}
	if !r.log.Has(descriptors.EntryMethod) {
		notes = append(notes, "The log lacks method, so routes that name one match nothing.")
	}
	return notes
}
