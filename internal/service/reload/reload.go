// Package reload follows a policy's files.
//
// It compares their content twice a second, so it notices any kind of change, on any file system.
package reload

import (
	"context"
	"os"
	"reflect"
	"runtime/debug"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
)

const (
	pollEvery = 500 * time.Millisecond
	// settleFor is how long files must stay the same to count as whole.
	settleFor = 100 * time.Millisecond
	// maxWriterPause is how long files must stay the same while a program still has one open that it has written to.
	// Some programs never close theirs.
	maxWriterPause = 30 * time.Second
)

// Watcher is for one goroutine.
type Watcher struct {
	path string
	// seen is what was last loaded or rejected.
	seen snapshot
	// held is a change that waits for its writer, and has been the same since heldSince.
	held      snapshot
	heldSince time.Time
}

type snapshot struct {
	files []load.File
	err   error
}

func read(path string) snapshot {
	files, err := load.ReadFiles(path)
	return snapshot{files, err}
}

func (s snapshot) parse() (*descriptors.Set, error) {
	if s.err != nil {
		return nil, s.err
	}
	// Parsing takes several times the memory that a policy keeps, and Go would let the heap grow to twice as much.
	defer debug.FreeOSMemory()
	return load.Parse(s.files...)
}

// Load makes the first load.
func Load(path string) (*Watcher, *descriptors.Set, error) {
	w := &Watcher{path: path, seen: read(path)}
	set, err := w.seen.parse()
	return w, set, err
}

// Run calls changed with the outcome of each change, and of each signal, until ctx ends.
func (w *Watcher) Run(ctx context.Context, signals <-chan os.Signal, changed func(*descriptors.Set, error)) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	writers := newWriters()
	defer writers.close()
	writers.busy(w.seen.files)
	asked := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			asked = true
		case <-ticker.C:
		}
		current := read(w.path)
		if !asked && reflect.DeepEqual(current, w.seen) {
			// This keeps the notices from piling up.
			writers.busy(current.files)
			w.held = snapshot{}
			continue
		}
		if !w.whole(ctx, current, writers) {
			continue
		}
		asked = false
		w.seen, w.held = current, snapshot{}
		changed(current.parse())
	}
}

// whole reports whether the files look finished: their writer has closed them, and they have stopped changing.
func (w *Watcher) whole(ctx context.Context, current snapshot, writers *writers) bool {
	if !reflect.DeepEqual(current, w.held) {
		w.held, w.heldSince = current, time.Now()
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(settleFor):
	}
	if writers.busy(current.files) && time.Since(w.heldSince) < maxWriterPause {
		return false
	}
	return reflect.DeepEqual(current, read(w.path))
}
