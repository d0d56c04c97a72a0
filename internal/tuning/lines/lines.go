// Package lines reads files of one record a line, and keeps count of the lines that cannot be read.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLineBytes = 1 << 20

var errLong = errors.New("it is longer than 1 MiB")

// Tally counts the lines of all files read.
type Tally struct {
	Read       int64 `json:"lines"`
	Unreadable int64 `json:"unreadable_lines"`
	// FirstUnreadable is "file:line: why". It never quotes the line, which may hold secrets.
	FirstUnreadable string `json:"first_unreadable,omitempty"`
}

// Each calls parse with every line that is not blank. An error from parse marks that line as unreadable.
func (t *Tally) Each(name string, input io.Reader, parse func(line []byte) error) error {
	reader := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxLineBytes)
	for number := 1; ; number++ {
		line, err := reader.ReadSlice('\n')
		var fault error
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = reader.ReadSlice('\n')
			fault = errLong
		}
		if line = bytes.TrimSpace(line); fault == nil && len(line) > 0 {
			if fault = parse(line); fault == nil {
				t.Read++
			}
		}
		if fault != nil {
			if t.Unreadable++; t.Unreadable == 1 {
				t.FirstUnreadable = fmt.Sprintf("%s:%d: %v", name, number, fault)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
	}
}
