package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/limiter"
	"envoy-rls/store/redis"
)

type bucketState struct {
	Class     string `json:"class"`
	Name      string `json:"name"`
	Owner     string `json:"owner"`
	Limit     *int64 `json:"limit"`
	Used      int64  `json:"used"`
	Remaining *int64 `json:"remaining"`
	// ResetSeconds is the time until some usage returns.
	ResetSeconds int64 `json:"reset_seconds"`
	Shadow       bool  `json:"shadow,omitempty"`
	// Unless names the entries that would have picked another bucket.
	Unless []string `json:"unless_with,omitempty"`
}

const callerHelp = `Give the entries that name the caller, such as sub, token_id, client_id, org_id or ip. With path or route_class
only that class is meant, and otherwise all. Give all that the caller's requests have: under
"per: token_id or sub", a token with an id is counted by that id, and sub alone does not find it.

The store's flags must be those of serve, --key-secret included.`

// callerCommand works on one caller's buckets in a shared store.
type callerCommand struct {
	policy policyFlags
	store  storeFlags
	out    output
}

func (c *callerCommand) attach(command *cobra.Command, stage descriptors.Stage, forPeople func(*page, []bucketState)) *cobra.Command {
	c.policy.add(command)
	c.out.add(command)
	c.store.add(command)
	command.Args = cobra.MinimumNArgs(1)
	command.RunE = work(func(command *cobra.Command, arguments []string) error {
		states, err := c.run(command.Context(), stage, arguments)
		if err != nil {
			return err
		}
		return show(&c.out, states, forPeople)
	})
	return command
}

func newInspectCommand() *cobra.Command {
	return new(callerCommand).attach(&cobra.Command{
		Use:     "inspect --policy PATH --redis-url URL ENTRY=VALUE...",
		Short:   "Show what one caller has used",
		Long:    "Show what one caller has used, and charge nothing.\n\n" + callerHelp,
		Example: "  envoy-rls inspect --policy policy.yaml --redis-url redis://127.0.0.1:6379 sub=alice",
	}, descriptors.StageInspect, printBuckets)
}

// run returns the states as they were before any reset.
func (c *callerCommand) run(ctx context.Context, stage descriptors.Stage, arguments []string) ([]bucketState, error) {
	set, policy, err := c.policy.loadOne()
	if err != nil {
		return nil, err
	}
	entries, err := parseEntries(policy, arguments)
	if err != nil {
		return nil, err
	}
	counts, err := c.store.openShared()
	if err != nil {
		return nil, err
	}
	defer counts.Close()
	l := limiter.New(set, limiter.Options{Store: counts})

	var states []bucketState
	seen := map[[2]string]bool{}
	for _, entries := range forEachClass(policy, entries) {
		d := l.Inspect(ctx, requestOf(policy, descriptors.StageInspect, entries))
		if stage == descriptors.StageReset && d.StoreError == nil {
			d.StoreError = l.Inspect(ctx, requestOf(policy, stage, entries)).StoreError
		}
		if d.StoreError != nil {
			return nil, storeFailure(d.StoreError)
		}
		for i, b := range d.Plan.Buckets {
			key := [2]string{b.Spec.Name, b.Owner}
			if !seen[key] && (stage != descriptors.StageReset || d.Plan.Uses[i].Kind != descriptors.PerAll) {
				seen[key], states = true, append(states, stateOf(d, i))
			}
		}
	}
	if stage == descriptors.StageReset {
		// By then no replica repeats a refusal from before the reset.
		time.Sleep(redis.RefusalLife)
	}
	if len(states) == 0 {
		return nil, errors.New("these entries name no caller's bucket; explain shows what each limit needs")
	}
	return states, nil
}

// forEachClass turns entries that name no route into one request for each class.
func forEachClass(policy *descriptors.Policy, entries descriptors.Entries) (requests []descriptors.Entries) {
	if policy.HasRules() || entries.Get(descriptors.EntryPath) != "" || entries.Get(descriptors.EntryRouteClass) != "" {
		return []descriptors.Entries{entries}
	}
	for _, class := range policy.Classes {
		requests = append(requests, append(slices.Clip(entries), descriptors.Entry{Key: descriptors.EntryRouteClass, Value: class.Name}))
	}
	return requests
}

func stateOf(d *limiter.Decision, i int) bucketState {
	use, quota := d.Plan.Uses[i], d.QuotaOf(i)
	state := bucketState{
		Class: use.Class.Name, Name: quota.Name, Owner: d.Plan.Owner(use), Shadow: use.Limit.Shadow,
		Used: d.States[i].Used, ResetSeconds: d.ResetSeconds(quota),
	}
	if at := slices.Index(use.Limit.Per.Names, use.Kind); at > 0 && !use.Limit.Per.Both {
		state.Unless = use.Limit.Per.Names[:at]
	}
	if !use.Limit.Amount(d.Plan.Caller.Tier).Unlimited {
		state.Limit, state.Remaining = &quota.Limit, &quota.Remaining
	}
	return state
}

func printBuckets(p *page, states []bucketState) {
	p.row("CLASS", "BUCKET", "WHOSE", "USED", "LIMIT", "REMAINING", "RESETS IN")
	for _, s := range states {
		limit, remaining := "unlimited", ""
		if s.Limit != nil {
			limit, remaining = display.Number(*s.Limit), display.Number(*s.Remaining)
		}
		p.row(s.Class, markShadow(s.Name, s.Shadow), s.Owner, display.Number(s.Used), limit, remaining, inSeconds(s.ResetSeconds))
	}
	p.otherBuckets(states)
}

// otherBuckets warns that the caller may be counted under an entry that was not given.
func (p *page) otherBuckets(states []bucketState) {
	var entries []string
	for _, s := range states {
		entries = append(entries, s.Unless...)
	}
	if slices.Sort(entries); len(entries) > 0 {
		p.linef("Requests that have %s are counted by that. Give it to see their buckets.", strings.Join(slices.Compact(entries), " or "))
	}
}
