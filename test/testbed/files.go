package testbed

import (
	"os"
	"path/filepath"
	"testing"
)

// WriteFile writes a file, with the folders above it, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// ReadFile reads a file of the repository, or any file by its absolute path.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(Root(), path)
	}
	content, err := os.ReadFile(path)
	NoError(t, err)
	return string(content)
}

// Policy is one of the reference policies.
func Policy(t testing.TB, name string) string {
	t.Helper()
	return ReadFile(t, "examples/policies/"+name+".yaml")
}
