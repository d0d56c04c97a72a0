package remote

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"envoy-rls/store"
)

// part is the share of an operation that one lane can decide.
type part struct {
	lane *lane
	// positions are the indexes of its buckets in the operation.
	positions []int
	// reserved are those that it charged, at reservedAt, before the whole verdict was known.
	reserved   []int
	reservedAt time.Time
}

// spreadOp is an operation whose buckets lie on several shards.
//
// It reserves on one shard after another, and gives back if a later one refuses. So it may briefly refuse
// too much, and never admits too much. The smallest limits go first: a caller who is over their own
// limit then never holds a reservation in a bucket that others share.
type spreadOp struct {
	op      store.Op
	digests []digest
	began   time.Time
	result  store.Result
	verdict verdict
}

func (s *Store) decideAcrossLanes(op store.Op, digests []digest) (store.Result, error) {
	spread := spreadOp{op: op, digests: digests, began: time.Now(), result: store.Result{States: make([]store.State, len(op.Buckets))}}
	parts := s.split(op, digests)
	var failure error
	for _, p := range parts {
		failure = cmp.Or(spread.reserve(p), failure)
	}
	spread.result.Admitted = spread.verdict != refused
	if failure != nil && (!op.PassesInOutage || errors.Is(failure, store.ErrOverloaded)) {
		spread.verdict = refused
	}
	for _, p := range parts {
		spread.giveBack(p)
	}
	// A refusal by the shards that answered stands, whatever the others would have said.
	if failure != nil && spread.result.Admitted {
		return store.Result{}, failure
	}
	return spread.result, nil
}

func (s *Store) split(op store.Op, digests []digest) []*part {
	var parts []*part
	for i, d := range digests {
		lane := s.laneOf(d)
		at := slices.IndexFunc(parts, func(p *part) bool { return p.lane == lane })
		if at < 0 {
			at, parts = len(parts), append(parts, &part{lane: lane})
		}
		parts[at].positions = append(parts[at].positions, i)
	}
	smallest := func(p *part) int64 {
		least := store.MaxAmount
		for _, i := range p.positions {
			least = min(least, op.Buckets[i].Capacity())
		}
		return least
	}
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(smallest(a), smallest(b)) })
	return parts
}

// charges reports whether the verdict so far lets a Take or Shadow bucket be charged.
func (o *spreadOp) charges(mode store.Mode) bool {
	return mode == store.Take && o.verdict != refused || mode == store.Shadow && o.verdict == allFit
}

func (o *spreadOp) reserve(p *part) error {
	result, err := p.lane.do(o.jobFor(p.positions))
	if err != nil {
		for _, i := range p.positions {
			o.result.States[i].Fits = true
		}
		return err
	}
	o.result.Now, p.reservedAt = result.Now, result.Now
	if !result.Admitted {
		o.verdict = refused
	}
	for n, i := range p.positions {
		o.result.States[i] = result.States[n]
		if !result.States[n].Fits && o.op.Buckets[i].Mode == store.Shadow {
			o.verdict = max(o.verdict, shadowsRefused)
		}
	}
	for _, i := range p.positions {
		if b := &o.op.Buckets[i]; b.Cost > 0 && o.charges(b.Mode) {
			p.reserved = append(p.reserved, i)
		}
	}
	return nil
}

func (o *spreadOp) giveBack(p *part) {
	undone := slices.DeleteFunc(p.reserved, func(i int) bool { return o.charges(o.op.Buckets[i].Mode) })
	if len(undone) == 0 {
		return
	}
	j := o.jobFor(undone)
	for i := range j.op.Buckets {
		j.op.Buckets[i].Mode = store.Refund
	}
	j.reservedAt = p.reservedAt
	// If this fails, the reservation stays until its window passes.
	result, err := p.lane.do(j)
	if err != nil {
		return
	}
	for n, i := range undone {
		for later := n; later < len(undone); later++ {
			if o.digests[undone[later]] == o.digests[i] {
				o.result.States[i] = result.States[later]
			}
		}
	}
}

func (o *spreadOp) jobFor(positions []int) *job {
	j := &job{op: store.Op{Lease: o.op.Lease}, earlier: o.verdict, began: o.began, done: make(chan struct{}, 1)}
	for _, i := range positions {
		j.op.Buckets, j.digests = append(j.op.Buckets, o.op.Buckets[i]), append(j.digests, o.digests[i])
	}
	return j
}
