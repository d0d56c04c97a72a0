package redis

import (
	"errors"
	"slices"
	"sync"
	"time"

	"envoy-rls/store"
)

// job is an operation on its way through a lane. It has its own copy of the buckets, each with its ID,
// since it may outlive the request.
type job struct {
	store.Op
	// due is when a Record or a Refund should have taken effect, on the server's clock. It is zero for now.
	due time.Time
	// earlier is what other shards have found.
	earlier verdict

	// began is on Store.now's clock, and sendBy and Deadline are on the real one.
	began, sendBy time.Time
	// outcomes has room for a pending outcome and the final one. It is nil for a debt, which nobody waits for.
	outcomes chan outcome
	// isPending means that the first of those is sent. The lane's lock guards it.
	isPending bool
}

var jobs = sync.Pool{New: func() any { return &job{outcomes: make(chan outcome, 2)} }}

// newJob has no buckets yet.
func newJob(op store.Op, began time.Time) *job {
	j := jobs.Get().(*job)
	op.Buckets = j.Buckets[:0]
	*j = job{Op: op, began: began, outcomes: j.outcomes}
	return j
}

// recycle is for a job that no lane holds any more.
func (j *job) recycle() { jobs.Put(j) }

func (j *job) isDebt() bool { return j.outcomes == nil }

func (j *job) has(mode store.Mode) bool {
	return slices.ContainsFunc(j.Buckets, func(b store.Bucket) bool { return b.Mode == mode })
}

// repeats reports whether the job names the bucket at this position more than once.
func (j *job) repeats(position int) bool {
	for i := range j.Buckets {
		if i != position && j.Buckets[i].ID == j.Buckets[position].ID {
			return true
		}
	}
	return false
}

// verdict says which buckets may still be charged. lua/decide.lua reads it.
type verdict byte

const (
	allFit verdict = iota
	shadowsRefused
	refused
)

// after is the verdict once these buckets are judged too.
func (v verdict) after(buckets []store.Bucket, states []store.State) verdict {
	for i := range buckets {
		switch {
		case states[i].Fits:
		case buckets[i].Mode.Refuses():
			return refused
		case buckets[i].Mode == store.Shadow:
			v = max(v, shadowsRefused)
		}
	}
	return v
}

// changes reports whether a bucket is charged or refunded under the verdict.
func (v verdict) changes(b *store.Bucket) bool {
	switch b.Mode {
	case store.Take:
		return b.Cost > 0 && v != refused
	case store.Shadow:
		return b.Cost > 0 && v == allFit
	case store.Tally, store.Record:
		return b.Cost > 0
	default:
		return b.Mode == store.Refund
	}
}

// outcome is what became of a job. Either the result or the error is set.
type outcome struct {
	result store.Result
	err    error
	effect effect
}

// effect is what a job has done on the server.
type effect uint8

const (
	noEffect effect = iota
	applied
	// refundsOnly is the effect on a server that is full.
	refundsOnly
	// pending means that the reply is late, and that another outcome will follow.
	pending
	unconfirmed
)

func failedOutcome(err error) outcome {
	if _, isRejected := errors.AsType[RejectedError](err); isRejected {
		return outcome{err: err, effect: noEffect}
	}
	return outcome{err: err, effect: unconfirmed}
}

// changed says for each of the job's buckets whether the server is known to have charged or refunded it.
func (o *outcome) changed(j *job) []bool {
	changed := make([]bool, len(j.Buckets))
	switch o.effect {
	case applied:
		final := j.earlier.after(j.Buckets, o.result.States)
		for i := range j.Buckets {
			changed[i] = final.changes(&j.Buckets[i])
		}
	case refundsOnly:
		for i := range j.Buckets {
			changed[i] = j.Buckets[i].Mode == store.Refund
		}
	}
	return changed
}
