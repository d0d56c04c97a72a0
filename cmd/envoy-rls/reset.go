package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/limiter"
	"envoy-rls/store/redis"
)

func newResetCommand() *cobra.Command {
	return new(callerCommand).attach(&cobra.Command{
		Use:     "reset --policy PATH --redis-url URL ENTRY=VALUE...",
		Short:   "Clear one caller's buckets",
		Long:    "Clear the buckets that inspect shows for the same entries, except those with per: all.\n\n" + callerHelp,
		Example: "  envoy-rls reset --policy policy.yaml --redis-url redis://127.0.0.1:6379 sub=alice route_class=api",
	}, reset, printCleared)
}

// reset returns once no replica can repeat a refusal that it remembers from before.
func reset(l *limiter.Limiter, ctx context.Context, r *descriptors.Request) (descriptors.Plan, error) {
	plan, err := l.Reset(ctx, r)
	if err == nil {
		time.Sleep(redis.RefusalLife)
	}
	return plan, err
}

func printCleared(p *page, states []bucketState) {
	defer p.otherBuckets(states)
	states = slices.DeleteFunc(slices.Clone(states), func(s bucketState) bool { return s.Used == 0 })
	if len(states) == 0 {
		p.linef("Nothing was used. If that surprises you, check that --key-secret and --key-prefix are the service's.")
		return
	}
	p.row("CLASS", "BUCKET", "WHOSE", "CLEARED")
	for _, s := range states {
		p.row(s.Class, s.Name, s.Owner, display.Number(s.Used))
	}
}
