package events

import (
	"bufio"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/test/testbed"
)

// pipedWriter is a Writer whose output is stuck until startReading.
type pipedWriter struct {
	*Writer
	readEnd  *io.PipeReader
	writeEnd *io.PipeWriter
	read     chan []string
}

func newPipedWriter() *pipedWriter {
	readEnd, writeEnd := io.Pipe()
	return &pipedWriter{
		Writer:   NewWriter(Stream(writeEnd), nil),
		readEnd:  readEnd,
		writeEnd: writeEnd,
		read:     make(chan []string),
	}
}

func (w *pipedWriter) startReading() {
	go func() {
		var lines []string
		scanner := bufio.NewScanner(w.readEnd)
		for scanner.Scan() {
			lines = append(lines, scanner.Text())
		}
		w.read <- lines
	}()
}

// finish closes the writer, and returns all that it wrote.
func (w *pipedWriter) finish(t *testing.T) []string {
	w.Close()
	if err := w.writeEnd.Close(); err != nil {
		t.Error(err)
	}
	return <-w.read
}

// countEvents adds up the events that the lines stand for.
func countEvents(t *testing.T, lines []string) int64 {
	var sum int64
	for _, text := range lines {
		var line Line
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		sum += 1 + line.Suppressed
	}
	return sum
}

func TestRepeatsAreDampedAndAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newPipedWriter()
		w.startReading()
		for range 3500 {
			w.Emit(Event{Kind: RateLimited, Domain: "a\n\"b"}, 1)
			time.Sleep(time.Millisecond)
		}
		lines := w.finish(t)
		testbed.Equal(t, "lines", len(lines), 5)
		testbed.Equal(t, "events", countEvents(t, lines), 3500)
		const wantFirst = `{"time":"2000-01-01T00:00:00Z","event":"rate_limited","domain":"a\n\"b",` +
			`"suppressed_since_last":0,"limit":0,"failed_open":false}`
		testbed.Equal(t, "the first", lines[0], wantFirst)
	})
}

func TestAStuckOutputDelaysNobodyAndLosesNoCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newPipedWriter()
		longActor := Actor{UserID: strings.Repeat("u", 1000)}
		for i := range 50_000 {
			w.Emit(Event{Kind: ToolCallRequest, ToolName: strconv.Itoa(i), Actor: longActor}, 2)
			time.Sleep(time.Millisecond)
		}
		w.startReading()
		lines := w.finish(t)
		testbed.Equal(t, "events", countEvents(t, lines), 100_000)
		if len(lines) > 2*maxDistinct+10 {
			t.Errorf("there are %d lines", len(lines))
		}
		if len(lines[0]) > 500 {
			t.Errorf("a line has %d bytes", len(lines[0]))
		}
	})
}
