package summary

import (
	"cmp"
	"slices"

	"envoy-rls/internal/telemetry/events"
)

// Group is the events that agree in the fields that are set.
type Group struct {
	events.Event
	Count int64 `json:"count"`
}

// groupCounts adds up groups. Its zero value is ready.
type groupCounts struct {
	counts map[events.Event]int64
}

func (c *groupCounts) add(group events.Event, count int64) {
	if c.counts == nil {
		c.counts = map[events.Event]int64{}
	}
	c.counts[group] += count
}

// all has the largest group first. It is never nil, so that JSON shows an empty list.
func (c *groupCounts) all() []Group {
	groups := make([]Group, 0, len(c.counts))
	for event, count := range c.counts {
		groups = append(groups, Group{Event: event, Count: count})
	}
	slices.SortFunc(groups, largestFirst)
	return groups
}

func (c *groupCounts) largest(most int) []Group {
	groups := c.all()
	return groups[:min(most, len(groups))]
}

// largestFirst orders groups of one size by their fields, so that the same events always give the same summary.
func largestFirst(a, b Group) int {
	return cmp.Or(
		cmp.Compare(b.Count, a.Count),
		cmp.Compare(a.Domain, b.Domain),
		cmp.Compare(a.Class, b.Class),
		cmp.Compare(a.LimitName, b.LimitName),
		cmp.Compare(a.Tier, b.Tier),
		cmp.Compare(a.IdentityKind, b.IdentityKind),
		cmp.Compare(a.Reason, b.Reason),
		cmp.Compare(a.ToolName, b.ToolName),
		cmp.Compare(a.UserID, b.UserID),
		cmp.Compare(a.OrgID, b.OrgID),
		cmp.Compare(a.ClientID, b.ClientID),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.HTTPStatus, b.HTTPStatus),
	)
}
