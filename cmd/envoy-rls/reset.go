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
	command := &cobra.Command{
		Use:   "reset --policy PATH --redis-url URL ENTRY=VALUE...",
		Short: "Clear one caller's buckets",
		Long: "Clear the buckets that inspect shows for the same entries, except those with per: all.\n\n" +
			callerHelp,
		Example: "  envoy-rls reset --policy policy.yaml --redis-url redis://127.0.0.1:6379 sub=alice route_class=api",
	}
	makeCallerCommand(command, reset, printCleared)
	return command
}

// reset returns once no replica can repeat a refusal that it remembers from before.
func reset(ctx context.Context, l *limiter.Limiter, r *descriptors.Request) (descriptors.Plan, error) {
	plan, err := l.Reset(ctx, r)
	if err == nil {
		time.Sleep(redis.RefusalLife)
	}
	return plan, err
}

func printCleared(p *printer, states []bucketState) {
	isUnused := func(s bucketState) bool { return s.Used == 0 }
	cleared := slices.DeleteFunc(slices.Clone(states), isUnused)
	if len(cleared) == 0 {
		p.linef("Nothing was used. If that surprises you, check that --key-secret and --key-prefix are the service's.")
	} else {
		p.row("CLASS", "BUCKET", "WHOSE", "CLEARED")
	}
	for _, s := range cleared {
		p.row(s.Class, s.Name, s.Owner, display.Number(s.Used))
	}
	printOtherBuckets(p, states)
}
