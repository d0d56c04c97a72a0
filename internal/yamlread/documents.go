package yamlread

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"gopkg.in/yaml.v3"
)

const maxFileBytes = 16 * mebibyte

// ReadFile reads a file of a size that people write.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes/mebibyte)
	}
	return content, err
}

// source is a YAML text: a whole file, or one value in a file, as a ConfigMap holds a policy.
type source struct {
	report  *Report
	file    string
	content []byte
	// linesAbove and indent say where the text stands in its file.
	linesAbove, indent int
	// allowsBlanks is set by Node.AllowingBlanks.
	allowsBlanks bool
}

// place turns a line and a column of the text into those of its file. All count from 1.
func (s *source) place(line, column int) Place {
	return Place{File: s.file, Line: s.linesAbove + line, Column: s.indent + column}
}

// Documents returns the file's documents that are not empty.
func (r *Report) Documents(file string, content []byte) []Node {
	whole := &source{report: r, file: file, content: content}
	return whole.documents()
}

// Documents reads the node's text as YAML. Places are right for a block scalar, which is how ConfigMaps hold files.
func (n Node) Documents() []Node {
	// A block's text starts on the line after its |.
	firstLine := n.node.Line + 1
	inner := &source{
		report:     n.source.report,
		file:       n.source.file,
		content:    []byte(n.Text()),
		linesAbove: n.Place().Line,
		indent:     n.source.indentOf(firstLine),
	}
	return inner.documents()
}

// indentOf counts the spaces with which a line of the text starts.
func (s *source) indentOf(lineNumber int) int {
	number := 0
	for line := range bytes.Lines(s.content) {
		number++
		if number == lineNumber {
			return len(line) - len(bytes.TrimLeft(line, " "))
		}
	}
	return 0
}

// documents returns those before a syntax error, and none if the text is too large.
func (s *source) documents() []Node {
	if s.report.stopped {
		return nil
	}
	if err := s.report.size.checkRoomFor(s.content); err != nil {
		s.report.stopAt(s.place(1, 1), err.Error())
		return nil
	}
	var documents []Node
	decoder := yaml.NewDecoder(bytes.NewReader(s.content))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents
		}
		if err != nil {
			s.reportSyntaxError(err)
			return documents
		}
		root := s.wrap(document.Content[0], "the document")
		if err := s.report.size.addTree(root.node, 0); err != nil {
			s.report.stopAt(root.Place(), err.Error())
			return nil
		}
		if root.Present() {
			documents = append(documents, root)
		}
	}
}
