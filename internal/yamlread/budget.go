package yamlread

import (
	"fmt"

	"gopkg.in/yaml.v3"

	"envoy-rls/internal/display"
)

const mebibyte = 1 << 20

// These bound the memory that the files of one Report can take, with their aliases unfolded. The YAML parser takes
// about 180 bytes for a value, so a reload of the largest policy stays within 512 MiB.
const (
	maxValues    = 1_600_000
	maxTextBytes = 64 * mebibyte
	maxDepth     = 100
)

func tooManyValues() error {
	return fmt.Errorf("with aliases unfolded, the files have over %s keys and values in all, "+
		"which would take too much memory: shorten the longest lists", display.Number(maxValues))
}

// Reserve counts values that reading the node will multiply out, such as a size for each tier of each limit.
// When there is no room for them, it reports a mistake and returns false.
func (n Node) Reserve(values int, what string) bool {
	report := n.source.report
	if err := report.size.addValues(values); err != nil {
		report.stopAt(n.Place(), fmt.Sprintf("counting %s, %v", what, err))
		return false
	}
	return true
}

// size is how much the files have taken of those bounds. Its methods fail when a bound is passed.
type size struct {
	// values counts keys too.
	values    int
	textBytes int
}

func (s *size) addValues(values int) error {
	s.values += values
	if s.values > maxValues {
		return tooManyValues()
	}
	return nil
}

// addTree counts a parsed node and all below it. An alias counts as all that it stands for.
func (s *size) addTree(node *yaml.Node, depth int) error {
	if node.Alias != nil {
		return s.addTree(node.Alias, depth)
	}
	if err := s.addValues(1); err != nil {
		return err
	}
	s.textBytes += len(node.Value)
	if s.textBytes > maxTextBytes {
		return fmt.Errorf("with aliases unfolded, the files have over %d MiB of text", maxTextBytes/mebibyte)
	}
	if depth > maxDepth {
		return fmt.Errorf("with aliases unfolded, the file has over %d levels", maxDepth)
	}
	for _, child := range node.Content {
		if err := s.addTree(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// checkRoomFor is for a text that is not parsed yet. It adds nothing.
func (s *size) checkRoomFor(text []byte) error {
	if s.values+estimateValues(text) > maxValues {
		return tooManyValues()
	}
	return nil
}

// estimateValues counts a text's keys and values by its punctuation. The parser builds a whole document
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

// endsWord tells a mark from the same character within a word, as in 2001:db8::1.
func endsWord(text []byte, i int) bool {
	if i+1 == len(text) {
		return true
	}
	// Any byte beyond ASCII may start one of YAML's other line breaks, such as U+0085.
	next := text[i+1]
	isVisibleASCII := ' ' < next && next <= '~'
	return !isVisibleASCII
}
