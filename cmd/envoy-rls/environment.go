package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// readEnvironment fills the flags that the command line leaves unset: --redis-url from ENVOY_RLS_REDIS_URL.
func readEnvironment(flags *pflag.FlagSet) error {
	for _, name := range unsetFlags(flags) {
		variable := "ENVOY_RLS_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		value := os.Getenv(variable)
		// ENVOY_RLS_VERSION is likely to hold the tag of an image, and not to ask for --version.
		if value == "" || name == "version" {
			continue
		}
		if err := flags.Set(name, value); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}

// unsetFlags takes a secret and its file for one setting: with --key-secret-file, --key-secret counts as set too.
func unsetFlags(flags *pflag.FlagSet) []string {
	settingOf := func(flag *pflag.Flag) string { return strings.TrimSuffix(flag.Name, fileSuffix) }
	isSet := map[string]bool{}
	flags.Visit(func(flag *pflag.Flag) { isSet[settingOf(flag)] = true })

	var names []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if !isSet[settingOf(flag)] {
			names = append(names, flag.Name)
		}
	})
	return names
}
