//go:build linux

package main

import (
	"bytes"
	"fmt"
	"html"
)

// chartHead starts the SVG. The chart has its own background, so it is readable even on a page whose theme differs from the system's.
const chartHead = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" role="img" font-family="system-ui, sans-serif" font-size="13">
<title>Mooring beside its peers. The table below has the same figures.</title>
<style>
.ground{fill:#fff} text{fill:#1f2328} .faint{fill:#59636e} .ours{fill:#0969da} .peer{fill:#afb8c1}
@media (prefers-color-scheme:dark){.ground{fill:#0d1117} text{fill:#f0f6fc} .faint{fill:#9198a1} .ours{fill:#4493f8} .peer{fill:#59636e}}
</style>
<rect class="ground" width="%[1]d" height="%[2]d" rx="6"/>
`

// chart draws two bars for each row that has a peer, to that row's own scale.
func chart(rows []row) []byte {
	const (
		width   = 900
		margin  = 16
		left    = 370 // where the bars start
		longest = 330 // the length of a row's longer bar
		pitch   = 44  // the height of a row
	)
	var body bytes.Buffer
	y := 0
	for _, rates := range []bool{true, false} {
		y += 30
		heading := map[bool]string{true: "Longer is better", false: "Shorter is better"}[rates]
		fmt.Fprintf(&body, `<text x="%d" y="%d" font-weight="600" font-size="15">%s</text>`+
			`<text class="faint" x="%d" y="%[2]d" text-anchor="end">Ratio</text>`+"\n",
			margin, y, heading, width-margin)
		y += 12
		for _, r := range rows {
			if r.Ratio == nil || (r.Unit == "/s") != rates {
				continue
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text>`+
				`<text x="%d" y="%[2]d" text-anchor="end" font-weight="600">%[5]s</text>`+"\n",
				margin, y+21, html.EscapeString(r.work), width-margin, number(*r.Ratio))
			bar := func(y int, class, textClass, name string, value float64) {
				length := max(1, longest*value/max(r.Ours, *r.Peer))
				fmt.Fprintf(&body, `<rect class="%s" x="%d" y="%d" width="%.1f" height="15" rx="2"/>`+
					`<text class="%s" x="%.1f" y="%d" font-size="12">%s %s</text>`+"\n",
					class, left, y, length, textClass, left+length+6, y+12, name, html.EscapeString(quantity(value, r.Unit)))
			}
			bar(y, "ours", "", "Mooring", r.Ours)
			bar(y+17, "peer", "faint", r.PeerName.title(), *r.Peer)
			y += pitch
		}
	}
	return fmt.Appendf(fmt.Appendf(nil, chartHead, width, y+4), "%s</svg>\n", &body)
}
