package descriptors

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/yamlread"
)

// maxFolderBytes bounds the files of one set together, since a reload holds them all, old and new.
const maxFolderBytes = 32 << 20

// File is a policy file's content.
type File struct {
	Path    string
	Content []byte
}

// Load reads and parses a file or a folder.
func Load(path string) (*Set, error) {
	files, err := ReadFiles(path)
	if err != nil {
		return nil, err
	}
	return Parse(files...)
}

// ReadFiles reads a file, or a folder's *.yaml and *.yml. It passes over names that start with a dot,
// which editors and Kubernetes leave beside the real ones.
func ReadFiles(path string) ([]File, error) {
	info, err := os.Stat(path)
	if os.IsNotExist(err) {
		return nil, fmt.Errorf("there is no policy file or folder at %s", path)
	} else if err != nil {
		return nil, err
	}
	paths := []string{path}
	if info.IsDir() {
		if paths, err = policyPaths(path); err != nil {
			return nil, err
		}
	}
	files := make([]File, len(paths))
	size := 0
	for i, file := range paths {
		content, err := yamlread.ReadFile(file)
		if err != nil {
			return nil, err
		}
		size += len(content)
		if size > maxFolderBytes {
			return nil, fmt.Errorf("the files in %s are larger than %d MiB together", path, maxFolderBytes>>20)
		}
		files[i] = File{file, content}
	}
	return files, nil
}

func policyPaths(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if (extension == ".yaml" || extension == ".yml") && entry.Name()[0] != '.' && !entry.IsDir() {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("the folder %s has no *.yaml or *.yml file", folder)
	}
	return paths, err
}

// Parse validates files as one set. Its error is yamlread.Mistakes, with all of them up to a thousand.
func Parse(files ...File) (*Set, error) {
	var report yamlread.Report
	set := &Set{byDomain: map[string]*Policy{}}
	places := map[string]yamlread.Place{}
	for _, file := range files {
		before := report.Count()
		documents := policyDocuments(report.Documents(file.Path, file.Content))
		// A file that is being rewritten is empty for a moment, and must not switch its domain off.
		if len(documents) == 0 && report.Count() == before {
			report.FileErrorf(file.Path, "the file holds no policy: start with domain: and classes:, or remove the file")
		}
		for _, document := range documents {
			if !reserveDomain(document) {
				break
			}
			policy, domain := parseDocument(document, &report)
			if place, taken := places[policy.Domain]; taken && policy.Domain != "" {
				domain.Errorf("the domain %q is also at %s: keep each domain in one document", policy.Domain, place)
			}
			places[policy.Domain], set.byDomain[policy.Domain] = domain.Place(), policy
			set.Policies = append(set.Policies, policy)
		}
	}
	if err := report.Err(); err != nil {
		return nil, err
	}
	slices.SortFunc(set.Policies, func(a, b *Policy) int { return cmp.Compare(a.Domain, b.Domain) })
	set.Warnings = report.Warnings()
	return set, nil
}

var policyKey = regexp.MustCompile(`(?im)(^|\A\s+|\A\s*\{[^{]*)"?(domain|classes|descriptors)"?\s*:`)

// policyDocuments unpacks ConfigMaps, and passes over the other Kubernetes objects and files of a manifest.
func policyDocuments(documents []yamlread.Node) (policies []yamlread.Node) {
	for _, document := range documents {
		if !document.IsMap() {
			document.Errorf("a policy must be a map: start with domain: and classes:")
			continue
		}
		fields := document.AnyFields()
		switch kind := fields.Get("kind"); {
		case !kind.Present() || !fields.Has("apiVersion"):
			policies = append(policies, document)
		case kind.Is("List"):
			policies = append(policies, policyDocuments(fields.Get("items").Items())...)
		case kind.Is("ConfigMap"):
			for _, file := range fields.Get("data").Pairs() {
				if policyKey.MatchString(file.Value.Text()) {
					policies = append(policies, policyDocuments(file.Value.Documents())...)
				}
			}
		}
	}
	return policies
}

func parseDocument(document yamlread.Node, report *yamlread.Report) (policy *Policy, domain yamlread.Node) {
	if fields := document.AnyFields(); fields.Has("descriptors") && !fields.Has("classes") {
		policy = parseRuleDomain(document)
	} else {
		policy = parseClassDomain(document, report)
	}
	policy.Chain.Domain = policy.Domain
	policy.fingerprint = policy.Chain.Fingerprint()
	return policy, document.AnyFields().Get("domain")
}
