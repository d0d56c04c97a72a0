package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
)

type explanation struct {
	Domain string `json:"domain"`
	// Class decides. MatchedClass is the route's, which differs when the anonymous class takes over.
	Class        string                 `json:"class"`
	MatchedClass string                 `json:"matched_class"`
	AlsoClass    string                 `json:"also_class,omitempty"`
	Route        string                 `json:"route,omitempty"`
	Verified     bool                   `json:"verified"`
	Suspended    bool                   `json:"suspended,omitempty"`
	Exempt       bool                   `json:"exempt,omitempty"`
	Tier         string                 `json:"tier"`
	TierSource   descriptors.TierSource `json:"tier_source"`
	Buckets      []explainedBucket      `json:"buckets"`
	Skipped      []skippedLimit         `json:"not_applied"`

	knowsRequests bool
}

type explainedBucket struct {
	Name    string `json:"name"`
	Owner   string `json:"owner"`
	Limit   int64  `json:"limit"`
	Burst   int64  `json:"burst,omitempty"`
	Window  string `json:"window"`
	Charged string `json:"charged"`
	Shadow  bool   `json:"shadow,omitempty"`

	size string
}

type skippedLimit struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

func newExplainCommand() *cobra.Command {
	var flags policyFlags
	var out output
	command := &cobra.Command{
		Use:   "explain --policy PATH ENTRY=VALUE...",
		Short: "Show the class, tier and buckets that one request gets",
		Long: `Show the class, tier and buckets that one request gets, and why other limits do not apply. It reads no store.

Entries are method, path, host, ip, and claims such as sub, token_id, client_id, org_id and trust_tier.
For a file of descriptors, give one descriptor's entries in order.`,
		Example: "  envoy-rls explain --policy policy.yaml method=GET path=/v1/items sub=alice trust_tier=pro",
		Args:    cobra.MinimumNArgs(1),
		RunE: work(func(_ *cobra.Command, arguments []string) error {
			_, policy, err := flags.loadOne()
			if err != nil {
				return err
			}
			entries, err := parseEntries(policy, arguments)
			if err != nil {
				return err
			}
			return show(&out, explain(policy, entries), printExplanation)
		}),
	}
	flags.add(command)
	out.add(command)
	return command
}

func explain(policy *descriptors.Policy, entries descriptors.Entries) explanation {
	var plan descriptors.Plan
	policy.Engine.PlanExplain(descriptors.NewRequest(policy.Domain, entries), &plan)
	name := func(class *descriptors.Class) string { return cmp.Or(class, &descriptors.Class{}).Name }
	caller := plan.Caller
	e := explanation{
		Domain: policy.Domain, Class: name(plan.Class), MatchedClass: name(plan.Matched), AlsoClass: name(plan.AlsoMatched),
		Route: cmp.Or(plan.Route, &descriptors.Route{}).Text, Verified: caller.Verified, Tier: caller.Tier, TierSource: caller.TierSource,
		Suspended: caller.Suspended, Exempt: caller.Exempt,
		Buckets: []explainedBucket{}, Skipped: []skippedLimit{}, knowsRequests: policy.Chain != nil,
	}
	for _, b := range plan.Buckets {
		limit := b.Limit
		row := limit.Row()
		e.Buckets = append(e.Buckets, explainedBucket{
			Name: limit.Name, Owner: policy.Engine.DescribeOwner(&caller, &b), Limit: b.Amount.Limit, Burst: row.Bursts[caller.Tier], Window: row.Timing(),
			Charged: whenCharged(limit), Shadow: limit.Shadow, size: row.Size(caller.Tier),
		})
	}
	for _, skip := range plan.Skipped {
		e.Skipped = append(e.Skipped, skippedLimit{skip.Limit.Name, plan.Why(skip)})
	}
	return e
}

func whenCharged(limit *descriptors.Limit) string {
	switch {
	case limit.InFlight():
		return "until the response ends"
	case limit.Counts != "":
		return "for each " + limit.Counts + " in the body"
	case limit.Charge != nil:
		return "after the response, by " + limit.Charge.String()
	default:
		return "for each request"
	}
}

func printExplanation(p *page, e explanation) {
	p.row("Domain", e.Domain)
	p.row("Class", e.classInWords())
	if e.knowsRequests {
		p.row("Tier", e.Tier+map[descriptors.TierSource]string{
			descriptors.TierByDefault: ", by default", descriptors.TierByClaim: ", from the trust_tier claim", descriptors.TierByCallers: ", from callers",
		}[e.TierSource])
	}
	if e.Suspended {
		p.row("Caller", "suspended by callers: refused on every route")
	} else if e.Exempt {
		p.row("Caller", "exempt by callers: passes uncounted")
	}
	if len(e.Buckets) > 0 {
		p.blank()
		p.row("BUCKET", "WHOSE", "LIMIT", "WINDOW", "CHARGED")
	}
	for _, b := range e.Buckets {
		p.row(markShadow(b.Name, b.Shadow), b.Owner, b.size, b.Window, b.Charged)
	}
	if len(e.Skipped) > 0 {
		p.blank()
		p.row("DOES NOT APPLY", "WHY")
	}
	for _, skipped := range e.Skipped {
		p.row(skipped.Name, skipped.Why)
	}
}

func (e explanation) classInWords() string {
	by := "the route " + e.Route
	if e.Route == "" {
		by = "the route_class entry"
	}
	text := fmt.Sprintf("%s, by %s", e.Class, by)
	switch {
	case e.Class == "":
		return "none matches, so no limit applies"
	case !e.knowsRequests:
		return e.Class
	case e.Class != e.MatchedClass:
		text = fmt.Sprintf("%s, which takes the anonymous requests of %s, by %s", e.Class, e.MatchedClass, by)
	}
	if e.AlsoClass != "" {
		text += "; and " + e.AlsoClass + ", since servers differ on this path"
	}
	return text
}
