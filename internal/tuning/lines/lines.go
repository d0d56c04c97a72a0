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

var errTooLong = errors.New("it is longer than 1 MiB")

// Tally counts the lines of all files read.
type Tally struct {
	Read       int64 `json:"lines"`
	Unreadable int64 `json:"unreadable_lines"`
	// FirstUnreadable is "file:line: why". It never quotes the line, which may hold secrets.
	FirstUnreadable string `json:"first_unreadable,omitempty"`
}

// Each calls parse with every line that is not blank, without the space around it. The slice holds only for that call.
// An error from parse marks that line as unreadable, and reading goes on.
func (t *Tally) Each(name string, input io.Reader, parse func(line []byte) error) error {
	// A file that Windows has saved may start with a byte order mark, and may be in UTF-16.
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	reader := bufio.NewReaderSize(decoded, maxLineBytes)
	for number := 1; ; number++ {
		line, err := reader.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			t.count(name, number, errTooLong)
			err = skipLine(reader)
		} else if trimmed := bytes.TrimSpace(line); len(trimmed) > 0 {
			parseErr := parse(trimmed)
			t.count(name, number, parseErr)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
	}
}

// count adds one line, which is unreadable if it has a fault.
func (t *Tally) count(name string, number int, fault error) {
	if fault == nil {
		t.Read++
		return
	}
	if t.Unreadable == 0 {
		t.FirstUnreadable = fmt.Sprintf("%s:%d: %v", name, number, fault)
	}
	t.Unreadable++
}

func skipLine(reader *bufio.Reader) error {
	for {
		_, err := reader.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
