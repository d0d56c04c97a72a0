package e2e

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

// The oldest and the newest Envoy that are supported.
const (
	oldestEnvoy = "envoy-1.36.4"
	newestEnvoy = "envoy-1.40.2"
)

var bothEnvoys = []string{oldestEnvoy, newestEnvoy}

// binaries is the folder of the programs under test.
var binaries string

func binary(name string) string { return filepath.Join(binaries, name) }

func TestMain(m *testing.M) {
	dir, err := testbed.Build("./cmd/envoy-rls", "./examples/sample", "./examples/demo")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binaries = dir
	m.Run()
}

// onBothEnvoys runs a test on each Envoy, beside other tests.
func onBothEnvoys(t *testing.T, test func(t *testing.T, envoy string)) {
	t.Parallel()
	for _, envoy := range bothEnvoys {
		t.Run(envoy, func(t *testing.T) {
			t.Parallel()
			test(t, envoy)
		})
	}
}

// aloneOnBothEnvoys takes the Envoys in turn, beside no other test.
// It is for the tests that fill the machine, or depend on the store's real timeout.
func aloneOnBothEnvoys(t *testing.T, test func(t *testing.T, envoy string)) {
	for _, envoy := range bothEnvoys {
		t.Run(envoy, func(t *testing.T) { test(t, envoy) })
	}
}

// runProgram runs a program to its end, and returns its standard output.
func runProgram(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", filepath.Base(program), arguments, err, stdout, &stderr)
	}
	return string(stdout)
}

// runCommand is runProgram for envoy-rls.
func runCommand(t *testing.T, arguments ...string) string {
	t.Helper()
	return runProgram(t, binary("envoy-rls"), arguments...)
}

// writeTemp puts a file in a folder of its own, and returns its path.
func writeTemp(t *testing.T, name, content string) string {
	t.Helper()
	return testbed.WriteFile(t, filepath.Join(t.TempDir(), name), content)
}
