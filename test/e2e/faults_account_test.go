package e2e

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

type faultOutcome int

const (
	faultPassed faultOutcome = iota
	// faultOverLimit is a refusal by a window limit, faultNoSlot by in_flight, and faultNoStore by closed.
	faultOverLimit
	faultNoSlot
	faultNoStore
	// faultCancelled is a request that its caller gave up.
	faultCancelled
	// faultFailed is an error, or an answer that no caller of the suite should get.
	faultFailed
)

// faultEntry is one request as its caller saw it. It was decided between sent and answered.
type faultEntry struct {
	sent, answered time.Time
	// replica is nil for a request through Envoy, which does not say who decided.
	replica *faultReplica
	cost    int
	// reserved is what it holds until its cost is known.
	reserved int
	outcome  faultOutcome
	detail   string
	// tookLast means that the replica gave a pass and said that nothing is left.
	tookLast bool
	// crashed means that it may have been open on a replica that was killed.
	crashed bool
}

func (entry faultEntry) isAdmitted() bool { return entry.outcome == faultPassed && !entry.crashed }

// isUnknown reports whether the caller cannot tell if the request was charged.
func (entry faultEntry) isUnknown() bool {
	mayHavePassed := entry.outcome == faultPassed || entry.outcome == faultFailed
	return entry.outcome == faultCancelled || entry.crashed && mayHavePassed
}

// faultAccount has the requests to one bucket.
type faultAccount struct {
	class          faultClass
	subject, token string
	// held is what Redis had after the fault.
	held int
	// streams is how many of its slots belong to responses that are still open and followed.
	streams int

	// mu guards entries while callers run.
	mu      sync.Mutex
	entries []faultEntry
}

func (a *faultAccount) String() string { return a.subject + "." + a.class.name() }

func (a *faultAccount) record(entry faultEntry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.entries = append(a.entries, entry)
}

// total adds up the costs of the entries that match.
func (a *faultAccount) total(matches func(faultEntry) bool) (cost int) {
	for _, entry := range a.entries {
		if matches(entry) {
			cost += entry.cost
		}
	}
	return cost
}

func (a *faultAccount) admitted() int { return a.total(faultEntry.isAdmitted) }

// unknown is the most that the requests of unknown outcome may hold. Only a crash can leave a reservation behind.
func (a *faultAccount) unknown() (most int) {
	for _, entry := range a.entries {
		if entry.isUnknown() && entry.crashed {
			most += max(entry.cost, entry.reserved)
		} else if entry.isUnknown() {
			most += entry.cost
		}
	}
	return most
}

// crashed counts requests, whatever their cost.
func (a *faultAccount) crashed() (count int) {
	for _, entry := range a.entries {
		if entry.crashed {
			count++
		}
	}
	return count
}

func (a *faultAccount) balance() string {
	return fmt.Sprintf("%s: %d admitted, %d unknown, %d held", a.subject, a.admitted(), a.unknown(), a.held)
}

// missing is what was admitted and is not in Redis.
func (a *faultAccount) missing() int {
	if a.class.meter.countsSlots {
		return max(0, a.streams-a.held)
	}
	return max(0, a.admitted()-a.held)
}

func (a *faultAccount) left() int { return max(0, a.class.limit-a.held) }

// surplus is what Redis holds for no request that may have passed. Only a stream may still hold a slot.
func (a *faultAccount) surplus() int {
	if a.class.meter.countsSlots {
		return max(0, a.held-a.streams)
	}
	return max(0, a.held-a.admitted()-a.unknown())
}

// fullAt gives the instant at which the request was sent that took the matching entries to the limit.
// No decision before it can have seen them fill the bucket.
func (a *faultAccount) fullAt(matches func(faultEntry) bool) (instant time.Time, isFull bool) {
	used := 0
	for _, entry := range a.entries {
		if matches(entry) {
			used += entry.cost
		}
		if used >= a.class.limit {
			return entry.sent, true
		}
	}
	return time.Time{}, false
}

// closeAccounts puts the entries in the order of sending, and marks those that a crash may have hit.
func (e *faultEpisode) closeAccounts() {
	for _, a := range e.accounts {
		slices.SortFunc(a.entries, func(first, second faultEntry) int { return first.sent.Compare(second.sent) })
		for i, entry := range a.entries {
			a.entries[i].crashed = e.crash.mayHaveHit(entry)
		}
	}
	e.streaming.streams = e.streams.followed
}

// faultCrash is the end of a replica that had calls open. It is zero in an episode without one.
type faultCrash struct {
	// By noticed, Envoy had no connection to it.
	killed, noticed time.Time
}

func (c faultCrash) mayHaveHit(entry faultEntry) bool {
	// The direct calls leave the victim out.
	if entry.replica != nil || entry.sent.After(c.noticed) {
		return false
	}
	return entry.answered.After(c.killed)
}
