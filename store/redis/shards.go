package redis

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

// decideAcrossLanes reserves in rounds, and gives back if a later shard refuses.
// So it may briefly refuse too much, and never admits too much.
//
// The first round has one shard, so that operations that compete for the tightest limit are settled there, and do not
// each hold a part of what the other needs. Each later round has all shards of one scope.
func (s *Store) decideAcrossLanes(ctx context.Context, j *job) (store.Result, error) {
	d := newDecision(s, j)
	parts := s.inOrderOfReservation(s.split(j))
	d.ask(parts[:1])
	for rest := parts[1:]; len(rest) > 0 && !d.isAnsweredFromMemory(); {
		size := len(rest)
		// After a refusal the shards reserve nothing, and are asked only for their waits.
		if d.verdict != refused {
			size = firstRoundOf(rest)
		}
		d.ask(rest[:size])
		rest = rest[size:]
	}
	return d.conclude(ctx)
}

func firstRoundOf(parts []*part) (size int) {
	for size < len(parts) && parts[size].widestScope() == parts[0].widestScope() {
		size++
	}
	return size
}

func (d *decision) ask(round []*part) {
	for _, p := range round {
		p.job.earlier = d.verdict
		p.lane.submit(p.job)
	}
	for _, p := range round {
		p.outcome = <-p.job.outcomes
		d.add(p)
	}
}

// isAnsweredFromMemory spares the other shards an operation that one of them has refused since it began.
func (d *decision) isAnsweredFromMemory() bool {
	changesAnyway := func(b store.Bucket) bool { return refused.changes(&b) || b.Mode == store.Clear }
	onlyTakes := !slices.ContainsFunc(d.job.Buckets, changesAnyway)
	if !onlyTakes || d.verdict == refused {
		return onlyTakes && d.result.Remembered
	}
	result, known := d.store.refusals.sinceItBegan(d.job)
	if known {
		d.result.Remembered = true
		d.note(everyPosition(d.job), d.job.Buckets, result)
	}
	return known
}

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
	return parts
}

// inOrderOfReservation puts a caller's own buckets before those that others share, and then the smallest limit first.
// So a caller who is over their own limit never holds room that others need. A part that will probably refuse leads.
func (s *Store) inOrderOfReservation(parts []*part) []*part {
	slices.SortStableFunc(parts, func(a, b *part) int {
		return cmp.Or(cmp.Compare(a.widestScope(), b.widestScope()), cmp.Compare(a.leastCapacity(), b.leastCapacity()))
	})
	refusedBefore := func(p *part) bool { return s.refusals.hasRefused(p.job.Buckets) }
	if at := slices.IndexFunc(parts, refusedBefore); at > 0 {
		leader := parts[at]
		return slices.Insert(slices.Delete(parts, at, at+1), 0, leader)
	}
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

// refundOfUnwanted undoes the part's reservations as of the instant when it made them. It is nil if all are wanted.
func (p *part) refundOfUnwanted(wanted []bool) *part {
	var refund *part
	for i, reserved := range p.outcome.changed(p.job) {
		if !reserved || wanted[i] {
			continue
		}
		if refund == nil {
			refund = &part{lane: p.lane, job: newJob(p.job.Op, p.job.began)}
			refund.job.due = p.outcome.result.Now
		}
		b := p.job.Buckets[i]
		b.Mode = store.Refund
		refund.job.Buckets = append(refund.job.Buckets, b)
		refund.positions = append(refund.positions, p.positions[i])
	}
	return refund
}

func (d *decision) giveBack(refunds []*part) {
	for _, p := range refunds {
		p.lane.submit(p.job)
	}
	for _, p := range refunds {
		o := <-p.job.outcomes
		if o.err != nil {
			p.lane.reconcile(p.job, o, slices.Repeat([]bool{true}, len(p.positions)), p.job.due)
			continue
		}
		// Where a bucket is named twice, the last refund says how it is left.
		for n, refunded := range p.job.Buckets {
			for m, position := range p.positions {
				if p.job.Buckets[m].ID == refunded.ID {
					d.setState(position, o.result.States[n], o.result.Now)
				}
			}
		}
	}
}
