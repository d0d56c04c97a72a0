package yamlread

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const maxFileBytes = 16 << 20

// ReadFile reads a file of a size that people write.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	return content, err
}

// source is a text, and where it starts in its file.
type source struct {
	report        *Report
	file          string
	content       []byte
	lines, indent int
	allowsBlanks  bool
}

// Documents returns the file's documents that are not empty.
func (r *Report) Documents(file string, content []byte) []Node {
	return (&source{report: r, file: file, content: content}).documents()
}

// Documents reads the node's text as YAML. Places are right for a block scalar, which is how ConfigMaps hold files.
func (n Node) Documents() []Node {
	inner := &source{report: n.source.report, file: n.source.file, content: []byte(n.Text()), lines: n.Place().Line}
	number := 0
	for line := range bytes.Lines(n.source.content) {
		if number == n.node.Line {
			inner.indent = len(line) - len(bytes.TrimLeft(line, " "))
			break
		}
		number++
	}
	return inner.documents()
}

func (s *source) documents() []Node {
	if s.report.stopped {
		return nil
	}
	if s.report.values+estimateValues(s.content) > maxValues {
		s.report.errorf(Place{s.file, s.lines + 1, s.indent + 1}, "%s", tooManyValues())
		s.report.stopped = true
		return nil
	}
	var documents []Node
	for decoder := yaml.NewDecoder(bytes.NewReader(s.content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			if !errors.Is(err, io.EOF) {
				s.syntaxError(err)
			}
			return documents
		}
		root := s.wrap(document.Content[0], "the document")
		mistake := s.report.charge(root.node, 0)
		if mistake != "" {
			root.Errorf("%s", mistake)
			s.report.stopped = true
			return nil
		}
		if root.Present() {
			documents = append(documents, root)
		}
	}
}

var errorLine = regexp.MustCompile(`^line (\d+): `)

func (s *source) syntaxError(err error) {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if match := errorLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	switch before, _, noBreakSpace := bytes.Cut(s.content, []byte("\u00a0")); {
	case noBreakSpace:
		message += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", s.lines+1+bytes.Count(before, []byte("\n")))
	case bytes.Contains(s.content, []byte("```")):
		message += "; remove the ``` lines around it"
	case strings.Contains(message, "expected ',' or ']'"), strings.Contains(message, "expected alphabetic"):
		message += "; close each [ and {, and put quotes around a value that has { or starts with *"
	case strings.Contains(message, "cannot start any token"):
		message += "; indent with spaces, not tabs"
	case strings.Contains(message, "UTF-8"), strings.Contains(message, "control characters"):
		message += "; save the file as UTF-8"
	}
	s.report.errorf(Place{s.file, s.lines + line, s.indent + 1}, "not valid YAML: %s", message)
}
