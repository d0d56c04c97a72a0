package store

// Verdict is how an operation stands after some of its buckets are judged. It says which may still be charged.
// It only ever grows. Twin: store/redis/script/lua/verdict.lua.
type Verdict uint8

const (
	// AllFit charges every bucket.
	AllFit Verdict = iota
	// ShadowsRefused admits the operation, and charges none of its Shadow buckets.
	ShadowsRefused
	// Refused charges only the Tally and Record buckets.
	Refused
)

// After is the verdict once these buckets are judged too.
func (v Verdict) After(buckets []Bucket, states []State) Verdict {
	for i := range buckets {
		if states[i].Fits {
			continue
		}
		if buckets[i].Mode.Refuses() {
			return Refused
		}
		if buckets[i].Mode == Shadow {
			v = max(v, ShadowsRefused)
		}
	}
	return v
}

// Changes reports whether a bucket is charged or refunded under the verdict.
func (v Verdict) Changes(b *Bucket) bool {
	switch b.Mode {
	case Take:
		return b.Cost > 0 && v != Refused
	case Shadow:
		return b.Cost > 0 && v == AllFit
	case Tally, Record:
		return b.Cost > 0
	default:
		return b.Mode == Refund
	}
}
