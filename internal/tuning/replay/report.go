// Package replay runs an access log against a policy, and measures what callers use and who would be refused.
//
// Start with Run, in report.go.
package replay

import (
	"context"

	"envoy-rls/descriptors"
	"envoy-rls/internal/tuning/accesslog"
	"envoy-rls/internal/tuning/lines"
)

// Policies are those to replay a log under. Each must have a Chain.
type Policies struct {
	First *descriptors.Policy
	// Second is to be compared with First. It may be nil.
	Second *descriptors.Policy
}

// Report is what a replay finds. Its own Result is that of the first policy.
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

// Run replays a log that is read to its end. It calls progress for each request.
func Run(ctx context.Context, log *accesslog.Log, policies Policies, progress func()) (*Report, error) {
	if policies.Second != nil {
		return compare(ctx, log, policies, progress)
	}
	r := newReplay(policies.First, log)
	err := log.InOrder(func(record accesslog.Record) {
		progress()
		r.send(ctx, record)
	})
	return &Report{Tally: log.Tally, Result: r.finish(ctx)}, err
}

func compare(ctx context.Context, log *accesslog.Log, policies Policies, progress func()) (*Report, error) {
	first := newReplay(policies.First, log)
	second := newReplay(policies.Second, log)
	comparison := &Comparison{}
	err := log.InOrder(func(record accesslog.Record) {
		progress()
		passesFirst := first.send(ctx, record)
		passesSecond := second.send(ctx, record)
		switch {
		case passesFirst && !passesSecond:
			comparison.NewlyRefused++
		case passesSecond && !passesFirst:
			comparison.NewlyAllowed++
		}
	})
	comparison.Result = second.finish(ctx)
	return &Report{Tally: log.Tally, Result: first.finish(ctx), Comparison: comparison}, err
}
