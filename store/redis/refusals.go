package redis

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"envoy-rls/store"
)

const (
	// maxSightings bounds the memory of refusals to about 25 MB. The least recently used are forgotten first.
	maxSightings = 100_000
	// RefusalLife is how long a refusal is repeated without asking a server that answers.
	// So it is how soon a reset, or a refund through another replica, shows.
	RefusalLife = 250 * time.Millisecond
	// renewAfter sends one decision ahead, so that a flood finds the refusal renewed before it runs out.
	renewAfter = 200 * time.Millisecond
)

// refusals remembers the buckets that are full, and the others of the operations that they refused.
type refusals struct {
	store *Store

	mu        sync.Mutex
	sightings *simplelru.LRU[store.ID, *sighting]
}

func newRefusals(s *Store) *refusals {
	sightings, _ := simplelru.NewLRU[store.ID, *sighting](maxSightings, nil) // It fails only for a size below 1.
	return &refusals{store: s, sightings: sightings}
}

// learn takes the answer to a batch.
func (r *refusals) learn(b *batch, a answer, askedAt time.Time) {
	states, learnedAt := a.states, r.store.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range b.jobs {
		wasRefused := j.earlier.after(j.Buckets, states) == refused
		for i := range j.Buckets {
			bucket, state := &j.Buckets[i], states[i]
			isFull := state.Used >= bucket.Capacity() && !freedAtAnyMoment(bucket)
			known, _ := r.sightings.Peek(bucket.ID)
			switch {
			case known == nil && (wasRefused || isFull):
				known = new(sighting)
				r.sightings.Add(bucket.ID, known)
			case known == nil:
				continue
			case bucket.Mode == store.Record && j.isDebt():
				// The sighting has counted this already, and perhaps more that is not paid yet.
				continue
			case !b.serverIsFull && known.showsRefund(state, learnedAt):
				r.store.local.lowerTo(*bucket, state.Used)
			case bucket.Mode == store.Record && known.isStillWaiting(learnedAt):
				// More usage leaves a refusal true, and says nothing of its wait.
				known.state.Used = state.Used
				continue
			}
			*known = sighting{
				demand: demandOf(bucket), state: state, seenAt: a.now, askedAt: askedAt, learnedAt: learnedAt,
				refused:    !state.Fits && bucket.Mode.Refuses() && !j.repeats(i),
				newDemands: known.newDemands,
			}
		}
		states = states[len(j.Buckets):]
	}
}

// freedAtAnyMoment reports whether the bucket's wait says nothing about when it will have room.
func freedAtAnyMoment(b *store.Bucket) bool { return b.Spec.Algorithm == store.InFlight }

// recent repeats a refusal of the last moments. In its place it may choose the job to renew that refusal,
// which is then repeated to others until endRenewal.
func (r *refusals) recent(j *job) (result store.Result, known bool, renewing *sighting) {
	isRecent := func(s *sighting, b *store.Bucket) bool {
		return (j.began.Sub(s.learnedAt) < RefusalLife || s.beingRenewed) && !freedAtAnyMoment(b)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	refusal := r.refusalOf(j, j.began, isRecent)
	if refusal == nil {
		return store.Result{}, false, nil
	}
	if !refusal.beingRenewed && j.began.Sub(refusal.learnedAt) >= renewAfter {
		refusal.beingRenewed = true
		return store.Result{}, false, refusal
	}
	result, known = r.repeat(j, j.began, isRecent)
	return result, known, nil
}

func (r *refusals) endRenewal(s *sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.beingRenewed = false
}

// sinceItBegan repeats a refusal that the server gave while the job waited in the queue. That is exact even for
// slots, since the job could have been in that call. So a flood from one caller takes one batch, however large it is.
func (r *refusals) sinceItBegan(j *job) (store.Result, bool) {
	isNewer := func(s *sighting, _ *store.Bucket) bool { return s.askedAt.After(j.began) }
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sightings.Len() == 0 {
		return store.Result{}, false
	}
	now := r.store.now()
	if r.refusalOf(j, now, isNewer) == nil {
		return store.Result{}, false
	}
	return r.repeat(j, now, isNewer)
}

// trust says whether a sighting is new enough to stand for the server's answer.
type trust func(*sighting, *store.Bucket) bool

// refusalOf finds a sighting that refuses the job. Where that can only give the least wait, as for another cost,
// the server is asked a few times a second, so that only a flood gets a wait that is too short.
func (r *refusals) refusalOf(j *job, now time.Time, trusted trust) *sighting {
	var inexact *sighting
	for i := range j.Buckets {
		b := &j.Buckets[i]
		s, known := r.sightings.Get(b.ID)
		switch {
		case !known || !b.Mode.Refuses() || !trusted(s, b) || now.Before(s.askedAt):
		case s.repeatsExactly(b, now):
			return s
		case inexact == nil && !s.stateFor(b, now).Fits:
			inexact = s
		}
	}
	if inexact == nil || inexact.newDemands.allow(now) {
		return nil
	}
	return inexact
}

// hasRefused reports whether one of the buckets did when it was last asked, however long ago.
func (r *refusals) hasRefused(buckets []store.Bucket) bool {
	now := r.store.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(buckets, func(b store.Bucket) bool {
		s, known := r.sightings.Peek(b.ID)
		return known && s.isStillWaiting(now)
	})
}

// repeat fails where only the server can give the whole answer.
func (r *refusals) repeat(j *job, now time.Time, trusted trust) (store.Result, bool) {
	states, serverNow := make([]store.State, len(j.Buckets)), r.store.serverTimeAt(now)
	var charged []*sighting
	var costs []int64
	for i := range j.Buckets {
		b := &j.Buckets[i]
		if b.Mode == store.Refund || b.Mode == store.Clear || j.repeats(i) {
			return store.Result{}, false
		}
		s, _ := r.sightings.Peek(b.ID)
		states[i] = s.stateAt(b, now, serverNow)
		outdated := s == nil || !trusted(s, b)
		if outdated && (states[i].Fits || freedAtAnyMoment(b)) {
			states[i] = unknownState
		}
		if b.Mode != store.Tally && b.Mode != store.Record {
			continue
		}
		if outdated || states[i].Unknown {
			return store.Result{}, false
		}
		charged, costs = append(charged, s), append(costs, b.Cost)
	}
	for i, s := range charged {
		s.state.Used = min(s.state.Used+costs[i], 2*store.MaxAmount)
	}
	return store.Result{Now: serverNow, States: states, Remembered: true}, true
}

// stillFull is for when the server cannot be asked, so a sighting of any age counts.
// The buckets that are not known to refuse are unknown.
func (r *refusals) stillFull(buckets []store.Bucket) store.Result {
	now := r.store.now()
	serverNow := r.store.serverTimeAt(now)
	states := make([]store.State, len(buckets))
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range buckets {
		b := &buckets[i]
		s, _ := r.sightings.Get(b.ID)
		states[i] = s.stateAt(b, now, serverNow)
		if states[i].Fits || !b.Mode.Refuses() || freedAtAnyMoment(b) {
			states[i] = unknownState
		}
	}
	return store.Result{Now: serverNow, States: states}
}
