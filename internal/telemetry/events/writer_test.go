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

// collect reads what a writer writes, but only once start is closed.
func collect(t *testing.T, start <-chan struct{}) (w *Writer, finish func() []string) {
	reader, writer := io.Pipe()
	w, done := NewWriter(Stream(writer), nil), make(chan []string)
	go func() {
		<-start
		var lines []string
		for scanner := bufio.NewScanner(reader); scanner.Scan(); {
			lines = append(lines, scanner.Text())
		}
		done <- lines
	}()
	return w, func() []string {
		w.Close()
		if err := writer.Close(); err != nil {
			t.Error(err)
		}
		return <-done
	}
}

func total(t *testing.T, lines []string) (sum int64) {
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
		start := make(chan struct{})
		close(start)
		w, finish := collect(t, start)
		for range 3500 {
			w.Emit(Event{Kind: RateLimited, Domain: "a\n\"b"}, 1)
			time.Sleep(time.Millisecond)
		}
		lines := finish()
		testbed.Equal(t, "lines", len(lines), 5)
		testbed.Equal(t, "events", total(t, lines), 3500)
		testbed.Equal(t, "the first", lines[0],
			`{"time":"2000-01-01T00:00:00Z","event":"rate_limited","domain":"a\n\"b","suppressed_since_last":0,"limit":0,"failed_open":false}`)
	})
}

func TestAStuckOutputDelaysNobodyAndLosesNoCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := make(chan struct{})
		w, finish := collect(t, start)
		for i := range 50_000 {
			w.Emit(Event{Kind: ToolCallRequest, ToolName: strconv.Itoa(i), Actor: Actor{UserID: strings.Repeat("u", 1000)}}, 2)
			time.Sleep(time.Millisecond)
		}
		close(start)
		lines := finish()
		testbed.Equal(t, "events", total(t, lines), 100_000)
		if len(lines) > 2*maxDistinct+10 || len(lines[0]) > 500 {
			t.Errorf("%d lines, of %d bytes", len(lines), len(lines[0]))
		}
	})
}
