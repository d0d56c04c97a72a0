package yamlread

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"envoy-rls/internal/display"
)

// Node is a value, or the place where one is absent. Reading an absent node gives a zero value and no mistake.
// Reading one of the wrong kind gives a zero value and reports it.
type Node struct {
	source *source
	node   *yaml.Node
	// name is what messages call the value.
	name   string
	absent bool
	// blank is a key that is written without a value.
	blank bool
}

func (s *source) wrap(node *yaml.Node, name string) Node {
	if node.Alias != nil {
		node = node.Alias
	}
	null := node.ShortTag() == "!!null"
	return Node{source: s, node: node, name: name, absent: null, blank: null && !s.allowsBlanks}
}

// AllowingBlanks makes a key without a value, anywhere below the node, the same as no key.
func (n Node) AllowingBlanks() Node {
	lenient := *n.source
	lenient.allowsBlanks, n.source = true, &lenient
	return n
}

// Present is false for a key that is missing or has no value.
func (n Node) Present() bool { return n.node != nil && !n.absent }

// IsMap reports whether the value has keys.
func (n Node) IsMap() bool { return n.Present() && n.node.Kind == yaml.MappingNode }

// Place is where the value stands. For an absent one it is where its map does.
func (n Node) Place() Place {
	return Place{n.source.file, n.source.lines + n.node.Line, n.source.indent + n.node.Column}
}

// Errorf reports a mistake at the node.
func (n Node) Errorf(format string, arguments ...any) {
	n.source.report.errorf(n.Place(), format, arguments...)
}

// Warnf reports something doubtful at the node.
func (n Node) Warnf(format string, arguments ...any) {
	n.source.report.warnf(n.Place(), format, arguments...)
}

// Required reports an absent or empty value, with an example of one.
func (n Node) Required(example string) Node {
	if !n.Present() || n.node.Kind == yaml.ScalarNode && strings.TrimSpace(n.node.Value) == "" {
		n.Errorf("%s is missing: write, for example, %s: %s", n.name, n.name, example)
		n.absent, n.blank = true, false
	}
	return n
}

// Text is a single value exactly as written, whatever type YAML would give it.
func (n Node) Text() string {
	if n.blank {
		n.Errorf("%s has no value: give it one, or remove it", n.name)
	}
	if !n.Present() {
		return ""
	}
	if n.node.Kind != yaml.ScalarNode {
		n.Errorf("%s must be a single value, not a list or a map", n.name)
	}
	return n.node.Value
}

// Word is Text without space around it. The flag is false when there is no single value.
func (n Node) Word() (string, bool) {
	return strings.TrimSpace(n.Text()), n.Present() && n.node.Kind == yaml.ScalarNode
}

// Is reports whether the value is this word, in any letter case.
func (n Node) Is(word string) bool {
	return n.Present() && strings.EqualFold(strings.TrimSpace(n.node.Value), word)
}

// Bool reads true or false, and YAML 1.1's words for them.
func (n Node) Bool(otherwise bool) bool {
	word, ok := n.Word()
	switch {
	case slices.ContainsFunc([]string{"true", "yes", "on"}, n.Is):
		return true
	case slices.ContainsFunc([]string{"false", "no", "off"}, n.Is):
		return false
	case ok:
		n.Errorf("%s must be true or false, not %q", n.name, word)
	}
	return otherwise
}

// Int reads a whole number within bounds, quoted or not.
func (n Node) Int(least, most int64) int64 {
	word, ok := n.Word()
	if !ok {
		return 0
	}
	if _, fraction, _ := strings.Cut(word, "."); fraction == "000" {
		n.Errorf("%s %s could be read two ways: write digits only", n.name, word)
		return least
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(word, "_", ""), 64)
	if err != nil || number != math.Trunc(number) || number < float64(least) || number > float64(most) {
		n.Errorf("%s must be a whole number from %d to %d, in digits only, not %q", n.name, least, most, word)
		return least
	}
	return int64(number)
}

// Factor reads a positive number that may have a fraction.
func (n Node) Factor() float64 {
	word, ok := n.Word()
	number, err := strconv.ParseFloat(strings.ReplaceAll(word, "_", ""), 64)
	if err == nil && number > 0 && !math.IsInf(number, 0) {
		return number
	}
	if ok {
		n.Errorf("%s must be a number above 0, such as 10 or 0.5, not %q", n.name, word)
	}
	return 1
}

// Choice reads one of some words, in any letter case.
func Choice[T ~string](n Node, otherwise T, choices ...T) T {
	word, ok := n.Word()
	if !ok {
		return otherwise
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		if names[i] = string(choice); n.Is(names[i]) {
			return choice
		}
	}
	n.Errorf("%s cannot be %q: %s", n.name, word, display.Suggest(word, names))
	return otherwise
}

// Items reads a list. A lone value counts as a list of one.
func (n Node) Items() []Node {
	if !n.Present() || n.source.report.stopped {
		return nil
	}
	if n.node.Kind != yaml.SequenceNode {
		return []Node{n}
	}
	items := make([]Node, 0, len(n.node.Content))
	for _, child := range n.node.Content {
		if item := n.source.wrap(child, "an item of "+n.name); item.Present() {
			items = append(items, item)
		} else {
			item.Errorf("an item of %s is empty: fill it in or remove it", n.name)
		}
	}
	return items
}
