package limiter

import (
	"math"
	"time"

	"envoy-rls/store"
)

// judge turns the store's answer into a reason, a quota and a wait.
func (d *Decision) judge(result store.Result) {
	d.States, d.Now, d.StoreError = result.States, result.Now, result.Undecided
	d.Reason, d.Refusing, d.ShadowRefusing, d.Quota, d.RetryAfter = Allowed, None, None, Quota{}, 0
	soonestQuota, quotaLeft := None, false
	for i, state := range d.States {
		limit := d.Plan.Uses[i].Limit
		switch isQuota := limit.Origin != nil && limit.Origin.Quota; {
		case state.Unknown:
			quotaLeft = quotaLeft || isQuota
			continue
		case limit.Shadow:
			quotaLeft = quotaLeft || isQuota
			if !state.Fits {
				d.ShadowRefusing = d.longerWait(d.ShadowRefusing, i)
			}
			continue
		case state.Fits:
			quotaLeft = quotaLeft || isQuota
		case isQuota:
			if soonestQuota == None || d.waitOf(i) < d.waitOf(soonestQuota) {
				soonestQuota = i
			}
		case d.Plan.Buckets[i].Mode.Refuses():
			d.Refusing = d.longerWait(d.Refusing, i)
		}
		if quota := d.QuotaOf(i); !limit.InFlight() && quota.tighter(d.Quota) {
			d.Quota = quota
		}
	}
	if soonestQuota != None && !quotaLeft {
		d.Refusing = d.longerWait(d.Refusing, soonestQuota)
	}
	if d.Refusing != None {
		d.refuse()
	}
}

// waitOf ranks the buckets that do not fit. A slot may free at any moment, so any window's wait is longer.
func (d *Decision) waitOf(i int) time.Duration {
	switch {
	case d.States[i].Wait == store.Never:
		return math.MaxInt64
	case d.Plan.Uses[i].Limit.InFlight():
		return 0
	default:
		return d.States[i].Wait
	}
}

func (d *Decision) longerWait(best, i int) int {
	if best == None || d.waitOf(i) > d.waitOf(best) {
		return i
	}
	return best
}

func (d *Decision) refuse() {
	i := d.Refusing
	inFlight := d.Plan.Uses[i].Limit.InFlight()
	if !inFlight {
		d.Quota = d.QuotaOf(i)
	}
	switch {
	case d.Plan.Buckets[i].Capacity() == 0:
		d.Reason = Blocked
	case d.States[i].Wait == store.Never:
		d.Reason = TooCostly
	case inFlight:
		d.Reason = TooManyInFlight
		d.retryAfter(0)
	default:
		d.Reason = OverLimit
		d.retryAfter(max(d.States[i].Wait, d.talliedWait()))
	}
}

// talliedWait covers the plain rules that fitted, and that this refused request has left too full for itself.
func (d *Decision) talliedWait() (wait time.Duration) {
	for i := range d.Plan.Buckets {
		if b := &d.Plan.Buckets[i]; b.Mode == store.Tally && b.Spec.Algorithm == store.Aligned && d.States[i].Used+b.Cost > b.Limit {
			wait = max(wait, d.States[i].Reset)
		}
	}
	return wait
}
