package descriptors

import (
	"slices"
	"strings"

	"envoy-rls/internal/display"
	"envoy-rls/internal/yamlread"
)

func (p *policyParser) knownName(node yamlread.Node, word string, known []string) string {
	name := strings.ToLower(word)
	if !slices.Contains(known, name) {
		node.Errorf("no request carries %q: %s, or name it under identity.claims or identity.headers", word, display.Suggest(word, known))
	}
	return name
}

func (p *policyParser) parsePer(node yamlread.Node) Per {
	text, ok := node.Word()
	if !ok {
		return Per{Names: []string{PerAll}}
	}
	words := strings.Fields(strings.ToLower(text))
	per := Per{Both: slices.Contains(words, "and")}
	for i := 0; i < len(words); i += 2 {
		per.Names = append(per.Names, words[i])
	}
	if per.String() != strings.Join(words, " ") {
		node.Errorf("per must be one name, or names joined all by or or all by and, such as sub or ip")
		return per
	}
	known := append(p.policy.IdentityEntries(), PerIP, PerAll, PerSoftware, PerRedirectHost)
	for i, name := range per.Names {
		switch p.knownName(node, name, known); {
		case slices.Contains(per.Names[:i], name):
			node.Errorf("per names %s twice: keep one", name)
		case per.Both && name == PerAll:
			node.Errorf("all tells no callers apart: remove it from per")
		case !per.Both && alwaysPresent(name) && i < len(per.Names)-1:
			node.Errorf("every request has %s, so %s would never be used: put %s last", name, per.Names[i+1], name)
		}
	}
	if per.Both {
		slices.Sort(per.Names)
	}
	return per
}
