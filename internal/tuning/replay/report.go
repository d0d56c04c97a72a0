package replay

import (
	"context"

	"envoy-rls/descriptors"
	"envoy-rls/internal/tuning/accesslog"
	"envoy-rls/internal/tuning/lines"
)

// Subject is a policy to replay.
type Subject struct {
	Set    *descriptors.Set
	Policy *descriptors.Policy
}

// Report is the outcome of a replay.
type Report struct {
	lines.Tally
	*Result
	Comparison *Comparison `json:"compare,omitempty"`
}

// Comparison is the same log under a second policy.
type Comparison struct {
	*Result
	NewlyRefused int64 `json:"newly_refused"`
	NewlyAllowed int64 `json:"newly_allowed"`
}

// Run replays the log under subject, and under other if that is set. It calls progress for each request.
func Run(ctx context.Context, log *accesslog.Log, subject Subject, other *Subject, progress func()) (*Report, error) {
	report := &Report{Tally: log.Tally}
	first := newReplay(subject, log)
	var second *replay
	if other != nil {
		second, report.Comparison = newReplay(*other, log), &Comparison{}
	}
	err := log.InOrder(func(record accesslog.Record) {
		progress()
		passes := first.send(ctx, record)
		switch {
		case second == nil || second.send(ctx, record) == passes:
		case passes:
			report.Comparison.NewlyRefused++
		default:
			report.Comparison.NewlyAllowed++
		}
	})
	if report.Result = first.finish(ctx); second != nil {
		report.Comparison.Result = second.finish(ctx)
	}
	return report, err
}
