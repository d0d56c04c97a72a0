// Package yamlread reads YAML that people write, and collects every mistake with its place.
package yamlread

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/plain"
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

func (m Mistake) String() string { return plain.Text(m.Place.String() + ": " + m.Message) }

// Mistakes is an error with one line for each.
type Mistakes []Mistake

func (mistakes Mistakes) Error() string {
	lines := make([]string, len(mistakes))
	for i, m := range mistakes {
		lines[i] = m.String()
	}
	return strings.Join(lines, "\n")
}

// Report collects what is wrong with some files. Its zero value is ready.
type Report struct {
	mistakes, warnings Mistakes
}

// Count is how many mistakes there are so far. A check that would only repeat an earlier mistake can compare it.
func (r *Report) Count() int { return len(r.mistakes) }

// Err returns the Mistakes in the order of the files, or nil.
func (r *Report) Err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	return ordered(r.mistakes)
}

// Warnings returns what is accepted but doubtful.
func (r *Report) Warnings() Mistakes { return ordered(r.warnings) }

// ordered also drops repeats, which an alias brings.
func ordered(mistakes Mistakes) Mistakes {
	slices.SortFunc(mistakes, func(a, b Mistake) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column),
			cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(slices.Clone(mistakes))
}

// FileErrorf reports a mistake in a file as a whole.
func (r *Report) FileErrorf(file, format string, arguments ...any) {
	r.mistakes = append(r.mistakes, Mistake{Place{file, 1, 1}, fmt.Sprintf(format, arguments...)})
}
