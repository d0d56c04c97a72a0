package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/limiter"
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

// callerAction returns the buckets that it has worked on, as they were before.
type callerAction func(*limiter.Limiter, context.Context, *descriptors.Request) (descriptors.Plan, error)

func (c *callerCommand) attach(command *cobra.Command, action callerAction, forPeople func(*page, []bucketState)) *cobra.Command {
	c.policy.add(command)
	c.out.add(command)
	c.store.add(command)
	command.Args = cobra.MinimumNArgs(1)
	command.RunE = work(func(command *cobra.Command, arguments []string) error {
		states, err := c.run(command.Context(), action, arguments)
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
	}, (*limiter.Limiter).Inspect, printBuckets)
}

func (c *callerCommand) run(ctx context.Context, action callerAction, arguments []string) ([]bucketState, error) {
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

	plan, err := action(l, ctx, descriptors.NewRequest(policy.Domain, entries))
	if err != nil {
		return nil, storeFailure(err)
	}
	if len(plan.Buckets) == 0 {
		return nil, errors.New("these entries name no caller's bucket; explain shows what each limit needs")
	}
	var states []bucketState
	for _, b := range plan.Buckets {
		states = append(states, stateOf(&b, policy.Engine.DescribeOwner(&plan.Caller, &b)))
	}
	return states, nil
}

func stateOf(b *descriptors.Bucket, owner string) bucketState {
	state := bucketState{
		Class: b.Limit.ClassName(), Name: b.Limit.Name, Owner: owner, Shadow: b.Limit.Shadow,
		Used: b.State.Used, ResetSeconds: limiter.CeilSeconds(b.ResetIn()),
	}
	if at := slices.Index(b.Limit.Per.Names, b.Owner.Kind); at > 0 && !b.Limit.Per.Both {
		state.Unless = b.Limit.Per.Names[:at]
	}
	if !b.Amount.Unlimited {
		state.Limit = new(b.Capacity())
		state.Remaining = new(b.Remaining())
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
