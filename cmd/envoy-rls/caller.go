package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

// This file has what inspect and reset share. Both work on one caller's buckets in a shared store.

const callerHelp = "Give the entries that name the caller, such as sub, token_id, client_id, org_id or ip. " +
	`With path or route_class
only that class is meant, and otherwise all. Give all that the caller's requests have: under
"per: token_id or sub", a token with an id is counted by that id, and sub alone does not find it.

The store's flags must be those of serve, --key-secret included.`

type bucketState struct {
	Class string `json:"class"`
	Name  string `json:"name"`
	Owner string `json:"owner"`
	// Limit and Remaining are nil for an unlimited bucket.
	Limit     *int64 `json:"limit"`
	Used      int64  `json:"used"`
	Remaining *int64 `json:"remaining"`
	// ResetSeconds is the time until some usage returns.
	ResetSeconds int64 `json:"reset_seconds"`
	Shadow       bool  `json:"shadow,omitempty"`
	// UnlessWith names the entries that would have picked another bucket.
	UnlessWith []string `json:"unless_with,omitempty"`
}

// callerAction returns the buckets that it has worked on, as they were before.
type callerAction func(context.Context, *limiter.Limiter, *descriptors.Request) (descriptors.Plan, error)

// makeCallerCommand gives a command its flags, and has it take the action on the caller whom its arguments name.
func makeCallerCommand(command *cobra.Command, action callerAction, printText func(*printer, []bucketState)) {
	var f callerFlags
	f.policy.add(command)
	f.output.add(command)
	f.store.add(command)
	command.Args = cobra.MinimumNArgs(1)
	command.RunE = markFailures(func(command *cobra.Command, arguments []string) error {
		states, err := f.act(command.Context(), action, arguments)
		if err != nil {
			return err
		}
		return show(f.output, states, printText)
	})
}

type callerFlags struct {
	policy policyFlags
	store  storeFlags
	output outputFlags
}

func (f *callerFlags) act(ctx context.Context, action callerAction, arguments []string) ([]bucketState, error) {
	policy, err := f.policy.loadOne()
	if err != nil {
		return nil, err
	}
	entries, err := parseEntries(policy, arguments)
	if err != nil {
		return nil, err
	}
	shared, err := f.store.openShared()
	if err != nil {
		return nil, err
	}
	defer shared.Close()

	set := descriptors.NewSet([]*descriptors.Policy{policy}, nil)
	l := limiter.New(set, limiter.Options{Store: shared})
	plan, err := action(ctx, l, descriptors.NewRequest(policy.Domain, entries))
	if err != nil {
		return nil, storeFailure(err)
	}
	if len(plan.Buckets) == 0 {
		return nil, errors.New("these entries name no caller's bucket; explain shows what each limit needs")
	}
	var states []bucketState
	for _, b := range plan.Buckets {
		owner := policy.Engine.DescribeOwner(&plan.Caller, &b)
		states = append(states, stateOf(&b, owner))
	}
	return states, nil
}

func stateOf(b *descriptors.Bucket, owner string) bucketState {
	state := bucketState{
		Class:        b.Limit.ClassName(),
		Name:         b.Limit.Name,
		Owner:        owner,
		Used:         b.State.Used,
		ResetSeconds: limiter.CeilSeconds(b.ResetIn()),
		Shadow:       b.Limit.Shadow,
		UnlessWith:   preferredEntries(b),
	}
	if !b.Amount.Unlimited {
		state.Limit = new(b.Capacity())
		state.Remaining = new(b.Remaining())
	}
	return state
}

// preferredEntries come before the bucket's own in its limit: token_id, for sub under "per: token_id or sub".
func preferredEntries(b *descriptors.Bucket) []string {
	per := b.Limit.Per
	position := slices.Index(per.Names, b.Owner.Kind)
	if per.Both || position < 0 {
		return nil
	}
	return per.Names[:position]
}

// printOtherBuckets warns that the caller may be counted under an entry that was not given.
func printOtherBuckets(p *printer, states []bucketState) {
	var entries []string
	for _, s := range states {
		entries = append(entries, s.UnlessWith...)
	}
	if len(entries) == 0 {
		return
	}
	slices.Sort(entries)
	entries = slices.Compact(entries)
	p.linef("Requests that have %s are counted by that. Give it to see their buckets.", strings.Join(entries, " or "))
}
