package events

import (
	"bytes"
	"sync"
	"sync/atomic"
)

// maxQueuedBytes holds some thousands of lines, and so all the mistakes of a rejected policy.
const maxQueuedBytes = 1 << 20

// LogQueue stands between loggers and an output that may be stuck. Write never waits for the output. When the queue is
// full its oldest lines are dropped, so the last words of a process are the ones that remain.
type LogQueue struct {
	output  *Output
	dropped atomic.Int64
	worker  worker
	// wake tells the worker that there is something to write.
	wake chan struct{}

	mu sync.Mutex
	// writes has the text of each call of Write, the oldest first.
	writes      [][]byte
	queuedBytes int
}

// NewLogQueue writes to output until Close.
func NewLogQueue(output *Output) *LogQueue {
	q := &LogQueue{output: output, wake: make(chan struct{}, 1)}
	q.worker = startWorker(q.run)
	return q
}

// Write takes whole lines, and never fails.
func (q *LogQueue) Write(lines []byte) (int, error) {
	q.push(bytes.Clone(lines))
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return len(lines), nil
}

// Dropped counts the lines that found no room, or that the output did not take.
func (q *LogQueue) Dropped() int64 { return q.dropped.Load() }

// Close writes what is queued, unless the output is stuck.
func (q *LogQueue) Close() { q.worker.close() }

func (q *LogQueue) push(lines []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.writes) > 0 && q.queuedBytes+len(lines) > maxQueuedBytes {
		q.drop(q.takeOldest())
	}
	q.writes = append(q.writes, lines)
	q.queuedBytes += len(lines)
}

func (q *LogQueue) pop() (lines []byte, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.writes) == 0 {
		return nil, false
	}
	return q.takeOldest(), true
}

// takeOldest needs the lock.
func (q *LogQueue) takeOldest() []byte {
	oldest := q.writes[0]
	q.writes[0] = nil
	q.writes = q.writes[1:]
	q.queuedBytes -= len(oldest)
	return oldest
}

func (q *LogQueue) drop(lines []byte) {
	count := bytes.Count(lines, []byte{'\n'})
	q.dropped.Add(int64(count))
}

func (q *LogQueue) run(stop <-chan struct{}) {
	for {
		select {
		case <-q.wake:
			q.flush()
		case <-stop:
			q.flush()
			return
		}
	}
}

func (q *LogQueue) flush() {
	for {
		lines, found := q.pop()
		if !found {
			return
		}
		if err := q.output.writeLine(lines); err != nil {
			q.drop(lines)
		}
	}
}
