package redis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"envoy-rls/store"
)

// decision puts a result together where one answer is not enough: the operation's buckets lie on several shards,
// or its shard did not apply it.
type decision struct {
	store *Store
	op    *operation
	// parts are those that have their answer.
	parts   []*part
	result  store.Result
	verdict store.Verdict
}

// part is the share of an operation that one shard can decide.
type part struct {
	shard *shard
	op    *operation
	// indexes says where each of its buckets is in the whole operation.
	indexes []int
	answer  answer
}

func everyIndex(op *operation) []int {
	indexes := make([]int, len(op.Buckets))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func newDecision(s *Store, op *operation) *decision {
	states := slices.Repeat([]store.State{unknownState}, len(op.Buckets))
	return &decision{store: s, op: op, result: store.Result{States: states}}
}

// addPart takes in a part that has its answer.
func (d *decision) addPart(p *part) {
	d.parts = append(d.parts, p)
	if p.answer.err != nil {
		d.result.Undecided = worse(d.result.Undecided, p.answer.err)
		return
	}
	if p.answer.result.Remembered {
		d.result.Remembered = true
	}
	d.addStates(p.indexes, p.op.Buckets, p.answer.result)
}

// addStates takes in what is known of the buckets at these indexes.
func (d *decision) addStates(indexes []int, buckets []store.Bucket, known store.Result) {
	d.verdict = d.verdict.After(buckets, known.States)
	for i, index := range indexes {
		if !known.States[i].Unknown {
			d.setState(index, known.States[i], known.Now)
		}
	}
}

// setState keeps the times of all states counted from one instant, the latest that any is from.
func (d *decision) setState(index int, state store.State, at time.Time) {
	if at.After(d.result.Now) {
		for i, earlier := range d.result.States {
			d.result.States[i] = aged(earlier, at.Sub(d.result.Now))
		}
		d.result.Now = at
	}
	d.result.States[index] = aged(state, d.result.Now.Sub(at))
}

// conclude decides what the server did not, and then brings the server in line with the verdict.
func (d *decision) conclude(ctx context.Context) (store.Result, error) {
	now := d.store.clock.serverNow()
	if d.result.Undecided != nil && !d.passesInOutage() {
		d.fallBack(ctx)
	}
	d.correctServer(now)
	if !d.isDecided() {
		return store.Result{}, d.result.Undecided
	}
	d.result.Admitted = d.verdict != store.Refused
	d.result.Now = cmp.Or(d.result.Now, now)
	return d.result, nil
}

// passesInOutage reports whether the request goes on uncounted by a shard that is down, unless another refuses it.
func (d *decision) passesInOutage() bool {
	return d.op.Fallback == store.LocalInOverload && healthOf(d.result.Undecided) == down
}

// fallBack judges the buckets that got no answer: by the refusals that are remembered,
// and if the operation allows it, by what this replica has counted.
func (d *decision) fallBack(ctx context.Context) {
	var indexes []int
	var buckets []store.Bucket
	for _, p := range d.parts {
		if p.answer.err != nil {
			indexes = append(indexes, p.indexes...)
			buckets = append(buckets, p.op.Buckets...)
		}
	}
	remembered := d.store.refusals.stillFull(buckets)
	if d.op.Fallback != store.NoFallback {
		verdictSoFar := d.verdict.After(buckets, remembered.States)
		counted := d.store.local.decide(ctx, buckets, d.op.Lease, verdictSoFar)
		d.addStates(indexes, buckets, counted)
	}
	d.addStates(indexes, buckets, remembered)
}

// isDecided reports whether there is a result to give. One refusal is enough, whatever became of the other buckets.
func (d *decision) isDecided() bool {
	if d.result.Undecided == nil || d.verdict == store.Refused {
		return true
	}
	return d.op.Fallback != store.NoFallback && !d.passesInOutage()
}

// correctServer leaves each shard with just the changes that the decision wants. A shard that has answered gets its
// refunds before the request goes on, so that the result shows them. Any other is owed the difference.
func (d *decision) correctServer(now time.Time) {
	var refunds []*part
	for _, p := range d.parts {
		wanted := wantedOf(p.op, func(b *store.Bucket) bool { return d.wants(p, b) })
		if p.answer.effect != applied {
			p.shard.reconcile(p.op, p.answer, wanted, now)
		} else if refund := p.refundOfUnwanted(wanted); refund != nil {
			refunds = append(refunds, refund)
		}
	}
	d.sendRefunds(refunds)
}

// wants reports whether the server should end up with the bucket's charge or refund.
func (d *decision) wants(p *part, b *store.Bucket) bool {
	answered := p.answer.err == nil
	switch {
	case b.Mode == store.Refund:
		return true
	case countsSlots(b) && !answered:
		// Its release may go through another replica and get there first, and the slot would then stay taken.
		return false
	case d.isDecided(), b.Mode == store.Record:
		return d.verdict.Changes(b)
	case answered && d.passesInOutage():
		// The shards that answer keep their charges, and so go on limiting.
		return d.verdict.Changes(b)
	default:
		return false
	}
}
