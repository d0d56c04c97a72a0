package events

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/test/testbed"
)

// disk takes bytes while it has room.
type disk struct {
	mu   sync.Mutex
	room int
	text strings.Builder
}

func (d *disk) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fits := min(d.room, len(p))
	d.room -= fits
	d.text.Write(p[:fits])
	if fits < len(p) {
		return fits, syscall.ENOSPC
	}
	return fits, nil
}

func (d *disk) setRoom(room int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = room
}

func TestAFullDiskIsCountedAndSpoilsNoLaterLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := &disk{room: 10}
		w := NewWriter(Stream(full), nil)
		w.Emit(Event{Kind: AuthFailed}, 7)
		time.Sleep(5 * time.Second)
		full.setRoom(1 << 20)
		w.Emit(Event{Kind: AuthFailed}, 3)
		w.Close()

		testbed.Equal(t, "lost", w.Lost(), 7)
		lines := strings.Split(strings.TrimSpace(full.text.String()), "\n")
		testbed.Equal(t, "the cut line", lines[0], `{"time":"2`)
		testbed.Equal(t, "events after it", countEvents(t, lines[1:]), 3)
	})
}

func TestReopeningFollowsThePathAndSurvivesAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := testbed.WriteFile(t, filepath.Join(dir, "logs", "events"), "cut")
		output, err := OpenFile(path)
		if err != nil {
			t.Fatal(err)
		}
		reopens := make(chan os.Signal)
		w := NewWriter(output, reopens)
		if err := os.Rename(filepath.Dir(path), filepath.Join(dir, "old")); err != nil {
			t.Fatal(err)
		}
		reopens <- syscall.SIGHUP
		w.Emit(Event{Kind: AuthFailed}, 2)
		time.Sleep(5 * time.Second)

		testbed.WriteFile(t, path, "")
		reopens <- syscall.SIGHUP
		w.Emit(Event{Kind: AuthFailed}, 5)
		w.Close()

		old := strings.Fields(testbed.ReadFile(t, filepath.Join(dir, "old", "events")))
		testbed.Equal(t, "the line of an earlier run", old[0], "cut")
		testbed.Equal(t, "events in the old file", countEvents(t, old[1:]), 2)
		current := strings.Fields(testbed.ReadFile(t, path))
		testbed.Equal(t, "events in the new file", countEvents(t, current), 5)
	})
}

func TestAStuckLogIsBoundedCountedAndKeepsItsLastLine(t *testing.T) {
	const (
		lines     = 5000
		lineBytes = 1000
	)
	reader, writer := io.Pipe()
	q := NewLogQueue(Stream(writer))
	for i := range lines {
		fmt.Fprintf(q, "%*d\n", lineBytes-1, i)
	}
	// Besides the queue, one line may be on its way out.
	kept := lines - int(q.Dropped())
	if kept > maxQueuedBytes/lineBytes+1 {
		t.Fatalf("%d lines are kept", kept)
	}
	text := make([]byte, kept*lineBytes)
	if _, err := io.ReadFull(reader, text); err != nil {
		t.Fatal(err)
	}
	q.Close()
	testbed.Equal(t, "the last line", strings.Fields(string(text))[kept-1], "4999")
}

func TestLogLinesThatFailAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewLogQueue(Stream(&disk{}))
		fmt.Fprint(q, "one\ntwo\n")
		q.Close()
		testbed.Equal(t, "dropped", q.Dropped(), 2)
	})
}
