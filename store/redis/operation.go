package redis

import (
	"errors"
	"slices"
	"sync"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis/script"
)

// operation is a store.Op on its way to one shard. It has its own copy of the buckets, since it may outlive
// the request.
type operation struct {
	script.Operation
	// began is by the store's clock.
	began time.Time
	// sendBy is when it leaves the queue unsent. Like the Deadline, it is in real time.
	sendBy time.Time
	// answers gets the final answer, and before that a pending one if the reply is late.
	// It is nil for a debt, which nobody waits for.
	answers chan answer
	// isPending means that the pending answer is sent. The shard's lock guards it.
	isPending bool
}

// mostAnswers is how many an operation can get. Its channel has room for them, so giving one never blocks.
const mostAnswers = 2

var operationPool = sync.Pool{New: func() any { return &operation{answers: make(chan answer, mostAnswers)} }}

// newOperation takes all from the Op but its buckets.
func newOperation(from store.Op, began time.Time) *operation {
	op := operationPool.Get().(*operation)
	from.Buckets = op.Buckets[:0]
	*op = operation{Operation: script.Operation{Op: from}, began: began, answers: op.answers}
	return op
}

// recycle is for an operation that no shard holds any more.
func (op *operation) recycle() { operationPool.Put(op) }

func (op *operation) isDebt() bool { return op.answers == nil }

// hasMode reports whether some bucket has one of the modes.
func (op *operation) hasMode(modes ...store.Mode) bool {
	for i := range op.Buckets {
		if slices.Contains(modes, op.Buckets[i].Mode) {
			return true
		}
	}
	return false
}

// stopWaiting lets the request go on while the operation's batch is still out.
func (op *operation) stopWaiting(err error) {
	if !op.isDebt() && !op.isPending {
		op.isPending = true
		op.answers <- answer{err: err, effect: pending}
	}
}

// answer is what became of an operation. Either the result or the error is set.
type answer struct {
	result store.Result
	err    error
	effect effect
	// verdict is the one under which the server charged, if the effect is applied.
	verdict store.Verdict
}

// effect is what an operation has done on the server.
type effect uint8

const (
	noEffect effect = iota
	applied
	// refundsOnly is the effect on a server that is full.
	refundsOnly
	// pending means that the reply is late, and that another answer will follow.
	pending
	// unconfirmed means that no reply will come, and that the server may or may not have applied it.
	unconfirmed
)

// answerFromError is for an operation whose call failed.
func answerFromError(err error) answer {
	if _, isDefinite := errors.AsType[DefiniteError](err); isDefinite {
		return answer{err: err, effect: noEffect}
	}
	return answer{err: err, effect: unconfirmed}
}

// hasChanged reports whether the server is known to have charged or refunded this bucket of the operation.
func (a *answer) hasChanged(b *store.Bucket) bool {
	switch a.effect {
	case applied:
		return a.verdict.Changes(b)
	case refundsOnly:
		return isTakenWhenFull(b)
	default:
		return false
	}
}

// isTakenWhenFull reports whether a full server makes the bucket's change.
func isTakenWhenFull(b *store.Bucket) bool { return b.Mode == store.Refund && !b.FollowsLateCharge }

// countsSlots reports whether the bucket is one of an in_flight limit. A release may free it at any moment,
// so its wait says nothing about when it will have room.
func countsSlots(b *store.Bucket) bool { return b.Spec.Algorithm == store.InFlight }

func isRelease(b *store.Bucket) bool { return b.Mode == store.Refund && countsSlots(b) }

// mayFreeAtAnyMoment reports whether a request that ends, on any replica, can make room in the bucket.
func mayFreeAtAnyMoment(b *store.Bucket) bool { return countsSlots(b) || b.IsProvisional }
