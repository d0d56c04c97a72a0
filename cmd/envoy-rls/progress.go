package main

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"envoy-rls/internal/display"
)

const (
	redrawInterval = 300 * time.Millisecond
	// clearLine moves a terminal's cursor to the start of its line, and erases the line.
	clearLine = "\r\x1b[K"
)

// progress keeps one line on a terminal up to date, such as "reading: 1,024 bytes". In a pipe it prints nothing.
type progress struct {
	// task is nil until the first begin.
	task  atomic.Pointer[task]
	count atomic.Int64
	// stop erases the line. It may be called more than once.
	stop func()
}

// task is the words on either side of the count.
type task struct {
	doing, unit string
}

func startProgress() *progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return &progress{stop: func() {}}
	}
	p := &progress{}
	stopping := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { p.drawUntil(stopping) })
	p.stop = sync.OnceFunc(func() {
		close(stopping)
		drawing.Wait()
	})
	return p
}

func (p *progress) drawUntil(stopping <-chan struct{}) {
	for {
		select {
		case <-stopping:
			fmt.Fprint(os.Stderr, clearLine)
			return
		case <-time.After(redrawInterval):
			if task := p.task.Load(); task != nil {
				fmt.Fprintf(os.Stderr, "%s%s: %s %s", clearLine, task.doing, display.Number(p.count.Load()), task.unit)
			}
		}
	}
}

// begin starts the count again, for another task.
func (p *progress) begin(doing, unit string) {
	p.count.Store(0)
	p.task.Store(&task{doing: doing, unit: unit})
}

func (p *progress) advance() { p.count.Add(1) }

// Write counts bytes.
func (p *progress) Write(data []byte) (int, error) {
	p.count.Add(int64(len(data)))
	return len(data), nil
}
