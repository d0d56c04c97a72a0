package accesslog

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"envoy-rls/internal/tuning/lines"
)

// runLength is how many records are sorted in memory at once.
const runLength = 100_000

// Log gathers the lines of any number of files, in any order.
//
// Envoy writes a line when its request ends, so a log is never quite in order. Records are sorted in runs,
// which wait in a temporary file, so memory does not follow the number of lines.
type Log struct {
	lines.Tally
	parser parser

	unsorted []Record
	spill    *os.File
	// runEnds are offsets in spill.
	runEnds  []int64
	spillErr error
}

// New returns a log that keeps the named fields.
func New(fields []string) *Log {
	l := &Log{parser: parser{seen: map[string]bool{}}}
	for _, name := range fields {
		l.parser.seen[name] = false
	}
	return l
}

// Has reports whether any line has a place for the field, even an empty one.
func (l *Log) Has(field string) bool { return l.parser.seen[field] }

// Add reads one file.
func (l *Log) Add(name string, input io.Reader) error {
	err := l.Each(name, input, func(line []byte) error {
		record, err := l.parser.parse(line)
		if err != nil {
			return err
		}
		if l.unsorted = append(l.unsorted, record); len(l.unsorted) == runLength {
			l.spillErr = cmp.Or(l.spillErr, l.spillRun())
			l.unsorted = l.unsorted[:0]
		}
		return nil
	})
	return cmp.Or(err, l.spillErr)
}

// Close frees the temporary file.
func (l *Log) Close() error {
	if l.spill == nil {
		return nil
	}
	return l.spill.Close()
}

func byTime(a, b Record) int { return cmp.Compare(a.micros, b.micros) }

const recordHead = 12

func (l *Log) spillRun() (err error) {
	if l.spill == nil {
		if l.spill, err = os.CreateTemp("", "envoy-rls-replay"); err != nil {
			return fmt.Errorf("a long log is sorted through a temporary file, so set TMPDIR to a folder that can be written: %w", err)
		}
		// Without a name, the identities in it are gone however the process ends.
		if err := os.Remove(l.spill.Name()); err != nil {
			return err
		}
	}
	slices.SortStableFunc(l.unsorted, byTime)
	output := bufio.NewWriter(l.spill)
	for _, record := range l.unsorted {
		head := binary.BigEndian.AppendUint64(output.AvailableBuffer(), uint64(record.micros))
		// Flush has any error.
		_, _ = output.Write(binary.BigEndian.AppendUint32(head, uint32(len(record.packed))))
		_, _ = output.WriteString(record.packed)
	}
	if err := output.Flush(); err != nil {
		return err
	}
	end, err := l.spill.Seek(0, io.SeekCurrent)
	l.runEnds = append(l.runEnds, end)
	return err
}

// run is a sorted source of records, which ends with io.EOF.
type run struct {
	head Record
	next func() (Record, error)
}

// InOrder calls visit with every record, the earliest first.
func (l *Log) InOrder(visit func(Record)) error {
	// The runs are kept in the order of their heads.
	var runs []run
	advance := func(r run) (err error) {
		if r.head, err = r.next(); err == nil {
			at, _ := slices.BinarySearchFunc(runs, r.head, func(r run, record Record) int { return byTime(r.head, record) })
			runs = slices.Insert(runs, at, r)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	for _, next := range slices.Backward(l.sources()) {
		if err := advance(run{next: next}); err != nil {
			return err
		}
	}
	for len(runs) > 0 {
		first := runs[0]
		runs = slices.Delete(runs, 0, 1)
		visit(first.head)
		if err := advance(first); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) sources() (sources []func() (Record, error)) {
	var start int64
	for _, end := range l.runEnds {
		input := bufio.NewReaderSize(io.NewSectionReader(l.spill, start, end-start), 16<<10)
		sources, start = append(sources, func() (Record, error) { return readRecord(input) }), end
	}
	slices.SortStableFunc(l.unsorted, byTime)
	rest := l.unsorted
	return append(sources, func() (record Record, err error) {
		if len(rest) == 0 {
			return record, io.EOF
		}
		record, rest = rest[0], rest[1:]
		return record, nil
	})
}

func readRecord(input io.Reader) (Record, error) {
	var head [recordHead]byte
	if _, err := io.ReadFull(input, head[:]); err != nil {
		return Record{}, err
	}
	packed := make([]byte, binary.BigEndian.Uint32(head[8:]))
	_, err := io.ReadFull(input, packed)
	return Record{int64(binary.BigEndian.Uint64(head[:])), string(packed)}, err
}
