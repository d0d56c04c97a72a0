// Package testbed starts the real programs that tests run against, on loopback only.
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

// ReadFile reads a file of the repository, or any file by its absolute path.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(Root(), path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// Policy is one of the reference policies.
func Policy(t testing.TB, name string) string {
	t.Helper()
	return ReadFile(t, "examples/policies/"+name+".yaml")
}
