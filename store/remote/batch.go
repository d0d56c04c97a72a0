package remote

import (
	"fmt"
	"strconv"
	"time"

	"envoy-rls/store"
)

// job is an operation on its way through a lane.
type job struct {
	op      store.Op
	digests []digest
	// reservedAt, on a Refund, is when the charge that it undoes was made.
	reservedAt time.Time
	// earlier is what other parts of a spread operation have found.
	earlier verdict

	queuedAt time.Time
	// wake says either that the job is finished, or that its goroutine must send the next batch.
	wake     chan struct{}
	finished bool

	result store.Result
	err    error
}

// verdict says which buckets may still be charged. lua/decide.lua reads it.
type verdict byte

const (
	allFit verdict = iota
	shadowsRefused
	refused
)

// term is what a job wants of a bucket, without the key. lua/decide.lua reads it.
type term struct {
	algorithm                         store.Algorithm
	mode                              store.Mode
	window, limit, capacity, cost, at int64
	lease                             store.Lease
}

func termOf(j *job, b *store.Bucket) term {
	t := term{
		algorithm: b.Rule.Algorithm, mode: b.Mode, window: b.Rule.Window.Milliseconds(),
		limit: b.Limit, capacity: b.Capacity(), cost: b.Cost,
	}
	if t.algorithm == store.InFlight {
		t.cost, t.lease = min(t.cost, 1), j.op.Lease
	}
	if !j.reservedAt.IsZero() {
		t.at = j.reservedAt.UnixMicro()
	}
	return t
}

func (t term) String() string {
	text := make([]byte, 0, 96)
	for _, n := range [...]int64{int64(t.algorithm), int64(t.mode), t.window, t.limit, t.capacity, t.cost, t.at} {
		text = append(strconv.AppendInt(text, n, 10), ' ')
	}
	return string(strconv.AppendUint(text, uint64(t.lease), 16))
}

// encoder turns a batch into the script's keys and arguments, naming each key and each term once.
// Its buffers serve one batch after another.
type encoder struct {
	keyNumbers  map[digest]int
	termNumbers map[term]int
	keyText     []byte
	keyEnds     []int
	program     []byte
}

func newEncoder() encoder {
	return encoder{keyNumbers: map[digest]int{}, termNumbers: map[term]int{}}
}

func (e *encoder) encode(batch []*job, maker *keyMaker, clockKey, now string) (keys, arguments []string) {
	clear(e.keyNumbers)
	clear(e.termNumbers)
	e.keyText, e.keyEnds, e.program = e.keyText[:0], e.keyEnds[:0], e.program[:0]
	arguments = append(make([]string, 0, 4), now, "")
	for _, j := range batch {
		e.writeNumber(len(j.op.Buckets))
		e.program = append(e.program, '0'+byte(j.earlier))
		for i := range j.op.Buckets {
			b := &j.op.Buckets[i]
			e.writeNumber(e.keyNumber(maker, b.Rule, j.digests[i]))
			t := termOf(j, b)
			number, known := e.termNumbers[t]
			if !known {
				number = len(e.termNumbers)
				e.termNumbers[t] = number
				arguments = append(arguments, t.String())
			}
			e.writeNumber(number)
		}
	}
	arguments[1] = string(e.program)

	keys = append(make([]string, 0, len(e.keyEnds)+1), clockKey)
	text, start := string(e.keyText), 0
	for _, end := range e.keyEnds {
		keys, start = append(keys, text[start:end]), end
	}
	return keys, arguments
}

// keyNumber is the key's index in Lua's KEYS, where the clock key is 1.
func (e *encoder) keyNumber(maker *keyMaker, rule *store.Rule, d digest) int {
	number, known := e.keyNumbers[d]
	if !known {
		number = len(e.keyEnds) + 2
		e.keyNumbers[d] = number
		e.keyText = maker.appendKey(e.keyText, rule, d)
		e.keyEnds = append(e.keyEnds, len(e.keyText))
	}
	return number
}

// writeNumber writes two digits of base 64, counted from '0'.
func (e *encoder) writeNumber(n int) {
	e.program = append(e.program, '0'+byte(n/64), '0'+byte(n%64))
}

// decode gives each job its part of the script's reply.
func decode(batch []*job, reply []int64) error {
	buckets := 0
	for _, j := range batch {
		buckets += len(j.op.Buckets)
	}
	if len(reply) != 1+3*buckets {
		return fmt.Errorf("the script answered %d numbers for %d buckets", len(reply), buckets)
	}
	now, reply := time.UnixMicro(reply[0]), reply[1:]
	states := make([]store.State, buckets)
	for _, j := range batch {
		n := len(j.op.Buckets)
		j.result = store.Result{Admitted: j.earlier != refused, Now: now, States: states[:n:n]}
		for i := range n {
			used, reset, wait := reply[3*i], time.Duration(reply[3*i+1]), time.Duration(reply[3*i+2])
			states[i] = store.State{
				Fits: wait == 0, Used: used, Reset: reset * time.Microsecond, Wait: max(wait*time.Microsecond, store.Never),
			}
			if wait != 0 && j.op.Buckets[i].Mode.Refuses() {
				j.result.Admitted = false
			}
		}
		states, reply = states[n:], reply[3*n:]
	}
	return nil
}
