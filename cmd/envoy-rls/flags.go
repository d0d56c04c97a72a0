package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/display"
	"envoy-rls/internal/tlsfiles"
)

// choiceFlag takes one of some words.
type choiceFlag[T ~string] struct {
	value   *T
	choices []string
}

func addChoice[T ~string](command *cobra.Command, value *T, name, usage string, choices ...T) {
	flag := choiceFlag[T]{value: value}
	for _, choice := range choices {
		flag.choices = append(flag.choices, string(choice))
	}
	command.Flags().Var(flag, name, usage+": "+strings.Join(flag.choices, ", "))
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(flag.choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f choiceFlag[T]) String() string { return string(*f.value) }

func (choiceFlag[T]) Type() string { return "word" }

func (f choiceFlag[T]) Set(word string) error {
	if word = strings.ToLower(word); !slices.Contains(f.choices, word) {
		return errors.New(display.Suggest(word, f.choices))
	}
	*f.value = T(word)
	return nil
}

// secretFlag is a pair of flags: the secret itself, or a file that holds it.
type secretFlag struct {
	name, value, file string
}

func (s *secretFlag) add(command *cobra.Command, name, usage string) {
	s.name = name
	command.Flags().StringVar(&s.value, name, "", usage)
	command.Flags().StringVar(&s.file, name+"-file", "", "`file` that holds --"+name)
	command.MarkFlagsMutuallyExclusive(name, name+"-file")
}

func (s *secretFlag) given() bool { return s.value != "" || s.file != "" }

// read gives the secret of the moment, so a rotated file needs no restart.
func (s *secretFlag) read() (string, error) {
	if s.file == "" {
		return s.value, nil
	}
	content, err := os.ReadFile(s.file)
	if err != nil {
		return "", fmt.Errorf("--%s-file: %w", s.name, err)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if secret == "" {
		return "", fmt.Errorf("--%s-file: %s is empty", s.name, s.file)
	}
	return secret, nil
}

func addTLSFlags(flags *pflag.FlagSet, files *tlsfiles.Files, prefix, certUsage, caUsage string) {
	flags.StringVar(&files.Cert, prefix+"-tls-cert", "", "PEM `file` of "+certUsage)
	flags.StringVar(&files.Key, prefix+"-tls-key", "", "PEM `file` of that certificate's key")
	flags.StringVar(&files.CA, prefix+"-tls-ca", "", "PEM `file` of "+caUsage)
}

// policyFlags picks the policies that a command works on.
type policyFlags struct {
	path, domain string
}

func (f *policyFlags) addPath(command *cobra.Command) {
	command.Flags().SortFlags = false
	command.Flags().StringVar(&f.path, "policy", "", "`path` of a policy file, or of a folder of them")
	_ = command.MarkFlagRequired("policy")
}

func (f *policyFlags) add(command *cobra.Command) {
	f.addPath(command)
	command.Flags().StringVar(&f.domain, "domain", "", "the domain, when the policy has several")
}

// loadAll returns the set, and its policies or the one that --domain names.
func (f *policyFlags) loadAll() (*descriptors.Set, []*descriptors.Policy, error) {
	set, err := load.Policies(f.path)
	switch {
	case err != nil:
		return nil, nil, err
	case f.domain == "":
		return set, set.Policies, nil
	case set.Domain(f.domain) == nil:
		return nil, nil, usageErrorf("the policy has no domain %q: %s", f.domain, display.Suggest(f.domain, domainsOf(set)))
	default:
		return set, []*descriptors.Policy{set.Domain(f.domain)}, nil
	}
}

func (f *policyFlags) loadOne() (*descriptors.Set, *descriptors.Policy, error) {
	set, policies, err := f.loadAll()
	if err != nil {
		return nil, nil, err
	}
	if len(policies) > 1 {
		return nil, nil, usageErrorf("the policy has several domains: add --domain with one of %s", strings.Join(domainsOf(set), ", "))
	}
	return set, policies[0], nil
}

func domainsOf(set *descriptors.Set) (domains []string) {
	for _, policy := range set.Policies {
		domains = append(domains, policy.Domain)
	}
	return domains
}
