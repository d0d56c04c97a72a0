// Package reload follows a policy's files.
//
// It compares their content twice a second, so it notices any kind of change, on any file system.
package reload

import (
	"context"
	"os"
	"reflect"
	"time"

	"envoy-rls/descriptors"
)

const (
	pollEvery = 500 * time.Millisecond
	// settleFor is how long files must stay the same to count as whole.
	settleFor = 100 * time.Millisecond
)

// Watcher is for one goroutine.
type Watcher struct {
	path string
	seen snapshot
}

type snapshot struct {
	files []descriptors.File
	err   error
}

func read(path string) snapshot {
	files, err := descriptors.ReadFiles(path)
	return snapshot{files, err}
}

func (s snapshot) parse() (*descriptors.Set, error) {
	if s.err != nil {
		return nil, s.err
	}
	return descriptors.Parse(s.files...)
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
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-signals:
			asked = true
		case <-ticker.C:
		}
		current := read(w.path)
		if !asked {
			if reflect.DeepEqual(current, w.seen) {
				continue
			}
			if time.Sleep(settleFor); !reflect.DeepEqual(current, read(w.path)) {
				continue
			}
		}
		w.seen = current
		changed(current.parse())
	}
}
