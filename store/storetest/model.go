package storetest

import (
	"math/big"
	"slices"
	"sort"
	"time"

	"envoy-rls/store"
)

// model is a store written from the contract, and for plainness. It shares no arithmetic with the stores:
// it has a list of hits or an exact fraction for each bucket, and it finds every wait by search.
type model map[modelKey]*modelBucket

type modelKey struct {
	rule  *store.Spec
	owner string
}

type modelBucket struct {
	rule *store.Spec
	// hits are in the order in which they return.
	hits []hit
	// A token bucket owes so many tokens at an instant, and regains rate of them in a window.
	debt   big.Rat
	debtAt int64
	rate   int64
}

type hit struct {
	returns, cost int64
	lease         store.Lease
}

// DatedOp is an operation whose Record and Refund buckets were due at an earlier time, unless Due is zero.
type DatedOp struct {
	store.Op
	Due time.Time
}

func (m model) decide(op DatedOp, clock time.Time) store.Result {
	now, due := clock.UnixMicro(), clock.UnixMicro()
	if !op.Due.IsZero() {
		due = op.Due.UnixMicro()
	}
	result := store.Result{Admitted: true, Now: time.UnixMicro(now), States: make([]store.State, len(op.Buckets))}
	demands, claimed, shadowsFit := map[int]int64{}, map[*modelBucket]int64{}, true
	for i, b := range op.Buckets {
		bucket, cost, fits := m.open(b, now), modelCost(b), true
		switch b.Mode {
		case store.Take, store.Shadow, store.Peek:
			demands[i] = claimed[bucket] + max(cost, 1)
			claimed[bucket] += cost
			fits = bucket.usedAt(now)+demands[i] <= b.Capacity()
		case store.Tally, store.Record:
			bucket.charge(cost, op.Lease, due, now)
			fits = bucket.usedAt(now) <= b.Capacity()
		case store.Refund:
			bucket.refund(cost, op.Lease, due, now)
		case store.Clear:
			bucket.hits = nil
			bucket.debt.SetInt64(0)
		}
		// A token bucket that is full again has no rate of its own.
		m.open(b, now)
		result.States[i] = bucket.describe(b, fits, cost, now)
		result.Admitted = result.Admitted && (fits || !b.Mode.Refuses())
		shadowsFit = shadowsFit && (fits || b.Mode != store.Shadow)
	}
	for i, b := range op.Buckets {
		if demand, waited := demands[i]; waited {
			bucket := m[modelKey{b.Spec, b.Owner}]
			if result.Admitted && (b.Mode == store.Take || b.Mode == store.Shadow && shadowsFit) {
				bucket.charge(modelCost(b), op.Lease, now, now)
			}
			result.States[i] = bucket.describe(b, result.States[i].Fits, demand, now)
		}
	}
	return result
}

func modelCost(b store.Bucket) int64 {
	if b.Spec.Algorithm == store.InFlight {
		return min(b.Cost, 1)
	}
	return b.Cost
}

func (m model) open(b store.Bucket, now int64) *modelBucket {
	key := modelKey{b.Spec, b.Owner}
	if m[key] == nil {
		m[key] = &modelBucket{rule: b.Spec}
	}
	bucket := m[key]
	bucket.hits = slices.DeleteFunc(bucket.hits, func(h hit) bool { return h.returns <= now })
	if b.Spec.Algorithm == store.TokenBucket {
		bucket.debt, bucket.debtAt = *bucket.debtOn(now), now
		setsRate := b.Limit > 0 && b.Mode != store.Peek
		if setsRate || bucket.debt.Sign() == 0 {
			bucket.rate = max(b.Limit, 1)
		}
	}
	return bucket
}

func (b *modelBucket) debtOn(instant int64) *big.Rat {
	regained := big.NewRat(instant-b.debtAt, b.rule.Window.Microseconds())
	debt := new(big.Rat).Sub(&b.debt, regained.Mul(regained, big.NewRat(b.rate, 1)))
	if debt.Sign() < 0 {
		return new(big.Rat)
	}
	return debt
}

func (b *modelBucket) usedAt(instant int64) (used int64) {
	if b.rule.Algorithm == store.TokenBucket {
		debt := b.debtOn(instant)
		return -new(big.Int).Div(new(big.Int).Neg(debt.Num()), debt.Denom()).Int64()
	}
	for _, h := range b.hits {
		if h.returns > instant {
			used += h.cost
		}
	}
	return used
}

// returnOf is when a hit at the instant would return from an empty bucket.
func (b *modelBucket) returnOf(instant int64) int64 {
	if end := b.periodEnd(instant); end != 0 {
		return end
	}
	return instant + b.rule.Window.Microseconds()
}

func (b *modelBucket) charge(cost int64, lease store.Lease, due, now int64) {
	const cellsInWindow = 1000
	window, returns := b.rule.Window.Microseconds(), b.returnOf(due)
	if cost == 0 || returns <= now {
		return
	}
	switch b.rule.Algorithm {
	case store.TokenBucket:
		b.debt.Add(&b.debt, big.NewRat(cost, 1))
		return
	case store.InFlight:
		b.refund(1, lease, due, now)
	case store.Sliding:
		cell := window / cellsInWindow
		inSameCell := func(h hit) bool { return (h.returns-window)/cell == due/cell }
		if at := slices.IndexFunc(b.hits, inSameCell); at >= 0 {
			b.hits[at] = hit{returns: max(returns, b.hits[at].returns), cost: b.hits[at].cost + cost}
			return
		}
	case store.Fixed:
		if len(b.hits) > 0 {
			returns = b.hits[0].returns
		}
	}
	after := sort.Search(len(b.hits), func(i int) bool { return b.hits[i].returns > returns })
	b.hits = slices.Insert(b.hits, after, hit{returns, cost, lease})
}

// periodEnd is 0 for the algorithms that follow no calendar.
func (b *modelBucket) periodEnd(now int64) int64 {
	starts := map[store.Algorithm]func(time.Time) bool{
		store.Week:  func(t time.Time) bool { return t.Weekday() == time.Monday },
		store.Month: func(t time.Time) bool { return t.Day() == 1 },
		store.Year:  func(t time.Time) bool { return t.YearDay() == 1 },
	}[b.rule.Algorithm]
	if window := b.rule.Window.Microseconds(); b.rule.Algorithm == store.Aligned {
		return (now/window + 1) * window
	}
	if starts == nil {
		return 0
	}
	midnight := time.UnixMicro(now).UTC().Truncate(day).Add(day)
	for !starts(midnight) {
		midnight = midnight.Add(day)
	}
	return midnight.UnixMicro()
}

func (b *modelBucket) refund(cost int64, lease store.Lease, due, now int64) {
	switch b.rule.Algorithm {
	case store.InFlight:
		b.hits = slices.DeleteFunc(b.hits, func(h hit) bool { return h.lease == lease })
		return
	case store.TokenBucket:
		b.debt.Sub(&b.debt, big.NewRat(cost, 1))
		if b.debt.Sign() < 0 {
			b.debt.SetInt64(0)
		}
		return
	}
	// What is refunded is the usage that was there at the time. A sliding hit may have moved on within its cell.
	latest := b.returnOf(due)
	if latest <= now {
		return
	}
	at := slices.IndexFunc(b.hits, func(h hit) bool { return h.returns >= latest })
	if at >= 0 && b.rule.Algorithm == store.Sliding {
		latest = b.hits[at].returns
	}
	for i := range slices.Backward(b.hits) {
		if b.hits[i].returns <= latest {
			part := min(cost, b.hits[i].cost)
			b.hits[i].cost, cost = b.hits[i].cost-part, cost-part
		}
	}
	b.hits = slices.DeleteFunc(b.hits, func(h hit) bool { return h.cost == 0 })
}

func (b *modelBucket) describe(asked store.Bucket, fits bool, demand, now int64) store.State {
	until := func(used int64) time.Duration {
		return us * time.Duration(sort.Search(int(store.MaxWindow/us), func(d int) bool { return b.usedAt(now+int64(d)) <= used }))
	}
	state := store.State{Fits: fits, Used: b.usedAt(now)}
	if end := b.periodEnd(now); end != 0 {
		state.Reset = us * time.Duration(end-now)
	} else if state.Used > 0 {
		state.Reset = until(state.Used - 1)
	}
	if !fits && demand > asked.Capacity() {
		state.Wait = store.Never
	} else if !fits {
		state.Wait = until(asked.Capacity() - demand)
	}
	return state
}
