package yamlread

import (
	"slices"

	"gopkg.in/yaml.v3"

	"envoy-rls/internal/display"
)

// Pair is one key of a map.
type Pair struct {
	Name       string
	Key, Value Node
}

// Pairs reads a map in the order written, with what `<<` merges in after it.
func (n Node) Pairs() []Pair {
	if n.Present() && n.source.report.stopped {
		return nil
	}
	if !n.IsMap() {
		if n.Present() {
			n.Errorf("%s must be a map, with lines such as key: value", n.name)
		}
		return nil
	}
	var pairs, merged []Pair
	lines := map[string]int{}
	for entry := range slices.Chunk(n.node.Content, 2) {
		key := n.source.wrap(entry[0], "a key")
		name := key.Text()
		value := n.source.wrap(entry[1], name)
		if entry[0].ShortTag() == "!!merge" {
			for _, other := range value.Items() {
				merged = append(merged, other.Pairs()...)
			}
		} else if line, repeated := lines[name]; repeated {
			key.Errorf("%s is already set on line %d: keep one", name, line)
		} else {
			lines[name] = key.Place().Line
			pairs = append(pairs, Pair{name, key, value})
		}
	}
	for _, pair := range merged {
		if _, set := lines[pair.Name]; !set {
			lines[pair.Name] = pair.Key.Place().Line
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// Fields is a map with fixed keys.
type Fields struct {
	Node
	pairs []Pair
}

// AnyFields reads a map without judging its keys.
func (n Node) AnyFields() Fields { return Fields{n, n.Pairs()} }

// Fields reads a map, and reports each key that is not known.
func (n Node) Fields(known ...string) Fields {
	fields := n.AnyFields()
	for i, pair := range fields.pairs {
		if slices.Contains(known, pair.Name) {
			continue
		}
		pair.Key.Errorf("unknown key %q in %s: %s", pair.Name, n.name, display.Suggest(pair.Name, known))
		// Reading on as if it were spelled right spares the user a second message about the same word.
		if meant := display.Nearest(pair.Name, known); meant != "" && !fields.Has(meant) {
			fields.pairs[i].Name = meant
		}
	}
	return fields
}

// Has reports whether the key is written, even with no value.
func (f Fields) Has(key string) bool {
	return slices.ContainsFunc(f.pairs, func(p Pair) bool { return p.Name == key })
}

// Get returns the key's value, which may be absent.
func (f Fields) Get(key string) Node {
	for _, pair := range f.pairs {
		if pair.Name == key {
			return pair.Value
		}
	}
	return Node{source: f.source, node: f.node, name: key, absent: true}
}

// Forbid reports each of the keys that has a value.
func (f Fields) Forbid(why string, keys ...string) {
	for _, pair := range f.pairs {
		if pair.Value.Present() && slices.Contains(keys, pair.Name) {
			pair.Key.Errorf("remove %s: %s", pair.Name, why)
		}
	}
}

// Plain turns a value with no fixed shape into what encoding/json would give, with dates kept as text.
func (n Node) Plain() any {
	switch {
	case !n.Present():
		return nil
	case n.IsMap():
		values := map[string]any{}
		for _, pair := range n.Pairs() {
			values[pair.Name] = pair.Value.Plain()
		}
		return values
	case n.node.Kind == yaml.SequenceNode:
		values := make([]any, len(n.node.Content))
		for i, child := range n.node.Content {
			values[i] = n.source.wrap(child, n.name).Plain()
		}
		return values
	}
	var value any
	if tag := n.node.ShortTag(); tag != "!!int" && tag != "!!float" && tag != "!!bool" || n.node.Decode(&value) != nil {
		return n.node.Value
	}
	return value
}
