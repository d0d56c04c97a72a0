package redis

import (
	"time"

	"envoy-rls/store"
)

// sighting is a bucket as the server last described it.
type sighting struct {
	demand demand
	state  store.State
	// seenAt is the server's time of the state.
	seenAt time.Time
	// The server looked between these two instants of this process. A wait is over once it has passed since the
	// first, so that no refusal is repeated for too long.
	askedAt, learnedAt time.Time
	// refused means that the demand alone did not fit.
	refused bool
	// beingRenewed means that one decision has gone to ask the server again.
	beingRenewed bool
	newDemands   ration
}

// ration allows a few of something in each second.
type ration struct {
	second int64
	spent  int
}

func (r *ration) allow(now time.Time) bool {
	const inASecond = 8
	if r.second != now.Unix() {
		*r = ration{second: now.Unix()}
	}
	r.spent++
	return r.spent <= inASecond
}

// demand is what an operation asked of a bucket.
type demand struct {
	mode store.Mode
	// room is what it needs in order to fit.
	room, limit, capacity int64
}

func demandOf(b *store.Bucket) demand {
	room := b.Amount()
	if b.Mode != store.Tally && b.Mode != store.Record {
		room = max(room, 1)
	}
	return demand{b.Mode, room, b.Limit, b.Capacity()}
}

func (d demand) isAtLeast(other demand) bool {
	return d.mode == other.mode && d.room >= other.room && d.limit <= other.limit && d.capacity <= other.capacity
}

var unknownState = store.State{Fits: true, Unknown: true}

func (s *sighting) nothingHasReturned(now time.Time) bool { return now.Sub(s.askedAt) < s.state.Reset }

// showsRefund reports whether a later state has less usage than the passing of time explains.
func (s *sighting) showsRefund(later store.State, now time.Time) bool {
	return later.Used < s.state.Used && s.nothingHasReturned(now)
}

func (s *sighting) isStillWaiting(now time.Time) bool {
	return s.refused && (s.state.Wait == store.Never || now.Sub(s.askedAt) < s.state.Wait)
}

// repeatsExactly reports whether the server would tell the client just what it did, had nobody else asked it since.
func (s *sighting) repeatsExactly(b *store.Bucket, now time.Time) bool {
	if s.demand != demandOf(b) || !s.isStillWaiting(now) {
		return false
	}
	// While a demand for one is refused, nothing is left, whatever has returned.
	return s.demand.room <= 1 || s.state.Used == 0 || s.nothingHasReturned(now)
}

// stateFor judges a bucket by the sighting, which may be nil. Its times count from seenAt.
// For a new demand, the wait is only the least it can be.
func (s *sighting) stateFor(b *store.Bucket, now time.Time) store.State {
	if s == nil {
		return unknownState
	}
	asked := demandOf(b)
	stillRefused := s.isStillWaiting(now) && asked.isAtLeast(s.demand)
	if !stillRefused && !s.nothingHasReturned(now) && s.state.Used > 0 {
		return unknownState
	}
	state := store.State{Used: s.state.Used, Reset: s.state.Reset}
	state.Fits = !stillRefused && state.Used+asked.room <= asked.capacity
	switch {
	case state.Fits:
	case asked.room > asked.capacity:
		state.Wait = store.Never
	case stillRefused:
		state.Wait = s.state.Wait
	default:
		state.Wait = state.Reset
	}
	if alwaysCharged(b) {
		state.Used = min(state.Used+b.Cost, 2*store.MaxAmount)
	}
	return state
}

// stateAt is stateFor with its times counted from serverNow.
func (s *sighting) stateAt(b *store.Bucket, now, serverNow time.Time) store.State {
	if s == nil {
		return unknownState
	}
	return aged(s.stateFor(b, now), serverNow.Sub(s.seenAt))
}

// aged counts a state's times from a later instant. So the instants that a client is told stay just what they were.
func aged(state store.State, age time.Duration) store.State {
	if state.Reset > 0 {
		state.Reset = max(0, state.Reset-age)
	}
	if state.Wait > 0 {
		state.Wait = max(time.Microsecond, state.Wait-age)
	}
	return state
}
