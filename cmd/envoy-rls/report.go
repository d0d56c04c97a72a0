package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/internal/display"
	"envoy-rls/internal/tuning/summary"
)

func newReportCommand() *cobra.Command {
	var reader summary.Reader
	var top uint16
	var out output
	command := &cobra.Command{
		Use:     "report [EVENTS...]",
		Short:   "Sum up files of events",
		Long:    "Sum up the events that serve wrote, from files (also .gz) or from standard input. Damped lines count in full.",
		Example: "  envoy-rls report events.jsonl --since 24h",
		RunE: work(func(_ *cobra.Command, paths []string) error {
			progress := startProgress()
			err := readInputs(paths, progress, reader.Add)
			if progress.stop(); err != nil {
				return err
			}
			s := reader.Summary(int(top))
			if s.Read == 0 && s.Unreadable > 0 {
				return nothingRead(s.Tally, "events")
			}
			return show(&out, s, printSummary)
		}),
	}
	command.Flags().Var(timeFlag{&reader.Since}, "since", "start, as 2027-01-31, 2027-01-31T12:00:00Z, or an age such as 24h or 7d")
	command.Flags().Var(timeFlag{&reader.Until}, "until", "end, in the same forms")
	command.Flags().Uint16Var(&top, "top", 10, "how many actors and tools to list")
	out.add(command)
	return command
}

type timeFlag struct{ value *time.Time }

func (timeFlag) Type() string   { return "time" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) (err error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if *f.value, err = time.Parse(layout, text); err == nil {
			return nil
		}
	}
	age, err := descriptors.ParseDuration(text)
	if err != nil {
		return errors.New("write a date, a time with its zone, or an age such as 24h")
	}
	*f.value = time.Now().Add(-age)
	return nil
}

func printSummary(p *page, s summary.Summary) {
	if s.From.IsZero() {
		p.linef("No events in this span.")
	} else {
		p.linef("%s from %s to %s UTC.", display.Count(s.Refused, "refusal", "refusals"), s.From.UTC().Format(timeLayout), s.To.UTC().Format(timeLayout))
	}
	p.unreadable(s.Tally)
	section := func(groups []summary.Group, cells func(summary.Group) []string, title string, columns ...string) {
		if len(groups) > 0 {
			p.blank()
			p.row(append([]string{title, "DOMAIN"}, columns...)...)
		}
		for _, group := range groups {
			p.row(append([]string{display.Number(group.Count), group.Domain}, cells(group)...)...)
		}
	}
	class := func(g summary.Group) []string { return []string{g.Class} }
	limit := func(g summary.Group) []string { return []string{g.Class, g.LimitName, g.Tier, g.IdentityKind} }
	section(s.Refusals, func(g summary.Group) []string { return append(limit(g), strconv.Itoa(g.HTTPStatus)) },
		"REFUSED", "CLASS", "LIMIT", "TIER", "IDENTITY", "STATUS")
	section(s.ShadowRefusals, limit, "SHADOW REFUSED", "CLASS", "LIMIT", "TIER", "IDENTITY")
	section(s.Actors, func(g summary.Group) []string { return []string{g.UserID, g.OrgID, g.ClientID} }, "MOST REFUSED", "USER", "ORG", "CLIENT")
	section(s.AuthFailures, class, "AUTH FAILED", "CLASS")
	section(s.IdentityMissing, class, "IDENTITY MISSING", "CLASS")
	section(s.ToolCalls, func(g summary.Group) []string { return []string{g.ToolName} }, "TOOL CALLS", "TOOL")
	section(s.Degradations, func(g summary.Group) []string { return []string{g.Reason} }, "DEGRADED", "REASON")
	section(s.Losses, func(g summary.Group) []string { return []string{g.Class, g.LimitName, string(g.Kind), g.Reason} },
		"LOST", "CLASS", "LIMIT", "EVENT", "REASON")
	if len(s.FailOpenPeriods) > 0 {
		p.blank()
		p.row("FAILED OPEN", "FROM", "TO")
	}
	for _, period := range s.FailOpenPeriods {
		p.row(display.Number(period.Requests), period.From.Format(timeLayout), period.To.Format(timeLayout))
	}
}
