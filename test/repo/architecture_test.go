package repo

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"envoy-rls/test/testbed"
)

const architecturePage = "docs/architecture.md"

// pathInCode finds a name in backticks that has a slash.
var pathInCode = regexp.MustCompile("`([\\w.-]+(?:/[\\w.-]+)+)`")

func TestEveryPathInTheArchitectureExists(t *testing.T) {
	paths := pathInCode.FindAllStringSubmatch(testbed.ReadFile(t, architecturePage), -1)
	if len(paths) == 0 {
		t.Fatal("the page names no path")
	}
	for _, path := range paths {
		if _, err := os.Stat(filepath.Join(testbed.Root(), path[1])); err != nil {
			t.Error(err)
		}
	}
}

func TestTheArchitectureNamesEveryLayer(t *testing.T) {
	page := testbed.ReadFile(t, architecturePage)
	for layer := range mayImport {
		testbed.Contains(t, page, "`"+layer+"`")
	}
}
