package main

import (
	"context"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/limiter"
)

func newInspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "inspect --policy PATH --redis-url URL ENTRY=VALUE...",
		Short:   "Show what one caller has used",
		Long:    "Show what one caller has used, and charge nothing.\n\n" + callerHelp,
		Example: "  envoy-rls inspect --policy policy.yaml --redis-url redis://127.0.0.1:6379 sub=alice",
	}
	makeCallerCommand(command, inspect, printBuckets)
	return command
}

func inspect(ctx context.Context, l *limiter.Limiter, r *descriptors.Request) (descriptors.Plan, error) {
	return l.Inspect(ctx, r)
}

func printBuckets(p *printer, states []bucketState) {
	p.row("CLASS", "BUCKET", "WHOSE", "USED", "LIMIT", "REMAINING", "RESETS IN")
	for _, s := range states {
		limit := descriptors.Unlimited
		remaining := ""
		if s.Limit != nil {
			limit = display.Number(*s.Limit)
			remaining = display.Number(*s.Remaining)
		}
		name := markShadow(s.Name, s.Shadow)
		p.row(s.Class, name, s.Owner, display.Number(s.Used), limit, remaining, formatSeconds(s.ResetSeconds))
	}
	printOtherBuckets(p, states)
}
