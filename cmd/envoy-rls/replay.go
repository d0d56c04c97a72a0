package main

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"envoy-rls/internal/display"
	"envoy-rls/internal/tuning/accesslog"
	"envoy-rls/internal/tuning/replay"
)

type replayFlags struct {
	policy            policyFlags
	comparePath, html string
	out               output
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	command := &cobra.Command{
		Use:   "replay --policy PATH [LOG...]",
		Short: "Run an access log against a policy",
		Long: `Run an access log against a policy: what callers use of each limit, and who would be refused.

It reads Envoy's and Istio's default text formats and JSON lines, in any order, from files (also .gz) or from
standard input. The log of 'generate envoy --access-log' has claims and tool calls too.`,
		Example: `  envoy-rls replay --policy policy.yaml access.log --html peaks.html
  envoy-rls replay --policy policy.yaml --compare stricter.yaml access.log`,
		RunE: work(func(command *cobra.Command, paths []string) error {
			report, err := f.replay(command.Context(), paths)
			if err == nil && f.html != "" {
				err = writeHTML(f.html, report)
			}
			if err != nil {
				return err
			}
			return show(&f.out, report, printReplay)
		}),
	}
	f.policy.add(command)
	command.Flags().StringVar(&f.comparePath, "compare", "", "`path` of a second policy; shows what would change under it")
	command.Flags().StringVar(&f.html, "html", "", "`file` for a page that plots the callers' peaks against each limit")
	f.out.add(command)
	return command
}

func loadSubject(flags policyFlags) (*replay.Subject, error) {
	set, policy, err := flags.loadOne()
	if err != nil {
		return nil, err
	}
	if policy.Chain == nil {
		return nil, usageErrorf("replay needs classes: a log does not say which descriptors your Envoy built for %s", policy.Domain)
	}
	return &replay.Subject{Set: set, Policy: policy}, nil
}

func (f *replayFlags) replay(ctx context.Context, paths []string) (*replay.Report, error) {
	subject, err := loadSubject(f.policy)
	if err != nil {
		return nil, err
	}
	var other *replay.Subject
	if f.comparePath != "" {
		if other, err = loadSubject(policyFlags{f.comparePath, f.policy.domain}); err != nil {
			return nil, err
		}
	}
	progress := startProgress()
	defer progress.stop()
	log := accesslog.New(replay.Fields(subject.Policy, cmp.Or(other, subject).Policy))
	defer log.Close()
	if err := readInputs(paths, progress, log.Add); err != nil {
		return nil, err
	}
	if log.Read == 0 {
		return nil, nothingRead(log.Tally, "requests")
	}
	progress.begin("replaying", "of "+display.Number(log.Read)+" requests")
	return replay.Run(ctx, log, *subject, other, progress.step)
}

func writeHTML(path string, report *replay.Report) error {
	var html bytes.Buffer
	if err := report.WriteHTML(&html); err != nil {
		return err
	}
	return os.WriteFile(path, html.Bytes(), 0o644)
}

func printReplay(p *page, report *replay.Report) {
	p.linef("%s from %s to %s UTC.", display.Count(report.Requests, "request", "requests"), report.From.Format(timeLayout), report.To.Format(timeLayout))
	p.unreadable(report.Tally)
	for _, note := range report.Notes {
		p.linef("%s", note)
	}
	p.linef("Would be refused: %s. Only by a shadow limit: %s. In no class: %s.",
		report.RefusedInWords(), display.Number(report.ShadowRefused), display.Number(report.Unmatched))
	if report.Comparison != nil {
		printComparison(p, report.Rows, report.Comparison)
		return
	}
	p.blank()
	p.row("CLASS", "NAME", "TIER", "LIMIT", "CALLERS", "MEDIAN", "P99", "MAX", "REFUSED", "OF CALLERS", "ENOUGH", "LOG LACKS")
	for _, row := range report.Rows {
		figures := slices.Repeat([]string{"?"}, 7)
		if row.Figures != nil {
			for i, n := range []int64{row.Callers, row.Median, row.P99, row.Max, row.RefusedRequests, row.RefusedCallers, row.Sufficient} {
				if figures[i] = display.Number(n); i > 0 && row.Callers == 0 {
					figures[i] = ""
				}
			}
		}
		names := []string{row.Class, markShadow(row.Name, row.Shadow), row.Tier, display.Number(row.Limit)}
		p.row(append(slices.Concat(names, figures), strings.Join(row.Missing, ", "))...)
	}
	p.blank()
	p.linef("MEDIAN, P99 and MAX are of the callers' peaks in one window. ENOUGH is the smallest limit that refuses none.")
}

func printComparison(p *page, before []replay.Row, after *replay.Comparison) {
	p.linef("Under the second policy: %s, of which %s newly. Newly allowed: %s.",
		after.RefusedInWords(), display.Number(after.NewlyRefused), display.Number(after.NewlyAllowed))
	p.blank()
	p.row("CLASS", "NAME", "TIER", "LIMIT", "REFUSED", "OF CALLERS")
	listed := map[[3]string]bool{}
	for _, row := range slices.Concat(before, after.Rows) {
		key, old, changed := [3]string{row.Class, row.Name, row.Tier}, comparedCells(before, row), comparedCells(after.Rows, row)
		if listed[key] || old == changed && old[1] != "?" {
			continue
		}
		listed[key] = true
		p.row(row.Class, row.Name, row.Tier, old[0]+" -> "+changed[0], old[1]+" -> "+changed[1], old[2]+" -> "+changed[2])
	}
	p.blank()
	p.linef("Limits with the same outcome are left out. ? means that the log lacks what the limit needs.")
}

func comparedCells(rows []replay.Row, like replay.Row) [3]string {
	at := slices.IndexFunc(rows, func(row replay.Row) bool {
		return row.Class == like.Class && row.Name == like.Name && row.Tier == like.Tier
	})
	if at < 0 {
		return [3]string{"none", "0", "0"}
	}
	row := rows[at]
	if row.Figures == nil {
		return [3]string{display.Number(row.Limit), "?", "?"}
	}
	return [3]string{markShadow(display.Number(row.Limit), row.Shadow), display.Number(row.RefusedRequests), display.Number(row.RefusedCallers)}
}
