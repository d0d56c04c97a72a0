package main

import (
	"testing"

	"github.com/spf13/cobra"
)

// What the commands do is tested on the built binary, in test/e2e/cli.
func TestEveryCommandHasAnExample(t *testing.T) {
	checkExamples(t, newRootCommand())
}

func checkExamples(t *testing.T, parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if command.HasSubCommands() {
			checkExamples(t, command)
		} else if command.Example == "" && command.Name() != "version" {
			t.Errorf("%s has no example", command.CommandPath())
		}
	}
}
