package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"envoy-rls/internal/display"
	"envoy-rls/internal/tuning/scenario"
)

type scenarioResult struct {
	Name     string   `json:"name"`
	Place    string   `json:"place"`
	Passed   bool     `json:"passed"`
	Failures []string `json:"failures,omitempty"`
}

func newTestCommand() *cobra.Command {
	var policyPath string
	var out output
	command := &cobra.Command{
		Use:   "test FILE...",
		Short: "Run scenarios against a policy, on simulated time",
		Long: `Run scenarios against a policy, on simulated time. A file of scenarios looks like this:

  policy: policy.yaml
  scenarios:
    - name: a user gets 100 a minute
      steps:
        - { request: GET /items, as: { sub: alice }, times: 101, expect: { allowed: 100, retry_after: 60 } }
        - { request: GET /items, as: { sub: alice }, at: 1m, expect: allowed }

A step may also have every, cost, body, tool_calls, tool and response. See docs/tuning.md.`,
		Example: "  envoy-rls test examples/scenarios/*.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: work(func(command *cobra.Command, paths []string) error {
			results, failed, err := runScenarios(command.Context(), paths, policyPath)
			if err == nil {
				err = show(&out, results, printScenarioResults)
			}
			if err == nil && failed > 0 {
				err = fmt.Errorf("%s failed", display.Count(failed, "scenario", "scenarios"))
			}
			return err
		}),
	}
	command.Flags().StringVar(&policyPath, "policy", "", "`path` of the policy, in place of the one that each file names")
	out.add(command)
	return command
}

func runScenarios(ctx context.Context, paths []string, policyPath string) (results []scenarioResult, failed int64, err error) {
	progress := startProgress()
	defer progress.stop()
	progress.begin("testing", "scenarios")
	for _, path := range paths {
		scenarios, err := scenario.Load(path, policyPath)
		if err != nil {
			return nil, 0, err
		}
		for _, s := range scenarios {
			result := scenarioResult{Name: s.Name, Place: s.Place.String()}
			for _, failure := range s.Run(ctx) {
				result.Failures = append(result.Failures, failure.String())
			}
			if result.Passed = len(result.Failures) == 0; !result.Passed {
				failed++
			}
			results = append(results, result)
			progress.step()
		}
	}
	return results, failed, nil
}

func printScenarioResults(p *page, results []scenarioResult) {
	passed := 0
	for _, result := range results {
		if result.Passed {
			passed++
			p.linef("ok    %s", result.Name)
			continue
		}
		p.linef("FAIL  %s", result.Name)
		for _, failure := range result.Failures {
			p.linef("      %s", failure)
		}
	}
	p.linef("%d passed, %d failed", passed, len(results)-passed)
}
