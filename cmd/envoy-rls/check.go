package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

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
		RunE:    work(check),
	}
}

func check(command *cobra.Command, paths []string) error {
	var all yamlread.Mistakes
	var unreadable []error
	for _, path := range paths {
		set, err := load.Policies(path)
		if mistakes, ok := errors.AsType[yamlread.Mistakes](err); ok {
			all = append(all, mistakes...)
			continue
		} else if err != nil {
			unreadable = append(unreadable, err)
			continue
		}
		for _, warning := range set.Warnings {
			command.PrintErrln("warning:", warning)
		}
		for _, policy := range set.Policies {
			fmt.Fprintln(command.OutOrStdout(), display.Text(fmt.Sprintf("%s: ok, domain %s with %s", path, policy.Domain, policy.Engine.DescribeSize())))
		}
	}
	switch {
	case len(all) == 0:
		return errors.Join(unreadable...)
	case len(unreadable) == 0:
		return all
	default:
		command.PrintErrln(all)
		return errors.Join(unreadable...)
	}
}
