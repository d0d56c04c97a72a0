// Package summary adds up files of events.
package summary

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/internal/tuning/lines"
)

// periodGap is the silence that ends a period of failing open.
const periodGap = 30 * time.Second

// Summary counts each damped line in full.
type Summary struct {
	lines.Tally
	From            time.Time `json:"from,omitzero"`
	To              time.Time `json:"to,omitzero"`
	Refused         int64     `json:"refused"`
	Refusals        []Group   `json:"refusals"`
	ShadowRefusals  []Group   `json:"shadow_refusals"`
	Actors          []Group   `json:"most_refused_actors"`
	AuthFailures    []Group   `json:"auth_failures"`
	IdentityMissing []Group   `json:"identity_missing"`
	ToolCalls       []Group   `json:"tool_calls"`
	Degradations    []Group   `json:"degradations"`
	// Losses count amounts, not events.
	Losses          []Group  `json:"losses"`
	FailOpenPeriods []Period `json:"fail_open_periods"`
}

// Group is the events that agree in the fields that are set.
type Group struct {
	events.Event
	Count int64 `json:"count"`
}

// Period is a stretch of time in which requests passed uncounted.
type Period struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Requests int64     `json:"requests"`
}

type counts map[events.Event]int64

// Reader gathers the events from Since up to Until. A zero time sets no bound.
type Reader struct {
	Since, Until time.Time

	summary Summary
	// groups is by the list of summary that it will become.
	groups map[*[]Group]counts
	// failedOpen is by Unix second.
	failedOpen map[int64]int64
}

var errNotEvent = errors.New("it is not an event in JSON")

// Add reads one file.
func (r *Reader) Add(name string, input io.Reader) error {
	if r.groups == nil {
		r.groups, r.failedOpen = map[*[]Group]counts{}, map[int64]int64{}
	}
	return r.summary.Each(name, input, func(text []byte) error {
		var line events.Line
		if json.Unmarshal(text, &line) != nil || line.Kind == "" || line.Time.IsZero() || line.Suppressed < 0 {
			return errNotEvent
		}
		if !line.Time.Before(r.Since) && (r.Until.IsZero() || line.Time.Before(r.Until)) {
			r.count(line)
		}
		return nil
	})
}

func (r *Reader) count(line events.Line) {
	s, n := &r.summary, 1+line.Suppressed
	if s.From.IsZero() || line.Time.Before(s.From) {
		s.From = line.Time
	}
	if line.Time.After(s.To) {
		s.To = line.Time
	}
	add := func(list *[]Group, key events.Event) {
		if r.groups[list] == nil {
			r.groups[list] = counts{}
		}
		key.Kind, key.Domain = line.Kind, line.Domain
		r.groups[list][key] += n
	}
	limited := events.Event{Class: line.Class, LimitName: line.LimitName, Tier: line.Tier, IdentityKind: line.IdentityKind, HTTPStatus: line.HTTPStatus}
	switch line.Kind {
	case events.RateLimited:
		switch {
		case line.FailedOpen:
			r.failedOpen[line.Time.Unix()] += n
		case line.Shadow:
			add(&s.ShadowRefusals, limited)
		default:
			s.Refused += n
			if add(&s.Refusals, limited); line.Actor != (events.Actor{}) {
				add(&s.Actors, events.Event{Actor: line.Actor})
			}
		}
	case events.AuthFailed:
		add(&s.AuthFailures, events.Event{Class: line.Class})
	case events.IdentityMissing:
		add(&s.IdentityMissing, events.Event{Class: line.Class})
	case events.ToolCallRequest:
		add(&s.ToolCalls, events.Event{ToolName: line.ToolName})
	case events.ChargeLost, events.RefundLost:
		n = line.Amount
		add(&s.Losses, events.Event{Class: line.Class, LimitName: line.LimitName, Reason: line.Reason})
	case events.ServiceDegraded:
		add(&s.Degradations, events.Event{Reason: line.Reason})
	}
}

// Summary keeps the top actors and tools.
func (r *Reader) Summary(top int) Summary {
	s := &r.summary
	for _, list := range []*[]Group{&s.Refusals, &s.ShadowRefusals, &s.Actors, &s.AuthFailures, &s.IdentityMissing, &s.ToolCalls, &s.Degradations, &s.Losses} {
		*list = r.groups[list].largestFirst()
	}
	s.Actors, s.ToolCalls = s.Actors[:min(top, len(s.Actors))], s.ToolCalls[:min(top, len(s.ToolCalls))]
	s.FailOpenPeriods = []Period{}
	for _, second := range slices.Sorted(maps.Keys(r.failedOpen)) {
		at := time.Unix(second, 0).UTC()
		if n := len(s.FailOpenPeriods); n == 0 || at.Sub(s.FailOpenPeriods[n-1].To) > periodGap {
			s.FailOpenPeriods = append(s.FailOpenPeriods, Period{From: at})
		}
		last := &s.FailOpenPeriods[len(s.FailOpenPeriods)-1]
		last.To, last.Requests = at, last.Requests+r.failedOpen[second]
	}
	return *s
}

func (c counts) largestFirst() []Group {
	groups := make([]Group, 0, len(c))
	for event, count := range c {
		groups = append(groups, Group{event, count})
	}
	names := func(g Group) []string {
		return []string{g.Domain, g.Class, g.LimitName, g.Tier, g.IdentityKind, g.Reason, g.ToolName, g.UserID, g.OrgID, g.ClientID, string(g.Kind)}
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), slices.Compare(names(a), names(b)), cmp.Compare(a.HTTPStatus, b.HTTPStatus))
	})
	return groups
}
