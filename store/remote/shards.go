package remote

import (
	"cmp"
	"context"
	"slices"

	"envoy-rls/store"
)

func (s *Store) laneOf(b *store.Bucket) *lane { return s.lanes[tagOf(b.ID)%len(s.lanes)] }

// soleLane is nil when the job's buckets lie on several shards.
func (s *Store) soleLane(j *job) *lane {
	sole := s.lanes[0]
	for i := range j.Buckets {
		lane := s.laneOf(&j.Buckets[i])
		if i > 0 && lane != sole {
			return nil
		}
		sole = lane
	}
	return sole
}

// decideAcrossLanes reserves on one shard after another, and gives back if a later one refuses.
// So it may briefly refuse too much, and never admits too much.
func (s *Store) decideAcrossLanes(ctx context.Context, j *job) (store.Result, error) {
	d := newDecision(s, j)
	for _, p := range s.split(j) {
		// The shards after a refusal are asked for their waits. Those behind a remembered one were asked just now.
		needless := d.result.Remembered && !slices.ContainsFunc(p.job.Buckets, changesDespiteRefusal)
		if needless {
			continue
		}
		p.job.earlier = d.verdict
		p.outcome = p.lane.ask(p.job)
		d.add(p)
	}
	return d.conclude(ctx)
}

func changesDespiteRefusal(b store.Bucket) bool { return refused.changes(&b) || b.Mode == store.Clear }

// split returns the parts in the order of reservation: a caller's own buckets before those that others share, and
// then the smallest limit first. So a caller who is over their own limit never holds room that others need.
func (s *Store) split(j *job) []*part {
	var parts []*part
	for position, b := range j.Buckets {
		lane := s.laneOf(&b)
		at := slices.IndexFunc(parts, func(p *part) bool { return p.lane == lane })
		if at < 0 {
			at = len(parts)
			parts = append(parts, &part{lane: lane, job: newJob(j.Op, j.began)})
		}
		p := parts[at]
		p.positions = append(p.positions, position)
		p.job.Buckets = append(p.job.Buckets, b)
	}
	slices.SortStableFunc(parts, func(a, b *part) int {
		return cmp.Or(cmp.Compare(a.widestScope(), b.widestScope()), cmp.Compare(a.leastCapacity(), b.leastCapacity()))
	})
	return parts
}

func (p *part) widestScope() (widest store.Scope) {
	for i := range p.job.Buckets {
		widest = max(widest, p.job.Buckets[i].Scope)
	}
	return widest
}

func (p *part) leastCapacity() int64 {
	least := store.MaxAmount
	for i := range p.job.Buckets {
		least = min(least, p.job.Buckets[i].Capacity())
	}
	return least
}

// giveBack undoes the part's reservations that are not wanted, as of the instant when it made them.
func (d *decision) giveBack(p *part, wanted []bool) {
	var refund *job
	var positions []int
	for i, reserved := range p.outcome.changed(p.job) {
		if !reserved || wanted[i] {
			continue
		}
		if refund == nil {
			refund = newJob(p.job.Op, d.job.began)
			refund.due = p.outcome.result.Now
		}
		b := p.job.Buckets[i]
		b.Mode = store.Refund
		refund.Buckets = append(refund.Buckets, b)
		positions = append(positions, p.positions[i])
	}
	if refund == nil {
		return
	}
	o := p.lane.ask(refund)
	if o.err != nil {
		p.lane.reconcile(refund, o, slices.Repeat([]bool{true}, len(positions)), refund.due)
		return
	}
	for n := range refund.Buckets {
		// Where a bucket is named twice, the last refund says how it is left.
		for m, position := range positions {
			if refund.Buckets[m].ID == refund.Buckets[n].ID {
				d.result.States[position] = o.result.States[n]
			}
		}
	}
}
