package e2e

import (
	"fmt"
	"slices"
	"time"
)

// checkBypassed allows Envoy to let through only the requests that were open on a killed replica.
func (e *faultEpisode) checkBypassed(bypassed int) {
	open := e.lostStreams
	for _, a := range e.accounts {
		open += a.crashed()
	}
	if bypassed > open {
		e.failf("Envoy let %d requests through unasked, and %d were open on a killed replica", bypassed, open)
	}
}

func (e *faultEpisode) checkAnswers() {
	alone := e.decidingAlone()
	for _, a := range e.accounts {
		e.checkNoErrors(a)
		e.checkRefusalsHadCause(a, alone)
		if a.class.meter.countsSlots {
			e.checkMostOpen(a, alone, a.crashed())
			continue
		}
		e.checkMostAdmitted(a, alone)
		e.checkRefusalsHeld(a)
	}
}

// forbid reports the entries that match, and shows the first.
func (e *faultEpisode) forbid(a *faultAccount, what string, matches func(faultEntry) bool) {
	e.t.Helper()
	if first := slices.IndexFunc(a.entries, matches); first >= 0 {
		e.failf("%s: %s, for a cost of %d in all: %s", a, what, a.total(matches), a.entries[first].detail)
	}
}

func (e *faultEpisode) checkNoErrors(a *faultAccount) {
	e.forbid(a, "errors", func(entry faultEntry) bool { return entry.outcome == faultFailed && !entry.crashed })
}

// checkRefusalsHadCause lets only closed refuse a caller who is within their limit, and only when Redis has failed.
func (e *faultEpisode) checkRefusalsHadCause(a *faultAccount, alone int) {
	if a.class.closed && alone > 0 {
		return
	}
	fullAt, isFull := a.fullAt(func(entry faultEntry) bool { return entry.isAdmitted() || entry.isUnknown() })
	e.forbid(a, "refused within the limit", func(entry faultEntry) bool {
		hadRoom := !isFull || entry.answered.Before(fullAt)
		refusedWithRoom := entry.outcome == faultOverLimit && hadRoom
		return entry.outcome == faultNoStore || refusedWithRoom
	})
}

func (e *faultEpisode) checkMostAdmitted(a *faultAccount, alone int) {
	most := a.class.limit
	if !a.class.closed {
		most += alone * a.class.limit
	}
	if admitted := a.admitted(); admitted > most {
		e.failf("%s: %d admitted, and the bound is %d with %d replicas deciding alone", a, admitted, most, alone)
	}
}

// checkRefusalsHeld finds passes from a process that had refused the caller, or seen the bucket fill.
// Every wait outlasts the episode.
func (e *faultEpisode) checkRefusalsHeld(a *faultAccount) {
	knownAt := a.knownFullAt()
	passes := a.total(func(entry faultEntry) bool {
		didNotKnow := func(r *faultReplica) bool {
			at, knows := knownAt[r]
			return !knows || at.After(entry.sent)
		}
		return entry.isAdmitted() && !slices.ContainsFunc(e.possibleDeciders(entry), didNotKnow)
	})
	// Redis has room for the charges that it never got.
	excused := min(a.missing(), e.losses[a.class.name()].charges)
	if passes > excused {
		e.failf("%s: %d passes from a replica that knew the bucket to be full", a, passes)
	}
}

// knownFullAt is when each process first said that the bucket is full. That counts only if admitted requests filled it,
// since a late charge for a refused request is given back.
func (a *faultAccount) knownFullAt() map[*faultReplica]time.Time {
	knownAt := map[*faultReplica]time.Time{}
	fullAt, isFull := a.fullAt(faultEntry.isAdmitted)
	for _, entry := range a.entries {
		_, isKnown := knownAt[entry.replica]
		wasSpent := isFull && entry.answered.After(fullAt)
		saidFull := entry.outcome == faultOverLimit || entry.tookLast
		if saidFull && wasSpent && !isKnown {
			knownAt[entry.replica] = entry.answered
		}
	}
	return knownAt
}

func (e *faultEpisode) possibleDeciders(entry faultEntry) (deciders []*faultReplica) {
	if entry.replica != nil {
		return []*faultReplica{entry.replica}
	}
	for r := range e.processes {
		hadEnded := !r.ended.IsZero() && r.ended.Before(entry.sent)
		if r.started.Before(entry.answered) && !hadEnded {
			deciders = append(deciders, r)
		}
	}
	return deciders
}

// checkMostOpen allows for the requests that passed unasked.
func (e *faultEpisode) checkMostOpen(a *faultAccount, alone, unasked int) {
	most := a.class.limit + unasked
	if !a.class.closed {
		most += alone * a.class.limit
	}
	// A stream's lease may end while Redis takes no renewal.
	if alone == 0 {
		most -= a.streams
	}
	if open := e.application.takeMostOpen(a.String()); open > most {
		e.failf("%s: %d requests were open at the upstream, and the bound is %d", a, open, most)
	}
}

// checkExactAgain lets the callers take what Redis says is left, which must be just what they get.
func (e *faultEpisode) checkExactAgain() {
	before := e.allUndecided()
	accounts := slices.Concat(e.greedy, e.modest)
	passes := make([]int, len(accounts))
	// A replica repeats a refusal for a moment after a refund, so too few passes may only be too early.
	e.expectSoon(faultReportTime, func() error {
		for i, a := range accounts {
			e.bursts.Go(func() { passes[i] += e.askInTurn(a, faultSpendingCalls) })
		}
		e.bursts.Wait()
		for i, a := range accounts {
			if passes[i] < a.left() && e.allUndecided() == before {
				return fmt.Errorf("%s: only %d passes after the fault, with %d left", a, passes[i], a.left())
			}
		}
		return nil
	})
	for range faultSlotCallers {
		e.repeat(e.t.Context(), &e.bursts, e.crowded, 1, 0)
	}
	e.bursts.Wait()
	e.awaitQuiet()
	if e.allUndecided() > before {
		e.t.Logf("%s: Redis was late with no fault active, so limits were not exact", e.step)
		return
	}
	for i, a := range accounts {
		if passes[i] > a.left() {
			e.failf("%s: %d passes after the fault, with %d left", a, passes[i], a.left())
		}
	}
	for _, a := range e.crowded {
		e.checkMostOpen(a, 0, 0)
	}
}

func (e *faultEpisode) allUndecided() (count int) {
	for _, r := range e.serving() {
		count += r.undecided(e.t)
	}
	return count
}
