package events

import (
	"io"
	"os"
)

const fileMode = 0o640

// Output takes whole lines, and keeps a line that was cut short from spoiling the next. It is for one goroutine.
type Output struct {
	writer io.Writer
	// file is nil for a stream, which is neither reopened nor closed.
	file *os.File
	// midLine is true while the last byte written is not the end of a line.
	midLine bool
}

// Stream writes to something that is open already, such as standard output.
func Stream(writer io.Writer) *Output { return &Output{writer: writer} }

// OpenFile appends to a file, which it creates if need be.
func OpenFile(path string) (*Output, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return nil, err
	}
	return &Output{writer: file, file: file, midLine: endsMidLine(path)}, nil
}

// endsMidLine reports whether the file's last line is cut short, as a full disk leaves it.
func endsMidLine(path string) bool {
	info, err := os.Stat(path)
	hasContent := err == nil && info.Mode().IsRegular() && info.Size() > 0
	if !hasContent {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		// A blank line does no harm, and a joined one does.
		return true
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err != nil || last[0] != '\n'
}

// writeLine makes one write of each line, so that events and logs that share a pipe do not mix within a line.
func (o *Output) writeLine(line []byte) error {
	if o.midLine {
		line = append([]byte{'\n'}, line...)
	}
	written, err := o.writer.Write(line)
	if written > 0 {
		o.midLine = line[written-1] != '\n'
	}
	return err
}

// reopen moves to the file that now has the path. If that cannot be opened, the old one stays in use.
func (o *Output) reopen() error {
	if o.file == nil {
		return nil
	}
	next, err := OpenFile(o.file.Name())
	if err != nil {
		return err
	}
	err = o.close()
	*o = *next
	return err
}

func (o *Output) close() error {
	if o.file == nil {
		return nil
	}
	return o.file.Close()
}
