package testbed

import (
	"os"
	"path/filepath"
	"testing"
)

// WriteFile writes a file, with the folders above it, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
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
