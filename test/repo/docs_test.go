package repo

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"envoy-rls/descriptors/load"
	"envoy-rls/internal/tuning/scenario"
	"envoy-rls/test/testbed"
)

func pages(t *testing.T) (paths []string) {
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		found, err := filepath.Glob(filepath.Join(testbed.Root(), pattern))
		if err != nil || len(found) == 0 {
			t.Fatalf("%s: %v", pattern, err)
		}
		paths = append(paths, found...)
	}
	return paths
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// Every block marked yaml is a policy, or scenarios for the policy above it. Other YAML is marked yml.
func TestEveryPolicyInTheDocsLoads(t *testing.T) {
	loaded := 0
	for _, page := range pages(t) {
		dir := t.TempDir()
		for _, block := range yamlBlock.FindAllStringSubmatch(testbed.ReadFile(t, page), -1) {
			if loaded++; strings.Contains(block[1], "\nscenarios:") {
				runScenarios(t, testbed.WriteFile(t, filepath.Join(dir, "scenarios.yaml"), block[1]))
			} else if set, err := load.Policies(testbed.WriteFile(t, filepath.Join(dir, "policy.yaml"), block[1])); err != nil || len(set.Warnings) > 0 {
				t.Errorf("%s: %v\n%s", page, err, block[1])
			}
		}
	}
	if loaded < 10 {
		t.Errorf("only %d blocks were found", loaded)
	}
}

func runScenarios(t *testing.T, path string) {
	scenarios, err := scenario.Load(path, "")
	if err != nil {
		t.Error(err)
	}
	for _, s := range scenarios {
		if failures := s.Run(t.Context()); len(failures) > 0 {
			t.Error(failures)
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]+)[)#]`).FindAllStringSubmatch(testbed.ReadFile(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestEveryFlagAndMetricInTheDocsExists(t *testing.T) {
	source := testbed.ReadFile(t, "internal/telemetry/metrics/metrics.go")
	files, _ := filepath.Glob(filepath.Join(testbed.Root(), "cmd/envoy-rls/*.go"))
	for _, file := range files {
		source += testbed.ReadFile(t, file)
	}
	// Some flags are made of a prefix and a suffix.
	known := func(name string) bool {
		name = regexp.MustCompile(`-(tls-(cert|key|ca)|file)$`).ReplaceAllString(name, "")
		return name == "help" || name == "ca" || strings.Contains(source, `"`+name+`"`)
	}
	for _, page := range pages(t) {
		for _, match := range regexp.MustCompile("`(?:--|envoy_rls_)([a-z][\\w-]*)").FindAllStringSubmatch(testbed.ReadFile(t, page), -1) {
			if !known(match[1]) {
				t.Errorf("%s: %s` does not exist", page, match[0])
			}
		}
	}
}
