package accesslog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"envoy-rls/internal/pack"
)

const (
	// timeBytes is the size of a record's time in the file, where its packed fields follow.
	timeBytes = 8
	// blockBytes is how much of a run is read at once. All runs are read side by side, so it is small.
	blockBytes = 8 << 10
)

// runFile keeps runs in a temporary file, which it makes for the first of them. Its zero value is ready.
type runFile struct {
	file *os.File
	// ends has the offset at which each run ends.
	ends []int64
}

// add appends records that are in order, as one run.
func (f *runFile) add(records []Record) error {
	if f.file == nil {
		if err := f.create(); err != nil {
			return err
		}
	}
	if err := writeRecords(f.file, records); err != nil {
		return err
	}
	end, err := f.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	f.ends = append(f.ends, end)
	return nil
}

func (f *runFile) create() error {
	file, err := os.CreateTemp("", "envoy-rls-replay")
	if err != nil {
		const advice = "a long log is sorted through a temporary file, so set TMPDIR to a folder that can be written"
		return fmt.Errorf("%s: %w", advice, err)
	}
	f.file = file
	// Without a name, the identities in it are gone however the process ends.
	return os.Remove(file.Name())
}

// runs returns a reader for each run, in the order in which they were added.
func (f *runFile) runs() []run {
	var runs []run
	var start int64
	for _, end := range f.ends {
		runs = append(runs, &fileRun{input: io.NewSectionReader(f.file, start, end-start)})
		start = end
	}
	return runs
}

func (f *runFile) close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}

func writeRecords(file io.Writer, records []Record) error {
	output := bufio.NewWriter(file)
	var encoded []byte
	for _, record := range records {
		encoded = binary.BigEndian.AppendUint64(encoded[:0], uint64(record.unixMicros))
		encoded = pack.Append(encoded, record.packedFields)
		if _, err := output.Write(encoded); err != nil {
			return err
		}
	}
	return output.Flush()
}

// cutRecord takes the first of the records that writeRecords wrote. It reports false when the text ends too soon.
func cutRecord(text string) (first Record, rest string, ok bool) {
	if len(text) < timeBytes {
		return Record{}, "", false
	}
	unixMicros := binary.BigEndian.Uint64([]byte(text[:timeBytes]))
	fields, rest, ok := pack.Cut(text[timeBytes:])
	// Whoever keeps a field must not keep the whole block with it.
	return Record{unixMicros: int64(unixMicros), packedFields: strings.Clone(fields)}, rest, ok
}

// fileRun reads one run of a runFile.
type fileRun struct {
	input io.Reader
	block [blockBytes]byte
	// unread has been read from input, and not yet returned.
	unread string
}

func (r *fileRun) next() (Record, error) {
	for {
		record, rest, ok := cutRecord(r.unread)
		if ok {
			r.unread = rest
			return record, nil
		}
		if err := r.readBlock(); err != nil {
			return Record{}, err
		}
	}
}

func (r *fileRun) readBlock() error {
	size, err := r.input.Read(r.block[:])
	if size > 0 {
		r.unread += string(r.block[:size])
		return nil
	}
	if errors.Is(err, io.EOF) && r.unread != "" {
		return io.ErrUnexpectedEOF
	}
	return err
}
