package yamlread

import (
	"gopkg.in/yaml.v3"

	"envoy-rls/internal/display"
)

// These bound the memory that the files of one Report can take, with their aliases unfolded. The YAML parser takes
// about 180 bytes for a value, so a reload of the largest policy stays within 512 MiB.
const (
	maxValues    = 1_600_000
	maxTextBytes = 64 << 20
	maxDepth     = 100
)

func tooManyValues() string {
	return "with aliases unfolded, the files have over " + display.Number(maxValues) +
		" keys and values in all, which would take too much memory: shorten the longest lists"
}

// Reserve counts values that reading the node will multiply out, such as a size for each tier of each limit.
// When there is no room for them, it reports a mistake and returns false.
func (n Node) Reserve(values int, what string) bool {
	report := n.source.report
	report.values += values
	if report.values <= maxValues {
		return true
	}
	n.Errorf("counting %s, %s", what, tooManyValues())
	report.stopped = true
	return false
}

// charge counts a parsed tree. It returns the mistake if that passes a bound, and else nothing.
func (r *Report) charge(node *yaml.Node, depth int) (mistake string) {
	if node.Alias != nil {
		return r.charge(node.Alias, depth)
	}
	r.values++
	r.textBytes += len(node.Value)
	switch {
	case r.values > maxValues:
		return tooManyValues()
	case r.textBytes > maxTextBytes:
		return "with aliases unfolded, the files have over " + display.Number(maxTextBytes>>20) + " MiB of text"
	case depth > maxDepth:
		return "with aliases unfolded, the file has over " + display.Number(maxDepth) + " levels"
	}
	for _, child := range node.Content {
		mistake = r.charge(child, depth+1)
		if mistake != "" {
			return mistake
		}
	}
	return ""
}

// estimateValues counts a text's keys and values by the marks that bring them in. The parser builds a whole document
// before it returns, so this is the only count that comes before the memory is spent.
//
// It is right for maps and for lists with dashes. It is too high for lists in brackets, and for marks within quotes
// and comments. At worst it is a third too low, for [a: 1, b: 2].
func estimateValues(text []byte) (values int) {
	const keyAndValue = 2
	// A comma or a brace is counted as a key and a value at once, since {a, b} needs no colon to have them.
	pairCounted := false
	for i, mark := range text {
		switch mark {
		case ',', '{':
			values += keyAndValue
			pairCounted = true
		case ':', '?':
			if !endsWord(text, i) {
				continue
			}
			if !pairCounted {
				values += keyAndValue
			}
			pairCounted = false
		case '-':
			if endsWord(text, i) {
				values++
			}
		case '[', '#':
			// The parser keeps as much for a comment as for a value.
			values++
		}
	}
	return values
}

// endsWord tells a mark from the same character within a word, as in 2001:db8::1. Some line breaks are not ASCII.
func endsWord(text []byte, i int) bool {
	return i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~'
}
