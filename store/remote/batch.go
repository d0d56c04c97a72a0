package remote

import (
	"fmt"
	"slices"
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

	// began is when the operation first had to wait.
	began time.Time
	done  chan struct{}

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
	// repeated is 1 when the operation names the bucket more than once.
	repeated int64
	lease    store.Lease
}

func termOf(j *job, bucket int) term {
	b := &j.op.Buckets[bucket]
	t := term{
		algorithm: b.Rule.Algorithm, mode: b.Mode, window: b.Rule.Window.Milliseconds(),
		limit: b.Limit, capacity: b.Capacity(), cost: b.Cost,
	}
	if t.algorithm == store.InFlight {
		t.cost, t.lease = min(t.cost, 1), j.op.Lease
	}
	if d := j.digests[bucket]; slices.Contains(j.digests[:bucket], d) || slices.Contains(j.digests[bucket+1:], d) {
		t.repeated = 1
	}
	if !j.reservedAt.IsZero() {
		t.at = j.reservedAt.UnixMicro()
	}
	return t
}

func (t term) String() string {
	text := make([]byte, 0, 96)
	for _, n := range [...]int64{int64(t.algorithm), int64(t.mode), t.window, t.limit, t.capacity, t.cost, t.at, t.repeated} {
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

func newEncoder() *encoder {
	return &encoder{keyNumbers: map[digest]int{}, termNumbers: map[term]int{}}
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
			t := termOf(j, i)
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

// decode gives each job its part of the script's reply, whose form lua/decide.lua gives.
func decode(batch []*job, reply []int64) error {
	buckets := 0
	for _, j := range batch {
		buckets += len(j.op.Buckets)
	}
	misshapen := func() error { return fmt.Errorf("the script answered %d numbers for %d buckets", len(reply), buckets) }
	if len(reply) < 1+2*buckets {
		return misshapen()
	}
	duration := func(micros int64) time.Duration {
		return max(store.Never, time.Duration(min(micros, store.MaxWindow.Microseconds()))*time.Microsecond)
	}
	states, waits := make([]store.State, buckets), reply[1+2*buckets:]
	for i := range states {
		states[i] = store.State{Fits: true, Used: reply[1+2*i], Reset: duration(reply[2+2*i])}
		if states[i].Used >= 0 {
			continue
		}
		if len(waits) == 0 {
			return misshapen()
		}
		states[i].Fits, states[i].Used, states[i].Wait, waits = false, -1-states[i].Used, duration(waits[0]), waits[1:]
	}
	now := time.UnixMicro(reply[0])
	for _, j := range batch {
		n := len(j.op.Buckets)
		j.result, states = store.Result{Admitted: j.earlier != refused, Now: now, States: states[:n:n]}, states[n:]
		for i, state := range j.result.States {
			j.result.Admitted = j.result.Admitted && (state.Fits || !j.op.Buckets[i].Mode.Refuses())
		}
	}
	return nil
}
