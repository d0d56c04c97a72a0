package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// failure is an error of a command's work. Cobra does not mark its own errors, which are all about the command line,
// so it is the others that get a mark.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// usageError is a mistake in the command line that shows only once the work has begun.
type usageError struct{ error }

func usageErrorf(format string, arguments ...any) error {
	return usageError{error: fmt.Errorf(format, arguments...)}
}

// runFunc is the work of a command.
type runFunc = func(command *cobra.Command, arguments []string) error

// markFailures makes a failure of each error of run that is no usageError.
func markFailures(run runFunc) runFunc {
	return func(command *cobra.Command, arguments []string) error {
		err := run(command, arguments)
		_, isUsage := errors.AsType[usageError](err)
		if err == nil || isUsage {
			return err
		}
		return failure{error: err}
	}
}

func exitStatus(err error) int {
	if _, ok := errors.AsType[failure](err); ok {
		return exitFailed
	}
	return exitUsage
}

// printError gives each mistake in a file a line, and any other error one line in all.
func printError(command *cobra.Command, err error) {
	stderr := command.ErrOrStderr()
	if mistakes, ok := errors.AsType[yamlread.Mistakes](err); ok {
		fmt.Fprintln(stderr, mistakes)
	} else {
		oneLine := strings.Join(strings.Fields(err.Error()), " ")
		fmt.Fprintln(stderr, "envoy-rls:", display.Text(oneLine))
	}
	if exitStatus(err) == exitUsage {
		fmt.Fprintf(stderr, "See '%s --help'.\n", command.CommandPath())
	}
}
