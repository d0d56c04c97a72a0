package display

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// longestMisspelling is in bytes. A longer word is no slip of the hand, and would be slow to compare.
	longestMisspelling = 64
	// A word may have one typo for every lettersPerTypo letters, up to maxTypos.
	lettersPerTypo = 3
	maxTypos       = 2
)

// Suggest says what to write in place of a word that is not among the choices:
// "write window" for "widnow", and "write one of limit, window" for "size".
func Suggest(word string, choices []string) string {
	meant := Nearest(word, choices)
	if meant != "" {
		return "write " + meant
	}
	return "write one of " + strings.Join(choices, ", ")
}

// Nearest returns the choice of which word looks like a misspelling, or "" if there is none.
func Nearest(word string, choices []string) string {
	if len(word) > longestMisspelling {
		return ""
	}
	allowedTypos := min(maxTypos, len(word)/lettersPerTypo)
	nearest := ""
	fewestTypos := allowedTypos + 1
	for _, choice := range choices {
		typos := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice))
		if typos < fewestTypos {
			nearest = choice
			fewestTypos = typos
		}
	}
	return nearest
}
