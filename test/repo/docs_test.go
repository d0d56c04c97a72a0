package repo

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"envoy-rls/descriptors/load"
	"envoy-rls/internal/tuning/scenario"
	"envoy-rls/test/testbed"
)

var (
	yamlBlock    = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	relativeLink = regexp.MustCompile(`\]\(([^)#:]+)[)#]`)
	flagOrMetric = regexp.MustCompile("`(?:--|envoy_rls_)([a-z][\\w-]*)")
	// addedSuffix matches what the code appends to a name, as in --redis-tls-ca and --key-secret-file.
	addedSuffix = regexp.MustCompile(`-(tls-(cert|key|ca)|file)$`)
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

// Every block marked yaml is a policy, or scenarios for the policy above it. Other YAML is marked yml.
func TestEveryPolicyInTheDocsLoads(t *testing.T) {
	const fewestBlocks = 10
	blocks := 0
	for _, page := range pages(t) {
		dir := t.TempDir()
		for _, match := range yamlBlock.FindAllStringSubmatch(testbed.ReadFile(t, page), -1) {
			blocks++
			block := match[1]
			if strings.Contains(block, "\nscenarios:") {
				runScenarios(t, testbed.WriteFile(t, filepath.Join(dir, "scenarios.yaml"), block))
				continue
			}
			set, err := load.Policies(testbed.WriteFile(t, filepath.Join(dir, "policy.yaml"), block))
			if err != nil || len(set.Warnings) > 0 {
				t.Errorf("%s: %v\n%s", page, err, block)
			}
		}
	}
	if blocks < fewestBlocks {
		t.Errorf("only %d blocks were found", blocks)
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
		for _, match := range relativeLink.FindAllStringSubmatch(testbed.ReadFile(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

// A name exists if the source has it as a string. The binary cannot be asked, since it shows no metric that has
// no series yet.
func TestEveryFlagAndMetricInTheDocsExists(t *testing.T) {
	source := sourceUnder(t, "cmd/envoy-rls") + sourceUnder(t, "internal/telemetry")
	exists := func(name string) bool {
		return name == "help" || strings.Contains(source, `"`+name+`"`) // Cobra adds --help.
	}
	for _, page := range pages(t) {
		for _, match := range flagOrMetric.FindAllStringSubmatch(testbed.ReadFile(t, page), -1) {
			if !exists(match[1]) && !exists(addedSuffix.ReplaceAllString(match[1], "")) {
				t.Errorf("%s: %s` does not exist", page, match[0])
			}
		}
	}
}

// sourceUnder joins the Go files at any depth of a folder, without the tests.
func sourceUnder(t *testing.T, dir string) string {
	var source strings.Builder
	err := filepath.WalkDir(filepath.Join(testbed.Root(), dir), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			source.WriteString(testbed.ReadFile(t, path))
		}
		return err
	})
	testbed.NoError(t, err)
	return source.String()
}
