package yamlread

import (
	"slices"

	"gopkg.in/yaml.v3"

	"envoy-rls/internal/display"
)

// Pair is one key of a map, with its value. Key is for a mistake in the key itself.
type Pair struct {
	Name       string
	Key, Value Node
}

// Pairs reads a map in the order written. What `<<` merges in comes last, without the keys that are set already.
func (n Node) Pairs() []Pair {
	if !n.Present() || n.source.report.stopped {
		return nil
	}
	if !n.IsMap() {
		n.Errorf("%s must be a map, with lines such as key: value", n.name)
		return nil
	}
	var pairs, merged []Pair
	lineOfKey := map[string]int{}
	// The parser lists each key, and then its value.
	for keyAndValue := range slices.Chunk(n.node.Content, 2) {
		key := keyAndValue[0]
		pair := n.source.wrapPair(key, keyAndValue[1])
		if key.ShortTag() == tagMerge {
			merged = append(merged, pair.Value.pairsOfItems()...)
			continue
		}
		if line, repeated := lineOfKey[pair.Name]; repeated {
			pair.Key.Errorf("%s is already set on line %d: keep one", pair.Name, line)
			continue
		}
		lineOfKey[pair.Name] = pair.Key.Place().Line
		pairs = append(pairs, pair)
	}
	for _, pair := range merged {
		if _, set := lineOfKey[pair.Name]; !set {
			lineOfKey[pair.Name] = pair.Key.Place().Line
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

func (s *source) wrapPair(key, value *yaml.Node) Pair {
	keyNode := s.wrap(key, "a key")
	name := keyNode.Text()
	return Pair{Name: name, Key: keyNode, Value: s.wrap(value, name)}
}

// pairsOfItems reads what follows `<<`, which is a map or a list of maps.
func (n Node) pairsOfItems() []Pair {
	var pairs []Pair
	for _, item := range n.Items() {
		pairs = append(pairs, item.Pairs()...)
	}
	return pairs
}

// Fields is a map with fixed keys.
type Fields struct {
	Node
	pairs []Pair
}

// AnyFields reads a map without judging its keys.
func (n Node) AnyFields() Fields { return Fields{Node: n, pairs: n.Pairs()} }

// Fields reads a map, and reports each key that is not known.
func (n Node) Fields(known ...string) Fields {
	fields := n.AnyFields()
	for i, pair := range fields.pairs {
		if slices.Contains(known, pair.Name) {
			continue
		}
		pair.Key.Errorf("unknown key %q in %s: %s", pair.Name, n.name, display.Suggest(pair.Name, known))
		// Reading on as if it were spelled right spares the user a second message about the same word.
		meant := display.Nearest(pair.Name, known)
		if meant != "" && !fields.Has(meant) {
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
	return Node{source: f.source, node: f.node, name: key, state: absent}
}

// Forbid reports each of the keys that has a value.
func (f Fields) Forbid(why string, keys ...string) {
	for _, pair := range f.pairs {
		if pair.Value.Present() && slices.Contains(keys, pair.Name) {
			pair.Key.Errorf("remove %s: %s", pair.Name, why)
		}
	}
}
