package yamlread

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/display"
)

// Place is where something stands in a file.
type Place struct {
	File         string
	Line, Column int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Mistake says what is wrong, and what to write instead.
type Mistake struct {
	Place
	Message string
}

func (m Mistake) String() string { return display.Text(m.Place.String() + ": " + m.Message) }

// Mistakes is an error with one line for each.
type Mistakes []Mistake

func (mistakes Mistakes) Error() string {
	lines := make([]string, len(mistakes))
	for i, m := range mistakes {
		lines[i] = m.String()
	}
	return strings.Join(lines, "\n")
}

const (
	// maxMistakes is where reading stops. It also bounds the warnings that are kept.
	maxMistakes = 1000
	// maxMessageBytes cuts a message that quotes a long value or a long list of choices.
	maxMessageBytes = 1000
)

// mistakeList keeps up to maxMistakes.
type mistakeList struct {
	kept Mistakes
	// ending says that there are more. It is nil while all are kept.
	ending *Mistake
}

func (l *mistakeList) isFull() bool { return len(l.kept) >= maxMistakes }

func (l *mistakeList) add(place Place, message string) {
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
	}
	l.kept = append(l.kept, Mistake{Place: place, Message: message})
}

// endWith sets the ending, at the first place for which there was no room. The format has a %s for maxMistakes.
func (l *mistakeList) endWith(place Place, format string) {
	if l.ending == nil {
		l.ending = &Mistake{Place: place, Message: fmt.Sprintf(format, display.Number(maxMistakes))}
	}
}

// ordered also drops repeats, which come when an alias has one value read twice.
func (l *mistakeList) ordered() Mistakes {
	ordered := slices.Clone(l.kept)
	slices.SortFunc(ordered, byPlace)
	ordered = slices.Compact(ordered)
	if l.ending != nil {
		ordered = append(ordered, *l.ending)
	}
	return ordered
}

func byPlace(a, b Mistake) int {
	return cmp.Or(
		cmp.Compare(a.File, b.File),
		cmp.Compare(a.Line, b.Line),
		cmp.Compare(a.Column, b.Column),
		cmp.Compare(a.Message, b.Message),
	)
}
