//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A result is one case's outcome: the medians of its rounds, and the rounds themselves.
type result struct {
	Case  string   `json:"case"`
	Ours  float64  `json:"ours"`
	Peer  *float64 `json:"peer"`
	Ratio *float64 `json:"ratio"`
	Unit  string   `json:"unit"`
	goal
	Scale      float64   `json:"scale,omitempty"` // 0 if the case ran at its full size
	PeerName   side      `json:"peer_name,omitempty"`
	OursRounds []float64 `json:"ours_rounds"`
	PeerRounds []float64 `json:"peer_rounds,omitempty"`
}

func newResult(c benchCase, found map[side][]figures, scale float64) result {
	rounds := func(s side) (values []float64) {
		for _, f := range found[s] {
			values = append(values, significant(f[c.figure], 5))
		}
		return values
	}
	r := result{
		Case: c.name, Unit: c.unit, goal: c.goal, PeerName: c.peer,
		OursRounds: rounds(ours), PeerRounds: rounds(c.peer),
	}
	if scale != 1 {
		r.Scale = scale
	}
	r.Ours = median(r.OursRounds)
	if len(r.PeerRounds) > 0 {
		r.Peer = new(median(r.PeerRounds))
		if *r.Peer > 0 {
			r.Ratio = new(significant(r.Ours / *r.Peer, 4))
		}
	}
	return r
}

func (r result) print(out io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(r)
	}
	line := fmt.Sprintf("%-24s %s", r.Case, spread(r.OursRounds, r.Unit))
	if r.Ratio != nil {
		line += fmt.Sprintf("   %s %s   ratio %s", r.PeerName, spread(r.PeerRounds, r.Unit), number(*r.Ratio))
	}
	if verdict := r.verdict(); verdict != "" {
		line += "   " + verdict
	}
	_, err := fmt.Fprintln(out, line)
	return err
}

// verdict returns the goal and whether it is met, or "" if there is no goal or no figure to judge by.
func (r result) verdict() string {
	value := r.Ours
	show := func(x float64) string { return quantity(x, r.Unit) }
	if r.Ratio != nil {
		value = *r.Ratio
		show = number
	}
	outcome := map[bool]string{true: ", met", false: ", missed"}
	switch {
	case r.Scale != 0:
		return "at " + number(r.Scale) + " of its size"
	case r.PeerName != "" && r.Ratio == nil:
	case r.AtLeast > 0:
		return "≥ " + show(r.AtLeast) + outcome[value >= r.AtLeast]
	case r.AtMost > 0:
		return "≤ " + show(r.AtMost) + outcome[value <= r.AtMost]
	}
	return ""
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// spread formats the median of the rounds, and how far below and above it the extremes fell.
func spread(rounds []float64, unit string) string {
	middle := median(rounds)
	if len(rounds) == 1 || middle == 0 {
		return quantity(middle, unit)
	}
	below := 100 - 100*slices.Min(rounds)/middle
	above := 100*slices.Max(rounds)/middle - 100
	return fmt.Sprintf("%s (−%.0f%% +%.0f%%)", quantity(middle, unit), below, above)
}

// quantity formats a figure and its unit, with a suitable prefix such as k or Mi.
func quantity(x float64, unit string) string {
	step := 1000.0
	prefixes := []string{""}
	switch unit {
	case "/s":
		prefixes = []string{"", "k", "M"}
	case "B", "B/s":
		step = 1024
		prefixes = []string{"", "Ki", "Mi", "Gi"}
	}
	for ; x >= step && len(prefixes) > 1; x /= step {
		prefixes = prefixes[1:]
	}
	return strings.TrimSpace(number(x) + " " + prefixes[0] + unit)
}

func number(x float64) string { return strconv.FormatFloat(significant(x, 3), 'f', -1, 64) }

// significant rounds x to the given number of significant digits. It leaves a whole number exact, because that is a count.
func significant(x float64, digits int) float64 {
	if x == math.Trunc(x) {
		return x
	}
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64)
	return x
}

func (f figures) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		parts = append(parts, name+" "+number(f[name]))
	}
	return strings.Join(parts, ", ")
}
