package replay

import "math"

// These are in the units of the viewBox in report.html, which draws the grid to the same edges. Y grows downwards.
const (
	plotLeft   = 64
	plotRight  = 470
	plotTop    = 14
	plotBottom = 170

	barGap      = 0.6
	minBarWidth = 0.6
)

const (
	// targetBars sets how narrow bars get. Where callers lie closer than that, they share a bar.
	targetBars = 80
	// The Y axis goes up to headroom times the largest value, or times leastTopValue if that is more.
	headroom      = 1.5
	leastTopValue = 2
	// tickFactor puts ticks at 1, 10, 100 and so on.
	tickFactor = 10
)

// Plot has a limit's callers from the busiest to the quietest. Both axes are logarithmic, because the few
// callers that matter are far above the rest.
type Plot struct {
	Bars           []Bar
	XTicks, YTicks []Tick
	LimitY         float64
}

// Bar is the highest peak among the callers from one rank on.
type Bar struct {
	X, Y, Width, Height float64
	Rank, Peak          int64
	Over                bool
}

// Tick is a labelled place on an axis.
type Tick struct {
	At    float64
	Value int64
}

// Plot is nil for a limit without callers.
func (r Row) Plot() *Plot {
	if r.Figures == nil || r.Callers == 0 {
		return nil
	}
	axes := axes{endRank: r.Callers + 1, topValue: headroom * float64(max(r.Limit, r.Max, leastTopValue))}
	plot := &Plot{Bars: r.bars(axes), LimitY: axes.y(r.Limit)}
	for rank := int64(1); rank <= r.Callers; rank *= tickFactor {
		plot.XTicks = append(plot.XTicks, Tick{At: axes.x(rank), Value: rank})
	}
	for value := int64(1); float64(value) <= axes.topValue; value *= tickFactor {
		plot.YTicks = append(plot.YTicks, Tick{At: axes.y(value), Value: value})
	}
	return plot
}

func (r Row) bars(axes axes) []Bar {
	// On a logarithmic axis, bars are equally wide if each starts at the same multiple of the rank before.
	rankFactor := math.Pow(float64(axes.endRank), 1.0/targetBars)
	var bars []Bar
	for rank := int64(1); rank < axes.endRank; {
		nextRank := max(rank+1, int64(float64(rank)*rankFactor))
		nextRank = min(nextRank, axes.endRank)
		peak := r.peaks[r.Callers-rank]
		width := max(axes.x(nextRank)-axes.x(rank)-barGap, minBarWidth)
		bars = append(bars, Bar{
			X:      axes.x(rank),
			Y:      axes.y(peak),
			Width:  roundToTenth(width),
			Height: roundToTenth(plotBottom - axes.y(peak)),
			Rank:   rank,
			Peak:   peak,
			Over:   peak > r.Limit,
		})
		rank = nextRank
	}
	return bars
}

// axes place ranks and values in the plot. The busiest caller has rank 1.
type axes struct {
	// endRank is at the right edge, one after the last caller's.
	endRank int64
	// topValue is at the upper edge.
	topValue float64
}

func (a axes) x(rank int64) float64 {
	fromLeft := (plotRight - plotLeft) * math.Log(float64(rank)) / math.Log(float64(a.endRank))
	return roundToTenth(plotLeft + fromLeft)
}

// y takes the logarithm of one more than the value, so that 0 has a place.
func (a axes) y(value int64) float64 {
	fromBottom := (plotBottom - plotTop) * math.Log1p(float64(value)) / math.Log1p(a.topValue)
	return roundToTenth(plotBottom - fromBottom)
}

func roundToTenth(n float64) float64 { return math.Round(n*10) / 10 }
