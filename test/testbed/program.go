// Package testbed is what the tests of all packages share. It starts the real programs that they run against, on
// loopback only, and has a client for the service, a proxy that misbehaves, and a few assertions.
package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root is the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Program finds a program in .tools/bin or on PATH. Without it the test is skipped, or fails when CI is set.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(Root(), ".tools", "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing: `make test` installs it", name)
	}
	t.Skipf("%s is missing: `make test` installs it", name)
	return ""
}
