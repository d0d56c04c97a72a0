package main

import (
	"github.com/spf13/cobra"

	"envoy-rls/envoy/generate"
)

func newGenerateFiltersCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "filters --policy PATH",
		Short:   "The filters and clusters to paste into an Envoy that you run",
		Example: "  envoy-rls generate filters --policy policy.yaml --rls rls.internal:8081",
	}
	makeGenerator(command, localService, generate.Filters)
	return command
}
