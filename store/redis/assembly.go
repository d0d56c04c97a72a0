package redis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"envoy-rls/store"
)

// assembly puts a result together where one answer is not enough: the operation's buckets lie on several shards,
// or its shard did not apply it.
type assembly struct {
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

func newAssembly(s *Store, op *operation) *assembly {
	states := slices.Repeat([]store.State{unknownState}, len(op.Buckets))
	return &assembly{store: s, op: op, result: store.Result{States: states}}
}

// addPart takes in a part that has its answer.
func (a *assembly) addPart(p *part) {
	a.parts = append(a.parts, p)
	if p.answer.err != nil {
		a.result.Undecided = worse(a.result.Undecided, p.answer.err)
		return
	}
	if p.answer.result.Remembered {
		a.result.Remembered = true
	}
	a.addStates(p.indexes, p.op.Buckets, p.answer.result)
}

// addStates takes in what is known of the buckets at these indexes.
func (a *assembly) addStates(indexes []int, buckets []store.Bucket, known store.Result) {
	a.verdict = a.verdict.After(buckets, known.States)
	for i, index := range indexes {
		if !known.States[i].Unknown {
			a.setState(index, known.States[i], known.Now)
		}
	}
}

// setState keeps the times of all states counted from one instant, the latest that any is from.
func (a *assembly) setState(index int, state store.State, at time.Time) {
	if at.After(a.result.Now) {
		for i, earlier := range a.result.States {
			a.result.States[i] = aged(earlier, at.Sub(a.result.Now))
		}
		a.result.Now = at
	}
	a.result.States[index] = aged(state, a.result.Now.Sub(at))
}

// conclude decides what the server did not, and then brings the server in line with the verdict.
func (a *assembly) conclude(ctx context.Context) (store.Result, error) {
	now := a.store.clock.serverNow()
	if a.result.Undecided != nil && !a.passesInOutage() {
		a.fallBack(ctx)
	}
	a.correctServer(now)
	if !a.isDecided() {
		return store.Result{}, a.result.Undecided
	}
	a.result.Admitted = a.verdict != store.Refused
	a.result.Now = cmp.Or(a.result.Now, now)
	if a.result.Undecided != nil {
		a.store.local.noteDecision(a.result.Now)
	}
	return a.result, nil
}

// passesInOutage reports whether the request goes on uncounted by a shard that is down, unless another refuses it.
func (a *assembly) passesInOutage() bool {
	return a.op.Fallback == store.LocalInOverload && healthOf(a.result.Undecided) == down
}

// fallBack judges the buckets that got no answer: by the refusals that are remembered,
// and if the operation allows it, by what this replica has counted.
func (a *assembly) fallBack(ctx context.Context) {
	var indexes []int
	var buckets []store.Bucket
	for _, p := range a.parts {
		if p.answer.err != nil {
			indexes = append(indexes, p.indexes...)
			buckets = append(buckets, p.op.Buckets...)
		}
	}
	for _, b := range buckets {
		if b.IsCorrection() {
			a.store.refusals.deduct(&b)
		}
	}
	remembered := a.store.refusals.stillFull(buckets)
	if a.op.Fallback != store.NoFallback {
		verdictSoFar := a.verdict.After(buckets, remembered.States)
		counted := a.store.local.decide(ctx, buckets, a.op.Lease, verdictSoFar)
		a.addStates(indexes, buckets, counted)
	}
	a.addStates(indexes, buckets, remembered)
}

// isDecided reports whether there is a result to give. One refusal is enough, whatever became of the other buckets.
func (a *assembly) isDecided() bool {
	if a.result.Undecided == nil || a.verdict == store.Refused {
		return true
	}
	return a.op.Fallback != store.NoFallback && !a.passesInOutage()
}

// correctServer leaves each shard with just the changes that the decision wants. A shard that has answered gets its
// refunds before the request goes on, so that the result shows them. Any other is owed the difference.
func (a *assembly) correctServer(now time.Time) {
	var refunds []*part
	for _, p := range a.parts {
		wanted := wantedOf(p.op, func(b *store.Bucket) bool { return a.wants(p, b) })
		if p.answer.effect != applied {
			p.shard.reconcile(p.op, p.answer, wanted, now)
		} else if refund := p.refundOfUnwanted(wanted); refund != nil {
			refunds = append(refunds, refund)
		}
	}
	a.sendRefunds(refunds)
}

// wants reports whether the server should end up with the bucket's charge or refund.
func (a *assembly) wants(p *part, b *store.Bucket) bool {
	answered := p.answer.err == nil
	switch {
	case b.Mode == store.Refund:
		return true
	case countsSlots(b) && !answered:
		// A slot is never owed. Its release could reach the server before the debt, through another replica, and
		// the slot would then stay taken until its lease ends.
		return false
	case a.isDecided(), b.Mode == store.Record:
		return a.verdict.Changes(b)
	case answered && a.passesInOutage():
		// The shards that answer keep their charges, and so go on limiting. Nobody would correct a reservation.
		return a.verdict.Changes(b) && !b.IsProvisional
	default:
		return false
	}
}
