package main

import (
	"fmt"
	"html"
	"strings"
)

// drawChart has a bar of CPU for each server, with Redis's share in a lighter shade.
func drawChart(tables []table) []byte {
	const left, width, rowHeight = 200, 440, 24
	longest, y, bars := 0.0, 24, ""
	for _, t := range tables {
		for _, r := range t.rows {
			longest = max(longest, r.cpu())
		}
	}
	for _, t := range tables {
		y += rowHeight + 8
		bars += fmt.Sprintf("<text x='16' y='%d' font-weight='bold'>%s</text>\n", y, html.EscapeString(t.title))
		for _, r := range t.rows {
			y += rowHeight
			color := "#7d8794"
			if strings.HasPrefix(r.name, oursName) {
				color = "#2f6fb5"
			}
			total, redis := r.cpu(), r.each(r.redisCPU)
			bars += fmt.Sprintf("<text x='%d' y='%d' text-anchor='end'>%s</text>", left-8, y, html.EscapeString(r.name))
			bar := fmt.Sprintf("<rect x='%d' y='%d' height='17' fill='%s'", left, y-13, color)
			bars += fmt.Sprintf("%s width='%.0f' opacity='.45'/>%s width='%.0f'/>", bar, width*total/longest, bar, width*(total-redis)/longest)
			bars += fmt.Sprintf("<text x='%.0f' y='%d'>%.1f</text>\n", left+6+width*total/longest, y, total)
		}
	}
	return fmt.Appendf(nil, `<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 700 %d' font-family='sans-serif' font-size='13' fill='#1c2430'>
<rect width='100%%' height='100%%' fill='#fff'/>
<text x='16' y='24'>Microseconds of CPU for one decision. The lighter part is Redis's. Shorter is better.</text>
%s</svg>
`, y+20, bars)
}
