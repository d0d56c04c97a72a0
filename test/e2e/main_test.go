// Package e2e tests the built binary behind real Envoy, with real Redis, on loopback.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

const oldestEnvoy, newestEnvoy = "envoy-1.36.4", "envoy-1.40.2"

// binaries is the folder of the programs under test.
var binaries string

func binary(name string) string { return filepath.Join(binaries, name) }

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "envoy-rls-e2e"); err == nil {
		defer os.RemoveAll(binaries)
		build := exec.Command("go", "build", "-o", binaries, "./cmd/envoy-rls", "./examples/sample", "./examples/demo")
		build.Dir, build.Stderr = testbed.Root(), os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1) //nolint:gocritic // Only an empty folder is left.
	}
	m.Run()
}

// onBothEnvoys runs a test on the oldest and the newest Envoy that are supported.
func onBothEnvoys(t *testing.T, test func(t *testing.T, envoy string)) {
	t.Parallel()
	for _, envoy := range []string{oldestEnvoy, newestEnvoy} {
		t.Run(envoy, func(t *testing.T) {
			t.Parallel()
			test(t, envoy)
		})
	}
}

// output runs a program to its end, and returns its standard output.
func output(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	var complaints strings.Builder
	command.Stderr = &complaints
	text, err := command.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", filepath.Base(program), arguments, err, text, &complaints)
	}
	return string(text)
}
