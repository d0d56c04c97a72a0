package redis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"envoy-rls/store"
)

// defaultWait is for an operation that has no deadline.
const defaultWait = time.Minute

// Decide implements store.Store.
func (s *Store) Decide(ctx context.Context, op store.Op) (store.Result, error) {
	j := newJob(op, s.now())
	if j.Deadline.IsZero() {
		j.Deadline = time.Now().Add(defaultWait)
	}
	for _, b := range op.Buckets {
		b.ID = s.keys.identify(&b)
		j.Buckets = append(j.Buckets, b)
	}
	s.local.release(ctx, j)

	remembered, known, renewing := s.refusals.recent(j)
	if known {
		s.oweTallies(j, remembered)
		j.recycle()
		return remembered, nil
	}
	if renewing != nil {
		defer s.refusals.endRenewal(renewing)
	}
	sole := s.soleLane(j)
	if sole == nil {
		return s.decideAcrossLanes(ctx, j)
	}
	sole.submit(j)
	o := <-j.outcomes
	if o.effect == applied {
		j.recycle()
		return o.result, nil
	}
	d := newDecision(s, j)
	d.add(&part{lane: sole, job: j, positions: everyPosition(j), outcome: o})
	return d.conclude(ctx)
}

// oweTallies makes the charges that a refusal does not prevent.
func (s *Store) oweTallies(j *job, remembered store.Result) {
	if !j.has(store.Tally) && !j.has(store.Record) {
		return
	}
	for _, p := range s.split(j) {
		wanted := make([]bool, len(p.job.Buckets))
		for i := range wanted {
			wanted[i] = refused.changes(&p.job.Buckets[i])
		}
		p.lane.reconcile(p.job, outcome{result: remembered}, wanted, remembered.Now)
	}
}

// decision is an operation that took more than one plain answer: its buckets lie on several shards,
// or one of them did not decide.
type decision struct {
	store   *Store
	job     *job
	parts   []*part
	result  store.Result
	verdict verdict
}

// part is the share of an operation that one lane can decide.
type part struct {
	lane *lane
	job  *job
	// positions are the indexes of its buckets in the operation.
	positions []int
	outcome   outcome
}

func everyPosition(j *job) []int {
	positions := make([]int, len(j.Buckets))
	for i := range positions {
		positions[i] = i
	}
	return positions
}

func newDecision(s *Store, j *job) *decision {
	states := slices.Repeat([]store.State{unknownState}, len(j.Buckets))
	return &decision{store: s, job: j, result: store.Result{States: states}}
}

// add takes in a part that has its outcome.
func (d *decision) add(p *part) {
	d.parts = append(d.parts, p)
	if p.outcome.err != nil {
		d.result.Undecided = worse(d.result.Undecided, p.outcome.err)
		return
	}
	d.result.Remembered = d.result.Remembered || p.outcome.result.Remembered
	d.note(p.positions, p.job.Buckets, p.outcome.result)
}

// note takes in what is known of some buckets.
func (d *decision) note(positions []int, buckets []store.Bucket, known store.Result) {
	d.verdict = d.verdict.after(buckets, known.States)
	for n, position := range positions {
		if !known.States[n].Unknown {
			d.setState(position, known.States[n], known.Now)
		}
	}
}

// setState keeps the times of all states counted from one instant, the latest that any is from.
func (d *decision) setState(position int, state store.State, at time.Time) {
	if at.After(d.result.Now) {
		for i, earlier := range d.result.States {
			d.result.States[i] = aged(earlier, at.Sub(d.result.Now))
		}
		d.result.Now = at
	}
	d.result.States[position] = aged(state, d.result.Now.Sub(at))
}

// conclude decides what the server did not, and then brings the server in line with the verdict.
func (d *decision) conclude(ctx context.Context) (store.Result, error) {
	now := d.store.serverTime()
	decided := d.result.Undecided == nil || d.standIn(ctx)
	var refunds []*part
	for _, p := range d.parts {
		wanted := make([]bool, len(p.job.Buckets))
		for i := range wanted {
			wanted[i] = d.wants(p, &p.job.Buckets[i], decided)
		}
		if p.outcome.effect != applied {
			p.lane.reconcile(p.job, p.outcome, wanted, now)
		} else if refund := p.refundOfUnwanted(wanted); refund != nil {
			refunds = append(refunds, refund)
		}
	}
	d.giveBack(refunds)
	if !decided {
		return store.Result{}, d.result.Undecided
	}
	d.result.Admitted, d.result.Now = d.verdict != refused, cmp.Or(d.result.Now, now)
	return d.result, nil
}

// wants reports whether the server should end up with the bucket's charge or refund.
func (d *decision) wants(p *part, b *store.Bucket, decided bool) bool {
	answered := p.outcome.err == nil
	switch {
	case b.Mode == store.Refund:
		return true
	case freedAtAnyMoment(b) && !answered:
		// Its release may go through another replica and get there first, and the slot would then stay taken.
		return false
	case decided, b.Mode == store.Record:
		return d.verdict.changes(b)
	default:
		return answered && d.passesUndecided() && d.verdict.changes(b)
	}
}

// passesUndecided reports whether the request goes on because the server is down.
func (d *decision) passesUndecided() bool {
	return d.job.Fallback == store.LocalInOverload && severityOf(d.result.Undecided) == down
}

// standIn decides the buckets that got no answer, from what is remembered and then from what this replica has counted.
// It returns false where neither may. A refusal by the shards that answered stands in any case.
func (d *decision) standIn(ctx context.Context) bool {
	if d.passesUndecided() {
		return d.verdict == refused
	}
	var positions []int
	var buckets []store.Bucket
	for _, p := range d.parts {
		if p.outcome.err != nil {
			positions = append(positions, p.positions...)
			buckets = append(buckets, p.job.Buckets...)
		}
	}
	remembered := d.store.refusals.stillFull(buckets)
	if d.job.Fallback != store.NoFallback {
		soFar := d.verdict.after(buckets, remembered.States)
		d.note(positions, buckets, d.store.local.decide(ctx, buckets, d.job.Lease, soFar))
	}
	d.note(positions, buckets, remembered)
	return d.job.Fallback != store.NoFallback || d.verdict == refused
}
