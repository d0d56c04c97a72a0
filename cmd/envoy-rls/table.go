package main

import (
	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
)

type domainTable struct {
	Domain string                 `json:"domain"`
	Tiers  []string               `json:"tiers"`
	Limits []descriptors.TableRow `json:"limits"`
}

func newTableCommand() *cobra.Command {
	var policy policyFlags
	var out output
	command := &cobra.Command{
		Use:     "table --policy PATH",
		Short:   "Show each limit of each class, for each tier",
		Example: "  envoy-rls table --policy examples/policies/saas.yaml",
		Args:    cobra.NoArgs,
		RunE: work(func(*cobra.Command, []string) error {
			_, policies, err := policy.loadAll()
			if err != nil {
				return err
			}
			var tables []domainTable
			for _, p := range policies {
				tables = append(tables, domainTable{p.Domain, p.Tiers, p.Table()})
			}
			return show(&out, tables, printTables)
		}),
	}
	policy.add(command)
	out.add(command)
	return command
}

func printTables(p *page, tables []domainTable) {
	for i, table := range tables {
		if i > 0 {
			p.blank()
		}
		p.linef("Domain %s", table.Domain)
		p.row(append([]string{"CLASS", "NAME", "PER", "COUNTS", "WINDOW"}, table.Tiers...)...)
		for _, row := range table.Limits {
			per := row.Per
			if row.OnlyWith != "" {
				per += ", with " + row.OnlyWith
			}
			cells := []string{row.Class, markShadow(row.Name, row.Shadow), per, row.Counted(), row.Timing()}
			for _, tier := range table.Tiers {
				cells = append(cells, row.Size(tier))
			}
			p.row(cells...)
		}
	}
}

func markShadow(name string, shadow bool) string {
	if shadow {
		return name + " (shadow)"
	}
	return name
}
