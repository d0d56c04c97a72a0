package redis

import (
	"fmt"
	"strconv"
	"time"

	"envoy-rls/store"
)

// batch is the jobs of one call.
type batch struct {
	jobs []*job
	// serverIsFull makes the call look and refund, and charge nothing.
	serverIsFull bool
}

// term is what a job wants of a bucket, without the key. lua/decide.lua reads it.
type term struct {
	algorithm                          store.Algorithm
	mode                               store.Mode
	window, limit, capacity, cost, due int64
	// repeated is 1 when the operation names the bucket more than once.
	repeated int64
	lease    store.Lease
}

func (b *batch) termOf(j *job, position int) term {
	bucket := &j.Buckets[position]
	t := term{
		algorithm: bucket.Spec.Algorithm, mode: bucket.Mode, window: bucket.Spec.Window.Milliseconds(),
		limit: bucket.Limit, capacity: bucket.Capacity(), cost: bucket.Amount(),
	}
	if t.algorithm == store.InFlight {
		t.lease = j.Lease
	}
	if j.repeats(position) {
		t.repeated = 1
	}
	if !j.due.IsZero() {
		t.due = j.due.UnixMicro()
	}
	if b.serverIsFull && alwaysCharged(bucket) {
		t.mode = store.Peek
	}
	return t
}

func alwaysCharged(b *store.Bucket) bool {
	return b.Cost > 0 && (b.Mode == store.Tally || b.Mode == store.Record)
}

func (t term) String() string {
	const decimal, hexadecimal = 10, 16
	numbers := [...]int64{int64(t.algorithm), int64(t.mode), t.window, t.limit, t.capacity, t.cost, t.due, t.repeated}
	text := make([]byte, 0, 96)
	for _, n := range numbers {
		text = append(strconv.AppendInt(text, n, decimal), ' ')
	}
	return string(strconv.AppendUint(text, uint64(t.lease), hexadecimal))
}

// The places in the script's KEYS and ARGV, which lua/prelude.lua describes.
const (
	firstBucketKey     = 2
	operationsArgument = 2
)

// encoder turns a batch into the script's keys and arguments, naming each key and each term once.
// Its buffers serve one batch after another.
type encoder struct {
	maker      *keyMaker
	scratchKey string

	keyNumbers  map[store.ID]int
	termNumbers map[term]int
	keyText     []byte
	keyEnds     []int
	keyRules    []*store.Spec
	program     []byte
}

func newEncoder(maker *keyMaker, tag int) *encoder {
	return &encoder{
		maker: maker, scratchKey: maker.scratchKey(tag),
		keyNumbers: map[store.ID]int{}, termNumbers: map[term]int{},
	}
}

// encode takes the caller's time as text, or nothing for the server's.
func (e *encoder) encode(b *batch, now string) (keys, arguments []string) {
	clear(e.keyNumbers)
	clear(e.termNumbers)
	e.keyText, e.keyEnds, e.keyRules, e.program = e.keyText[:0], e.keyEnds[:0], e.keyRules[:0], e.program[:0]
	least, memory := allFit, ""
	if b.serverIsFull {
		least, memory = refused, "full"
	}
	arguments = append(make([]string, 0, 4), now, memory, "")
	for _, j := range b.jobs {
		e.writeNumber(len(j.Buckets))
		e.program = append(e.program, '0'+byte(max(j.earlier, least)))
		for i := range j.Buckets {
			e.writeNumber(e.keyNumber(&j.Buckets[i]))
			t := b.termOf(j, i)
			number, known := e.termNumbers[t]
			if !known {
				number = len(e.termNumbers)
				e.termNumbers[t] = number
				arguments = append(arguments, t.String())
			}
			e.writeNumber(number)
		}
	}
	arguments[operationsArgument] = string(e.program)

	keys = append(make([]string, 0, len(e.keyEnds)+1), e.scratchKey)
	text, start := string(e.keyText), 0
	for _, end := range e.keyEnds {
		keys = append(keys, text[start:end])
		start = end
	}
	return keys, arguments
}

func (e *encoder) keyNumber(b *store.Bucket) int {
	number, known := e.keyNumbers[b.ID]
	if !known {
		number = firstBucketKey + len(e.keyEnds)
		e.keyNumbers[b.ID] = number
		e.keyText = e.maker.appendKey(e.keyText, b)
		e.keyEnds = append(e.keyEnds, len(e.keyText))
		e.keyRules = append(e.keyRules, b.Spec)
	}
	return number
}

// writeNumber writes two digits of base 64, counted from '0'.
func (e *encoder) writeNumber(n int) {
	const base = 64
	e.program = append(e.program, '0'+byte(n/base), '0'+byte(n%base))
}

// answer is the script's reply to a batch.
type answer struct {
	now time.Time
	// states has those of each job in turn.
	states []store.State
	// discarded has the rule of each key that held no bucket.
	discarded []*store.Spec
}

// decode reads the reply to the batch that was encoded last. lua/decide.lua gives its form.
func (e *encoder) decode(b *batch, reply []int64) (answer, error) {
	const numbersForABucket = 2
	buckets := 0
	for _, j := range b.jobs {
		buckets += len(j.Buckets)
	}
	misshapen := func() error { return fmt.Errorf("the script answered %d numbers for %d buckets", len(reply), buckets) }
	if len(reply) <= numbersForABucket*buckets {
		return answer{}, misshapen()
	}
	a := answer{now: time.UnixMicro(reply[0]), states: make([]store.State, buckets)}
	pairs, rest := reply[1:], reply[1+numbersForABucket*buckets:]
	for i := range a.states {
		used, reset := pairs[numbersForABucket*i], durationOf(pairs[numbersForABucket*i+1])
		switch {
		case used >= 0:
			a.states[i] = store.State{Fits: true, Used: used, Reset: reset}
		case len(rest) == 0:
			return answer{}, misshapen()
		default:
			a.states[i] = store.State{Used: -1 - used, Reset: reset, Wait: durationOf(rest[0])}
			rest = rest[1:]
		}
	}
	for _, number := range rest {
		position := int(number) - firstBucketKey
		if position < 0 || position >= len(e.keyRules) {
			return answer{}, misshapen()
		}
		a.discarded = append(a.discarded, e.keyRules[position])
	}
	return a, nil
}

func durationOf(micros int64) time.Duration {
	if micros < 0 {
		return store.Never
	}
	return time.Duration(min(micros, store.MaxWindow.Microseconds())) * time.Microsecond
}

// next takes the outcome of the batch's next job off the answer.
func (a *answer) next(j *job, serverIsFull bool) outcome {
	count := len(j.Buckets)
	states := a.states[:count:count]
	a.states = a.states[count:]
	admitted := j.earlier.after(j.Buckets, states) != refused
	result := store.Result{Admitted: admitted, Now: a.now, States: states}
	if !serverIsFull {
		return outcome{result: result, effect: applied}
	}
	// A refusal holds on a full server too. A pass does not, since what others have passed since is not there.
	mayCharge := j.has(store.Take) || j.has(store.Shadow) || j.has(store.Tally) || j.has(store.Record)
	if admitted && mayCharge {
		return outcome{err: errFull, effect: refundsOnly}
	}
	return outcome{result: result, effect: refundsOnly}
}
