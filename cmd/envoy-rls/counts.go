package main

import (
	"context"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/limiter"
	"envoy-rls/internal/telemetry/counters"
	"envoy-rls/store"
)

type classCount struct {
	Domain     string `json:"domain"`
	Class      string `json:"class"`
	Requests   int64  `json:"requests"`
	TTLSeconds int64  `json:"ttl_seconds"`
}

type countsFlags struct {
	policy policyFlags
	store  storeFlags
	output outputFlags
}

func newCountsCommand() *cobra.Command {
	var f countsFlags
	command := &cobra.Command{
		Use:   "counts --policy PATH --redis-url URL",
		Short: "Show each class's requests in its current minute",
		Long: "Show each class's requests over all replicas, passed or refused, " +
			`and the time until the count starts again.

A count starts with a request and lasts a minute. The store's flags must be those of serve, --key-secret included.`,
		Example: "  envoy-rls counts --policy policy.yaml --redis-url redis://127.0.0.1:6379",
		Args:    cobra.NoArgs,
		RunE:    markFailures(f.run),
	}
	f.policy.add(command)
	f.output.add(command)
	f.store.add(command)
	return command
}

func (f *countsFlags) run(command *cobra.Command, _ []string) error {
	policies, err := f.policy.loadAll()
	if err != nil {
		return err
	}
	shared, err := f.store.openShared()
	if err != nil {
		return err
	}
	defer shared.Close()
	counts, err := readCounts(command.Context(), shared, policies)
	if err != nil {
		return storeFailure(err)
	}
	return show(f.output, counts, printCounts)
}

func readCounts(ctx context.Context, shared store.Store, policies []*descriptors.Policy) ([]classCount, error) {
	var counts []classCount
	for _, policy := range policies {
		for _, class := range policy.Classes {
			count, err := counters.Read(ctx, shared, class)
			if err != nil {
				return nil, err
			}
			counts = append(counts, classCount{
				Domain:     policy.Domain,
				Class:      class.Name,
				Requests:   count.Requests,
				TTLSeconds: limiter.CeilSeconds(count.EndsIn),
			})
		}
	}
	return counts, nil
}

func printCounts(p *printer, counts []classCount) {
	p.row("DOMAIN", "CLASS", "REQUESTS", "TTL")
	for _, count := range counts {
		p.row(count.Domain, count.Class, display.Number(count.Requests), formatSeconds(count.TTLSeconds))
	}
}
