package events

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"envoy-rls/store"
)

const (
	flushEvery = 100 * time.Millisecond
	// maxDistinct bounds memory and output. Past it, events lose their actor and tool, and keep their count.
	maxDistinct   = 5000
	maxActorBytes = 256
	closeTimeout  = 2 * time.Second
)

// quietAfter is how long the repeats of a written event are only counted.
func quietAfter(kind Kind) time.Duration {
	if kind == ServiceDegraded {
		return time.Minute
	}
	return time.Second
}

// Writer damps and writes events. Emit never waits for the output: while that is stuck, counts pile up.
type Writer struct {
	output      *Output
	reopens     <-chan os.Signal
	lost        atomic.Int64
	writeErrors rate.Sometimes
	stop, done  chan struct{}

	mu      sync.Mutex
	tallies map[Event]*tally
}

type tally struct {
	unwritten int64
	// amount is the sum for the unwritten repeats of a loss.
	amount int64
	// first is when the oldest unwritten repeat happened.
	first      time.Time
	quietUntil time.Time
}

// NewWriter writes to output until Close, which closes a file too. A file is opened anew at each signal on reopens.
func NewWriter(output *Output, reopens <-chan os.Signal) *Writer {
	w := &Writer{
		output: output, reopens: reopens, writeErrors: rate.Sometimes{Interval: time.Minute},
		stop: make(chan struct{}), done: make(chan struct{}), tallies: map[Event]*tally{},
	}
	go w.run()
	return w
}

// Emit records that the event happened so many times.
func (w *Writer) Emit(event Event, times int64) { w.add(event, times, 0) }

// EmitLoss records what will not reach the store.
func (w *Writer) EmitLoss(loss store.Loss) {
	event := Event{Kind: ChargeLost, Domain: loss.Domain, Class: loss.Class, LimitName: loss.Limit, Reason: string(loss.Cause)}
	if loss.Amount < 0 {
		event.Kind, loss.Amount = RefundLost, -loss.Amount
	}
	w.add(event, 1, loss.Amount)
}

func (w *Writer) add(event Event, times, amount int64) {
	for _, id := range [...]*string{&event.UserID, &event.OrgID, &event.ClientID} {
		*id = (*id)[:min(len(*id), maxActorBytes)]
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.tallies[event]
	if t == nil && len(w.tallies) >= maxDistinct {
		event.Actor, event.ToolName = Actor{}, ""
		t = w.tallies[event]
	}
	if t == nil {
		// The ids are slices of a whole call, which must not be kept for their sake.
		event.Actor = Actor{strings.Clone(event.UserID), strings.Clone(event.OrgID), strings.Clone(event.ClientID)}
		t = &tally{}
		w.tallies[event] = t
	}
	if t.unwritten == 0 {
		t.first = time.Now()
	}
	t.unwritten += times
	t.amount += amount
}

// Lost counts the events that the output did not take. A damped line counts in full.
func (w *Writer) Lost() int64 { return w.lost.Load() }

// Close writes what is still only counted, unless the output is stuck.
func (w *Writer) Close() {
	close(w.stop)
	select {
	case <-w.done:
	case <-time.After(closeTimeout):
	}
}

func (w *Writer) run() {
	defer close(w.done)
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.write(w.due(time.Now(), false))
		case <-w.reopens:
			if err := w.output.reopen(); err != nil {
				slog.Error("cannot reopen the file of events", "error", err)
			}
		case <-w.stop:
			w.write(w.due(time.Now(), true))
			if err := w.output.close(); err != nil {
				slog.Error("cannot close the file of events", "error", err)
			}
			return
		}
	}
}

func (w *Writer) due(now time.Time, closing bool) (lines []Line) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for event, t := range w.tallies {
		switch {
		case !closing && now.Before(t.quietUntil):
		case t.unwritten == 0:
			delete(w.tallies, event)
		case !closing && t.quietUntil.IsZero() && t.amount == 0:
			lines = append(lines, Line{Time: t.first.UTC(), Event: event})
			t.unwritten, t.quietUntil = t.unwritten-1, now.Add(quietAfter(event.Kind))
		default:
			lines = append(lines, Line{t.first.UTC(), event, t.unwritten - 1, t.amount})
			t.unwritten, t.amount, t.quietUntil = 0, 0, now.Add(quietAfter(event.Kind))
		}
	}
	return lines
}

func (w *Writer) write(lines []Line) {
	slices.SortFunc(lines, func(a, b Line) int { return a.Time.Compare(b.Time) })
	for _, line := range lines {
		if err := w.writeLine(line); err != nil {
			w.lost.Add(1 + line.Suppressed)
			w.writeErrors.Do(func() { slog.Error("events are being lost", "error", err) })
		}
	}
}

func (w *Writer) writeLine(line Line) error {
	text, err := line.marshal()
	if err != nil {
		return err
	}
	return w.output.writeLine(append(text, '\n'))
}
