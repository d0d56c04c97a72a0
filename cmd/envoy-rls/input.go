package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"envoy-rls/internal/display"
	"envoy-rls/internal/tuning/lines"
)

// readInputs passes each file to read, or standard input for "-" or for no files.
func readInputs(paths []string, progress *progress, read func(name string, input io.Reader) error) error {
	if len(paths) == 0 {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			return usageErrorf("name a file, or pipe one in")
		}
		paths = []string{"-"}
	}
	progress.begin("reading", "bytes")
	for _, path := range paths {
		if err := readInput(path, progress, read); err != nil {
			return err
		}
	}
	return nil
}

func readInput(path string, progress *progress, read func(string, io.Reader) error) error {
	if path == "-" {
		return read("stdin", io.TeeReader(os.Stdin, progress))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	input := io.TeeReader(file, progress)
	if strings.HasSuffix(path, ".gz") {
		if input, err = gzip.NewReader(input); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return read(path, input)
}

// nothingRead is the error for input without one good line.
func nothingRead(tally lines.Tally, what string) error {
	if tally.Unreadable == 0 {
		return fmt.Errorf("the input has no %s", what)
	}
	return fmt.Errorf("the input has no %s that can be read; %s", what, tally.FirstUnreadable)
}

func (p *page) unreadable(tally lines.Tally) {
	if tally.Unreadable > 0 {
		p.linef("Skipped %s. The first is %s.", display.Count(tally.Unreadable, "unreadable line", "unreadable lines"), tally.FirstUnreadable)
	}
}

// progress keeps one line on a terminal up to date. In a pipe it prints nothing.
type progress struct {
	format atomic.Pointer[string]
	count  atomic.Int64
	// stop may be called more than once.
	stop func()
}

func startProgress() *progress {
	p := &progress{stop: func() {}}
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return p
	}
	const clearLine = "\r\x1b[K"
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				fmt.Fprint(os.Stderr, clearLine)
				return
			case <-time.After(300 * time.Millisecond):
				if format := p.format.Load(); format != nil {
					fmt.Fprintf(os.Stderr, clearLine+*format, display.Number(p.count.Load()))
				}
			}
		}
	}()
	p.stop = sync.OnceFunc(func() {
		close(stopping)
		<-stopped
	})
	return p
}

func (p *progress) begin(doing, unit string) {
	p.count.Store(0)
	p.format.Store(new(doing + ": %s " + unit))
}

func (p *progress) step() { p.count.Add(1) }

// Write counts bytes.
func (p *progress) Write(data []byte) (int, error) {
	p.count.Add(int64(len(data)))
	return len(data), nil
}
