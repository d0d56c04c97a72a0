package yamlread

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// These come with text that is copied from a web page or a chat.
const (
	noBreakSpace = "\u00a0"
	codeFence    = "```"
)

// linePrefix matches the start of a message of the parser's, such as "line 3: did not find expected key".
var linePrefix = regexp.MustCompile(`^line (\d+): `)

// reportSyntaxError passes on the parser's message, with what is likely to mend it.
func (s *source) reportSyntaxError(err error) {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 1
	match := linePrefix.FindStringSubmatch(message)
	if match != nil {
		line, _ = strconv.Atoi(match[1])
		message = strings.TrimPrefix(message, match[0])
	}
	advice := s.adviceFor(message)
	if advice != "" {
		message += "; " + advice
	}
	s.report.errorf(s.place(line, 1), "not valid YAML: %s", message)
}

// adviceFor is empty when none of the usual causes fits.
func (s *source) adviceFor(message string) string {
	if before, _, found := bytes.Cut(s.content, []byte(noBreakSpace)); found {
		line := s.linesAbove + bytes.Count(before, []byte("\n")) + 1
		return fmt.Sprintf("line %d has a no-break space, which YAML does not take for a space", line)
	}
	switch {
	case bytes.Contains(s.content, []byte(codeFence)):
		return "remove the ``` lines around it"
	case strings.Contains(message, "expected ',' or ']'"), strings.Contains(message, "expected alphabetic"):
		return "close each [ and {, and put quotes around a value that has { or starts with *"
	case strings.Contains(message, "cannot start any token"):
		return "indent with spaces, not tabs"
	case strings.Contains(message, "UTF-8"), strings.Contains(message, "control characters"):
		return "save the file as UTF-8"
	default:
		return ""
	}
}
