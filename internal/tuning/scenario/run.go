package scenario

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"envoy-rls/internal/limiter"
	"envoy-rls/internal/tuning/simulate"
	"envoy-rls/internal/yamlread"
	"envoy-rls/rls/reply"
	"envoy-rls/store"
)

// outcome is what a step's requests came to.
type outcome struct {
	results map[limiter.Result]int64
	last    *limiter.Decision
}

// measure is something that a step can expect. Counts are over all its requests, and the rest is of the last.
type measure struct {
	number func(outcome) int64
	text   func(outcome) string
}

var measures = map[string]measure{
	"allowed": {number: func(o outcome) int64 {
		return o.results[limiter.ResultAllowed] + o.results[limiter.ResultShadowRefused]
	}},
	"refused":        {number: func(o outcome) int64 { return o.results[limiter.ResultRefused] }},
	"shadow_refused": {number: func(o outcome) int64 { return o.results[limiter.ResultShadowRefused] }},
	"limit":          {number: func(o outcome) int64 { return o.last.Quota.Limit }},
	"remaining":      {number: func(o outcome) int64 { return o.last.Quota.Remaining }},
	"retry_after":    {number: func(o outcome) int64 { return limiter.CeilSeconds(o.last.RetryAfter) }},
	"status":         {number: func(o outcome) int64 { return int64(reply.Status(o.last)) }},
	"class":          {text: func(o outcome) string { return o.last.ClassName() }},
	"tier":           {text: func(o outcome) string { return o.last.Caller.Tier }},
	"reason":         {text: func(o outcome) string { return string(o.last.Reason) }},
	"limit_name": {text: func(o outcome) string {
		if o.last.Refusing != nil {
			return o.last.Refusing.Limit.Name
		}
		return o.last.Quota.Name
	}},
}

type expectation struct {
	place      yamlread.Place
	name, want string
}

func parseExpectations(node yamlread.Node, times int64) (expectations []expectation) {
	if node.Present() && !node.IsMap() {
		return []expectation{{node.Place(), yamlread.Choice(node, "allowed", "allowed", "refused"), strconv.FormatInt(times, 10)}}
	}
	names := slices.Sorted(maps.Keys(measures))
	fields := node.Fields(names...)
	for _, name := range names {
		if !fields.Has(name) {
			continue
		}
		value := fields.Get(name).Required("1")
		want, _ := value.Word()
		if measures[name].number != nil {
			want = strconv.FormatInt(value.Int(0, store.MaxAmount), 10)
		}
		expectations = append(expectations, expectation{value.Place(), name, want})
	}
	return expectations
}

// Run returns the expectations that do not hold, each at its line.
func (s *Scenario) Run(ctx context.Context) (failures yamlread.Mistakes) {
	gateway := simulate.New(s.set, s.policy, simulate.Options{})
	for _, step := range s.steps {
		o := outcome{results: map[limiter.Result]int64{}}
		for i := range step.times {
			o.last = gateway.Send(ctx, step.at.Add(time.Duration(i)*step.every), &step.call)
			o.results[o.last.Result]++
		}
		for _, e := range step.expectations {
			if got := measures[e.name].of(o); got != e.want {
				failures = append(failures, yamlread.Mistake{Place: e.place, Message: fmt.Sprintf(
					"%s is %s, not %s (the last request: %s)", e.name, cmp.Or(got, "none"), e.want, describe(o))})
			}
		}
	}
	return failures
}

func (m measure) of(o outcome) string {
	if m.text != nil {
		return m.text(o)
	}
	return strconv.FormatInt(m.number(o), 10)
}

func describe(o outcome) string {
	text := string(o.last.Reason)
	if class := o.last.ClassName(); class != "" {
		text += " in the class " + class
	}
	if limit := measures["limit_name"].text(o); limit != "" {
		text += ", limit " + limit
	}
	return text
}
