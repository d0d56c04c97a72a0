// Package replay runs an access log against a policy, and measures what callers use and who would be refused.
package replay

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
	"envoy-rls/internal/tuning/accesslog"
	"envoy-rls/internal/tuning/simulate"
	"envoy-rls/store"
)

// replay is one policy's run. It sends each request twice: under the limits, to find the refusals,
// and with all of them waived, to find what callers would use.
type replay struct {
	policy            *descriptors.Policy
	log               *accesslog.Log
	limited, demanded *simulate.Gateway

	seed maphash.Seed
	// uses has a caller's record for each bucket, under a hash of its owner.
	uses                      map[rowKey]map[uint64]use
	results                   map[limiter.Result]int64
	unmatched, withoutAddress int64
	first, last               time.Time
}

// rowKey is a limit for one tier. The classes that share a limit have one key.
type rowKey struct {
	rule string
	tier string
}

type use struct {
	// needed is the least limit that would refuse the caller nothing.
	peak, needed, refused int64
}

// newReplay starts a run over a log that is read to its end.
func newReplay(subject Subject, log *accesslog.Log) *replay {
	set, policy := subject.Set, subject.Policy
	r := &replay{policy: policy, log: log, seed: maphash.MakeSeed(), uses: map[rowKey]map[uint64]use{}, results: map[limiter.Result]int64{}}
	// A limit that the log cannot measure must not refuse on a guess.
	blind := map[*store.Spec]bool{}
	for _, class := range policy.Classes {
		for _, limit := range class.Limits {
			_, measurable := r.lacks(class, limit)
			blind[&limit.Spec] = !measurable
		}
	}
	r.limited = simulate.New(set, policy, simulate.Options{
		Observer: refusalObserver{r}, Waived: func(b *store.Bucket) bool { return blind[b.Spec] || r.addressNotLogged(b.Owner) },
	})
	r.demanded = simulate.New(set, policy, simulate.Options{
		Observer: demandObserver{r}, Waived: func(*store.Bucket) bool { return true },
	})
	return r
}

// send replays one record, and returns whether it would pass. Records must come in order.
func (r *replay) send(ctx context.Context, record accesslog.Record) (passes bool) {
	call := r.callOf(record.Fields())
	if r.last = record.Time(); r.first.IsZero() {
		r.first = r.last
	}
	r.demanded.Send(ctx, r.last, &call)
	d := r.limited.Send(ctx, r.last, &call)
	r.results[d.Result]++
	if d.Reason == limiter.Unmatched {
		r.unmatched++
	}
	return d.Reason.Passes()
}

var emptyBody descriptors.BodyFacts

func (r *replay) callOf(fields descriptors.Entries) simulate.Call {
	call := simulate.Call{Entries: fields, LoggedBody: &emptyBody}
	call.Response.Status, _ = strconv.Atoi(fields.Get(accesslog.FieldStatus))
	if milliseconds, err := strconv.ParseUint(fields.Get(accesslog.FieldDuration), 10, 32); err == nil {
		call.Duration = time.Duration(milliseconds) * time.Millisecond
	}
	if text := fields.Get(accesslog.FieldBody); text != "" {
		var body descriptors.BodyFacts
		if json.Unmarshal([]byte(text), &body) == nil {
			call.LoggedBody = &body
		}
	}
	for _, source := range r.policy.Chain.CostSources {
		call.Response.Costs = append(call.Response.Costs, descriptors.Entry{Key: source.Entry(), Value: fields.Get(source.Entry())})
	}
	if list := fields.Get(accesslog.FieldForwardedFor); list != "" {
		// Envoy has appended its own peer, so the hops count from the last.
		hops := strings.Split(list, ",")
		at := len(hops) - 1 - r.policy.Chain.Identity.IP.TrustedHops
		if at < 0 {
			at = len(hops) - 1
		}
		call.Entries = append(call.Entries, descriptors.Entry{Key: descriptors.EntryRemoteAddress, Value: hops[at]})
	}
	return call
}

func (r *replay) update(d *limiter.Decision, b *descriptors.Bucket, change func(*use)) {
	if r.addressNotLogged(b.Owner.Key) {
		return
	}
	key := rowKey{b.Limit.Spec.Name, rowTier(r.policy, b.Limit, d.Caller.Tier)}
	if r.uses[key] == nil {
		r.uses[key] = map[uint64]use{}
	}
	owner := maphash.String(r.seed, b.Owner.Key)
	record := r.uses[key][owner]
	change(&record)
	r.uses[key][owner] = record
}

// addressNotLogged picks the bucket of lines without an address. Envoy always knew one, so they are not one caller.
func (r *replay) addressNotLogged(ownerKey string) bool {
	return r.policy.Chain.Identity.AddressEntry() == descriptors.EntryRemoteAddress && descriptors.LacksAddress(ownerKey)
}

// rowTier is empty for a limit that is the same for all tiers.
func rowTier(policy *descriptors.Policy, limit *descriptors.Limit, tier string) string {
	if slices.ContainsFunc(policy.Tiers, func(other string) bool { return limit.Amounts[other] != limit.Amounts[tier] }) {
		return tier
	}
	return ""
}

// demandObserver hears of the run in which every limit is waived.
type demandObserver struct{ *replay }

// Decided implements limiter.Observer.
func (r demandObserver) Decided(d *limiter.Decision) {
	lacksAddress := func(b descriptors.Bucket) bool { return r.addressNotLogged(b.Owner.Key) }
	if d.Step == limiter.StepAdmit && slices.ContainsFunc(d.Buckets, lacksAddress) {
		r.withoutAddress++
	}
	for i := range d.Buckets {
		b := &d.Buckets[i]
		if d.Step == limiter.StepGuard && b.State.Used == 0 || b.Mode == store.Refund {
			continue
		}
		r.update(d, b, func(u *use) {
			u.peak = max(u.peak, b.State.Used)
			if b.Cost == 0 {
				u.needed = max(u.needed, b.State.Used+1)
			} else if b.Mode != store.Record {
				u.needed = max(u.needed, b.State.Used)
			}
		})
	}
}

// refusalObserver hears of the run under the limits.
type refusalObserver struct{ *replay }

// Decided counts a refusal against every limit that had no room for it.
func (r refusalObserver) Decided(d *limiter.Decision) {
	for i := range d.Buckets {
		b := &d.Buckets[i]
		if !b.State.Fits && (b.Mode == store.Take || b.Mode == store.Shadow && d.Step != limiter.StepGuard) {
			r.update(d, b, func(u *use) { u.refused++ })
		}
	}
}
