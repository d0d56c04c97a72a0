// Package simulate plays Envoy's part in front of the real limiter, on simulated time.
package simulate

import (
	"container/heap"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/body"
	"envoy-rls/internal/limiter"
	"envoy-rls/store"
	"envoy-rls/store/memory"
)

// Call is one request and the response that it would get.
type Call struct {
	Entries descriptors.Entries
	// Cost is the request's, or nil for the usual 1.
	Cost *int64
	// KnownBody, if set, stands in for Body.
	Body      []byte
	KnownBody *descriptors.Body

	Status int
	// Costs has the response's costs, under the names that CostSource.Entry gives.
	Costs    descriptors.Entries
	Duration time.Duration
}

// Options has a working zero value.
type Options struct {
	Observer limiter.Observer
	// Waived, if set, picks the buckets that count all that is asked of them, and refuse nothing.
	Waived func(*store.Bucket) bool
}

// Gateway sends calls to one domain. It never evicts a bucket.
type Gateway struct {
	policy   *descriptors.Policy
	limiter  *limiter.Limiter
	now      time.Time
	settling settlements
}

// New returns a gateway with all buckets empty.
func New(set *descriptors.Set, policy *descriptors.Policy, options Options) *Gateway {
	g := &Gateway{policy: policy}
	clock := func() time.Time { return g.now }
	settings := limiter.Options{Clock: clock, Store: memory.New(memory.Options{MaxBytes: math.MaxInt, Clock: clock})}
	if options.Waived != nil {
		settings.Store = waivingStore{settings.Store, options.Waived}
	}
	if options.Observer != nil {
		settings.Observers = []limiter.Observer{options.Observer}
	}
	g.limiter = limiter.New(set, settings)
	return g
}

// Send returns the decision that stands for the call. Calls must come in the order of their times.
func (g *Gateway) Send(ctx context.Context, at time.Time, call *Call) *limiter.Decision {
	g.SettleUntil(ctx, at)
	g.now = at
	if g.policy.HasRules() {
		return g.decide(ctx, call.Cost, call.Entries)
	}
	if g.policy.Chain.Guard && g.policy.HasClaims(call.Entries) {
		unverified := slices.DeleteFunc(slices.Clone(call.Entries), func(e descriptors.Entry) bool { return g.policy.IsClaim(e.Key) })
		if d := g.decide(ctx, nil, with(unverified, descriptors.EntryStage, string(descriptors.StageGuard))); !d.Reason.Passes() {
			return d
		}
	}
	first := g.decide(ctx, call.Cost, with(call.Entries, descriptors.EntryChain, g.policy.Fingerprint()))
	final := first
	if first.Next.Body && call.KnownBody != nil {
		final = g.limiter.DecideKnownBody(ctx, first.Handover, call.KnownBody)
	} else if first.Next.Body {
		final = g.limiter.DecideBodyInProcess(ctx, first.Handover, &body.Request{Method: call.Entries.Get(descriptors.EntryMethod), Content: call.Body})
	}
	g.scheduleSettling(first, final.Reason.Passes(), call)
	return final
}

func with(entries descriptors.Entries, key, value string) descriptors.Entries {
	return append(slices.Clip(entries), descriptors.Entry{Key: key, Value: value})
}

func (g *Gateway) decide(ctx context.Context, cost *int64, entries descriptors.Entries) *limiter.Decision {
	descriptor := descriptors.Descriptor{Entries: entries}
	if cost != nil {
		descriptor.Cost, descriptor.CostStated = *cost, true
	}
	return g.limiter.DecideInProcess(ctx, &descriptors.Request{Domain: g.policy.Domain, Descriptors: []descriptors.Descriptor{descriptor}})
}

func (g *Gateway) scheduleSettling(first *limiter.Decision, passed bool, call *Call) {
	at := g.now
	if passed {
		at = at.Add(call.Duration)
	}
	schedule := func(stage descriptors.Stage, outcome descriptors.Entries) {
		heap.Push(&g.settling, settlement{at, first.Handover, stage, outcome})
	}
	if first.Next.Release {
		schedule(descriptors.StageRelease, nil)
	}
	if first.Next.Charge && passed {
		schedule(descriptors.StageCharge, with(call.Costs, descriptors.EntryStatus, strconv.Itoa(call.Status)))
	}
}

// SettleUntil ends the requests whose responses are complete by then.
func (g *Gateway) SettleUntil(ctx context.Context, instant time.Time) {
	for len(g.settling) > 0 && !g.settling[0].at.After(instant) {
		next := heap.Pop(&g.settling).(settlement)
		g.now = next.at
		g.limiter.Settle(ctx, next.ticket, next.stage, next.outcome)
	}
}

type settlement struct {
	at      time.Time
	ticket  *limiter.Ticket
	stage   descriptors.Stage
	outcome descriptors.Entries
}

// settlements is a heap, soonest first.
type settlements []settlement

func (s settlements) Len() int           { return len(s) }
func (s settlements) Less(i, j int) bool { return s[i].at.Before(s[j].at) }
func (s settlements) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *settlements) Push(item any)     { *s = append(*s, item.(settlement)) }

func (s *settlements) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}

type waivingStore struct {
	store.Store
	waived func(*store.Bucket) bool
}

func (w waivingStore) Decide(ctx context.Context, op store.Op) (store.Result, error) {
	op.Buckets = slices.Clone(op.Buckets)
	for i := range op.Buckets {
		if b := &op.Buckets[i]; (b.Mode.Refuses() || b.Mode == store.Shadow) && w.waived(b) {
			b.Mode = store.Record
		}
	}
	result, err := w.Store.Decide(ctx, op)
	for i := range result.States {
		if w.waived(&op.Buckets[i]) {
			result.States[i].Fits, result.States[i].Wait = true, 0
		}
	}
	return result, err
}
