package memory

import (
	"math"

	"envoy-rls/store"
)

// tokenBucket counts whole tokens taken since an instant, so rounding never piles up.
//
// What is earned is measured in parts: a token has as many as its window has microseconds,
// and so each microsecond earns rate of them.
type tokenBucket struct {
	since, taken int64
	// rate is the tokens regained in a window, and regained is how many of those taken are back.
	rate, regained int64
	// headStart is the parts that were earned before since, at another rate.
	headStart int64
}

func (t *tokenBucket) advance(b *store.Bucket, now int64) {
	window := b.Spec.Window.Microseconds()
	elapsed := max(0, now-t.since)
	regained := math.Floor(t.earned(elapsed) / float64(window))
	if regained >= float64(t.taken) {
		*t = tokenBucket{since: now, rate: max(b.Limit, 1)}
		return
	}
	// Folding whole windows into since keeps the numbers small.
	windows := elapsed / window
	t.since += windows * window
	t.taken -= windows * t.rate
	t.regained = int64(regained) - windows*t.rate
	if b.Limit != t.rate && b.Limit > 0 && b.Mode != store.Peek {
		t.changeRate(b.Limit, window, now)
	}
}

// The conversion rounds the product, as Lua does, where the compiler might fuse it with the sum.
func (t *tokenBucket) earned(elapsed int64) float64 {
	return float64(float64(elapsed)*float64(t.rate)) + float64(t.headStart)
}

func (t *tokenBucket) changeRate(rate, window, now int64) {
	towardNextToken := math.Mod(t.earned(max(0, now-t.since)), float64(window))
	*t = tokenBucket{since: max(now, t.since), taken: t.used(), rate: rate, headStart: int64(towardNextToken)}
}

func (t *tokenBucket) used() int64 { return max(0, t.taken-t.regained) }

func (t *tokenBucket) add(_ *store.Bucket, cost int64, _ store.Lease, _ int64) { t.taken += cost }

func (t *tokenBucket) refund(cost int64, _ store.Lease) { t.taken -= min(cost, t.used()) }

func (t *tokenBucket) returnOf(b *store.Bucket, amount int64) int64 {
	parts := float64(float64(t.regained+amount)*float64(b.Spec.Window.Microseconds())) - float64(t.headStart)
	elapsed := math.Ceil(parts / float64(t.rate))
	return t.since + int64(min(elapsed, float64(2*store.MaxWindow.Microseconds())))
}

func (t *tokenBucket) bytes() int { return 48 }
