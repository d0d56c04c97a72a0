package events

import "time"

// closeTimeout is how long a stuck output may delay the end of the process.
const closeTimeout = 2 * time.Second

// worker is the one goroutine that writes to an Output, and so the only one that a stuck output holds up.
type worker struct {
	stop chan struct{}
	done chan struct{}
}

// startWorker calls run, which must write what is left and return once stop is closed.
func startWorker(run func(stop <-chan struct{})) worker {
	w := worker{stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		run(w.stop)
	}()
	return w
}

// close waits for the goroutine to end, but no longer than closeTimeout.
func (w worker) close() {
	close(w.stop)
	select {
	case <-w.done:
	case <-time.After(closeTimeout):
	}
}
