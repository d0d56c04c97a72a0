// Command envoy-rls is a rate-limit service for Envoy and Istio, with the tools to set it up and tune it.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"envoy-rls/internal/display"
	"envoy-rls/internal/telemetry/events"
	"envoy-rls/internal/yamlread"
)

const exitFailed, exitUsage = 1, 2

func main() {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	command, err := newRootCommand().ExecuteC()
	status := printError(command, err)
	logs, queued := command.ErrOrStderr().(*events.LogQueue)
	if queued {
		logs.Close()
	}
	if err != nil {
		os.Exit(status)
	}
}

// printError returns the exit status that goes with the error.
func printError(command *cobra.Command, err error) (status int) {
	if err == nil {
		return 0
	}
	stderr := command.ErrOrStderr()
	if mistakes, ok := errors.AsType[yamlread.Mistakes](err); ok {
		fmt.Fprintln(stderr, mistakes)
	} else {
		fmt.Fprintln(stderr, "envoy-rls:", display.Text(strings.Join(strings.Fields(err.Error()), " ")))
	}
	if _, failed := errors.AsType[failure](err); failed {
		return exitFailed
	}
	fmt.Fprintf(stderr, "See '%s --help'.\n", command.CommandPath())
	return exitUsage
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "envoy-rls",
		Short: "Exact rate limits for Envoy and Istio",
		Long: `Exact rate limits for Envoy and Istio.

Every flag can also be set in the environment: --redis-url is ENVOY_RLS_REDIS_URL.`,
		Example: `  envoy-rls check policy.yaml
  envoy-rls serve --policy policy.yaml --redis-url redis://127.0.0.1:6379
  envoy-rls generate envoy --policy policy.yaml --upstream 127.0.0.1:3000 > envoy.yaml`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return readEnvironment(command.Flags()) },
	}
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	addGroup("Run:", newServeCommand(), newCheckCommand(), newGenerateCommand())
	addGroup("Tune:", newTableCommand(), newExplainCommand(), newTestCommand(), newReplayCommand(), newReportCommand())
	addGroup("Look into the store:", newCountsCommand(), newInspectCommand(), newResetCommand())
	root.AddCommand(newVersionCommand())
	return root
}

// readEnvironment fills the flags that the command line leaves unset.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	// A secret and the file that holds it are one setting.
	typed := map[string]bool{}
	flags.Visit(func(flag *pflag.Flag) { typed[strings.TrimSuffix(flag.Name, "-file")] = true })
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "ENVOY_RLS_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !typed[strings.TrimSuffix(flag.Name, "-file")] && flag.Name != "version" && err == nil {
			if err = flags.Set(flag.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

// failure marks an error of the work itself. Any other error is one of usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// usageError is a mistake in the command line that only the work could find.
type usageError struct{ error }

func usageErrorf(format string, arguments ...any) error {
	return usageError{fmt.Errorf(format, arguments...)}
}

// work adapts a command's body to cobra.
func work(run func(command *cobra.Command, arguments []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, arguments []string) error {
		err := run(command, arguments)
		if _, usage := errors.AsType[usageError](err); err == nil || usage {
			return err
		}
		return failure{err}
	}
}
