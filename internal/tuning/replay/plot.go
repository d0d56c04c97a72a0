package replay

import (
	_ "embed" // For the template.
	"io"
	"math"

	"envoy-rls/internal/display/page"
)

//go:embed report.html
var reportTemplate string

var reportPage = page.Must(reportTemplate)

// WriteHTML writes one page that needs no other file.
func (r *Report) WriteHTML(w io.Writer) error { return reportPage.Execute(w, r) }

// The edges of a plot's area, in the units of its viewBox.
const plotLeft, plotRight, plotTop, plotBottom, maxBars = 64, 470, 14, 170, 80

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
	ceiling := 1.5 * float64(max(r.Limit, r.Max, 2))
	round := func(n float64) float64 { return math.Round(n*10) / 10 }
	y := func(n int64) float64 {
		return round(plotBottom - (plotBottom-plotTop)*math.Log1p(float64(n))/math.Log1p(ceiling))
	}
	x := func(rank int64) float64 {
		return round(plotLeft + (plotRight-plotLeft)*math.Log(float64(rank))/math.Log(float64(r.Callers+1)))
	}
	plot := &Plot{LimitY: y(r.Limit)}
	growth := math.Pow(float64(r.Callers+1), 1.0/maxBars)
	for rank := int64(1); rank <= r.Callers; {
		next := min(max(rank+1, int64(float64(rank)*growth)), r.Callers+1)
		peak := r.peaks[r.Callers-rank]
		plot.Bars = append(plot.Bars, Bar{x(rank), y(peak), round(max(x(next)-x(rank)-0.6, 0.6)), round(plotBottom - y(peak)), rank, peak, peak > r.Limit})
		rank = next
	}
	for n := int64(1); n <= r.Callers; n *= 10 {
		plot.XTicks = append(plot.XTicks, Tick{x(n), n})
	}
	for n := int64(1); float64(n) <= ceiling; n *= 10 {
		plot.YTicks = append(plot.YTicks, Tick{y(n), n})
	}
	return plot
}
