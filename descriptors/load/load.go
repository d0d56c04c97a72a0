// Package load reads policies from YAML, and reports all their mistakes at once, each with its place.
//
// A source gives Files (files.go), and Parse turns them into a set. domain.go reads a document of classes, with a file
// for each of its parts, and rules.go one in envoyproxy/ratelimit's format. keys.go lists the keys of every map.
//
// A function that meets a mistake reports it at its node and goes on with a harmless value. So none of them returns an
// error, and one mistake does not hide the next.
package load

import (
	"regexp"

	"envoy-rls/descriptors"
	"envoy-rls/internal/yamlread"
)

// File is a policy file's content.
type File struct {
	Path    string
	Content []byte
}

// Parse validates files as one set. Its error is yamlread.Mistakes, with all of them up to a thousand.
func Parse(files ...File) (*descriptors.Set, error) {
	p := setParser{domains: map[string]yamlread.Place{}}
	for _, file := range files {
		p.parseFile(file)
	}
	if err := p.report.Err(); err != nil {
		return nil, err
	}
	var warnings []string
	for _, warning := range p.report.Warnings() {
		warnings = append(warnings, warning.String())
	}
	return descriptors.NewSet(p.policies, warnings), nil
}

type setParser struct {
	report   yamlread.Report
	policies []*descriptors.Policy
	// domains has the place at which each domain is named.
	domains map[string]yamlread.Place
}

func (p *setParser) parseFile(file File) {
	mistakesBefore := p.report.Count()
	documents := policyDocuments(p.report.Documents(file.Path, file.Content))
	// A file that is being rewritten is empty for a moment, and must not switch its domain off.
	if len(documents) == 0 && p.report.Count() == mistakesBefore {
		p.report.FileErrorf(file.Path, "the file holds no policy: start with domain: and classes:, or remove the file")
	}
	for _, document := range documents {
		if !reserveDomain(document) {
			return
		}
		p.parseDocument(document)
	}
}

func (p *setParser) parseDocument(document yamlread.Node) {
	fields := document.AnyFields()
	var policy *descriptors.Policy
	if fields.Has("descriptors") && !fields.Has("classes") {
		policy = parseRuleDomain(document)
	} else {
		policy = parseClassDomain(document, &p.report)
	}
	name := fields.Get("domain")
	if earlier, taken := p.domains[policy.Domain]; taken && policy.Domain != "" {
		name.Errorf("the domain %q is also at %s: keep each domain in one document", policy.Domain, earlier)
	}
	p.domains[policy.Domain] = name.Place()
	p.policies = append(p.policies, policy)
}

// policyDocuments unpacks ConfigMaps, and passes over the other Kubernetes objects of a manifest.
func policyDocuments(documents []yamlread.Node) []yamlread.Node {
	var policies []yamlread.Node
	for _, document := range documents {
		if !document.IsMap() {
			document.Errorf("a policy must be a map: start with domain: and classes:")
			continue
		}
		fields := document.AnyFields()
		kind := fields.Get("kind")
		isKubernetesObject := kind.Present() && fields.Has("apiVersion")
		switch {
		case !isKubernetesObject:
			policies = append(policies, document)
		case kind.Is("List"):
			policies = append(policies, policyDocuments(fields.Get("items").Items())...)
		case kind.Is("ConfigMap"):
			policies = append(policies, configMapDocuments(fields.Get("data"))...)
		}
	}
	return policies
}

// looksLikePolicy finds a policy's top key at the start of a line, of indented text, or of a map in braces.
var looksLikePolicy = regexp.MustCompile(`(?im)(^|\A\s+|\A\s*\{[^{]*)"?(domain|classes|descriptors)"?\s*:`)

// configMapDocuments passes over the files that are no policy, such as a set of keys.
func configMapDocuments(data yamlread.Node) []yamlread.Node {
	var policies []yamlread.Node
	for _, file := range data.Pairs() {
		if looksLikePolicy.MatchString(file.Value.Text()) {
			policies = append(policies, policyDocuments(file.Value.Documents())...)
		}
	}
	return policies
}
