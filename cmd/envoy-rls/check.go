package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
)

func newCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check PATH...",
		Short: "Validate policies",
		Long: `Validate policies, and report every mistake with its place.

Each path is a file, or a folder whose files are loaded together. A file may also be a Kubernetes manifest
that has the policy in a ConfigMap.`,
		Example: "  envoy-rls check policy.yaml\n  helm template deploy/helm/envoy-rls | envoy-rls check /dev/stdin",
		Args:    cobra.MinimumNArgs(1),
		RunE:    markFailures(runCheck),
	}
}

func runCheck(command *cobra.Command, paths []string) error {
	var mistakes yamlread.Mistakes
	var unreadable []error
	for _, path := range paths {
		set, err := load.Policies(path)
		found, hasMistakes := errors.AsType[yamlread.Mistakes](err)
		switch {
		case hasMistakes:
			mistakes = append(mistakes, found...)
		case err != nil:
			unreadable = append(unreadable, err)
		default:
			printValid(command, path, set)
		}
	}
	switch {
	case len(mistakes) == 0:
		return errors.Join(unreadable...)
	case len(unreadable) == 0:
		return mistakes
	default:
		command.PrintErrln(mistakes)
		return errors.Join(unreadable...)
	}
}

func printValid(command *cobra.Command, path string, set *descriptors.Set) {
	for _, warning := range set.Warnings {
		command.PrintErrln("warning:", warning)
	}
	for _, policy := range set.Policies {
		line := fmt.Sprintf("%s: ok, domain %s with %s", path, policy.Domain, policy.Engine.DescribeSize())
		fmt.Fprintln(command.OutOrStdout(), display.Text(line))
	}
}
