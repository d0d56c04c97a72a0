// Package yamlread reads YAML that people write, and collects every mistake with its place.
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

// Report collects what is wrong with some files. Its zero value is ready.
type Report struct {
	mistakes, warnings Mistakes
	// last says that there are more mistakes, and lastWarning that there are more warnings.
	last, lastWarning Mistakes
	count             int
	// values and textBytes are what the files have taken of their bounds.
	values, textBytes int
	// stopped is true once a bound is passed. From then on lists and maps read as empty, and no mistake is kept.
	stopped bool
}

// Count is how many mistakes there are so far. A check that would only repeat an earlier mistake can compare it.
func (r *Report) Count() int { return r.count }

// Stopped reports whether the files are refused already, and nothing more will be said of them.
func (r *Report) Stopped() bool { return r.stopped }

func (r *Report) errorf(place Place, format string, arguments ...any) {
	r.count++
	switch {
	case r.stopped:
	case len(r.mistakes) < maxMistakes:
		r.mistakes = append(r.mistakes, newMistake(place, format, arguments...))
	default:
		r.last = Mistakes{newMistake(place, "reading stops after %s mistakes", display.Number(maxMistakes))}
		r.stopped = true
	}
}

func (r *Report) warnf(place Place, format string, arguments ...any) {
	if len(r.warnings) < maxMistakes {
		r.warnings = append(r.warnings, newMistake(place, format, arguments...))
	} else if r.lastWarning == nil {
		r.lastWarning = Mistakes{newMistake(place, "only the first %s warnings are shown", display.Number(maxMistakes))}
	}
}

func newMistake(place Place, format string, arguments ...any) Mistake {
	message := fmt.Sprintf(format, arguments...)
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
	}
	return Mistake{place, message}
}

// Err returns the Mistakes in the order of the files, or nil.
func (r *Report) Err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	return append(ordered(r.mistakes), r.last...)
}

// Warnings returns what is accepted but doubtful.
func (r *Report) Warnings() Mistakes { return append(ordered(r.warnings), r.lastWarning...) }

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
	r.errorf(Place{file, 1, 1}, format, arguments...)
}
