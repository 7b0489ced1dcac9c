package fleetpages

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"perch/shared/base/figure"
)

// chart is a bar chart, measured in percent so that it fits any width with no
// script and no inline style.
type chart struct {
	Title, Total string
	// Tone colours the bars. The part of a bar that failed is always red.
	Tone string
	// Scale labels the top, middle and bottom lines, and Axis the two ends and the middle.
	Scale, Axis []string
	Bars        []bar
}

type bar struct {
	X, Width          float64
	Height, BadHeight float64
	Tip               string
}

// point is one bar's figure, of which bad is the part that failed.
type point struct {
	label      string
	value, bad float64
	// exact, unless empty, stands for the value in the bar's tip.
	exact string
}

// unit is how a chart measures: top rounds its highest figure up, short labels
// its scale, and exact labels a bar.
type unit struct {
	top          func(float64) float64
	short, exact func(float64) string
}

var (
	inCounts  = unit{top: roundTop, short: figure.Compact, exact: func(n float64) string { return figure.Count(int64(n)) }}
	inDollars = unit{top: roundTop, short: figure.Dollars, exact: figure.ExactDollars}
	inPercent = unit{
		top:   func(n float64) float64 { return min(roundTop(n), 100) },
		short: func(n float64) string { return figure.ExactPercent(n / 100) },
		exact: func(n float64) string { return figure.ExactPercent(n / 100) },
	}
	inSeconds = unit{
		top:   roundSeconds,
		short: func(n float64) string { return figure.Duration(time.Duration(n * float64(time.Second))) },
		exact: func(n float64) string { return figure.ExactDuration(time.Duration(n * float64(time.Second))) },
	}
)

// newChart fits points, of which there is at least one, under a round top.
func newChart(title, total, tone string, points []point, in unit) chart {
	highest := 0.0
	for _, p := range points {
		highest = max(highest, p.value)
	}
	ceiling := in.top(highest)
	c := chart{
		Title: title, Total: total, Tone: tone,
		Scale: []string{in.short(ceiling), in.short(ceiling / 2), "0"},
		Axis:  []string{points[0].label, points[len(points)/2].label, points[len(points)-1].label},
	}
	slot := 100 / float64(len(points))
	for i, p := range points {
		tip := p.label + ": " + cmp.Or(p.exact, in.exact(p.value))
		if p.bad > 0 {
			tip += ", of which " + in.exact(p.bad) + " failed"
		}
		c.Bars = append(c.Bars, bar{
			X: slot * (float64(i) + 0.14), Width: slot * 0.72,
			Height: barHeight(p.value, ceiling), BadHeight: barHeight(p.bad, ceiling), Tip: tip,
		})
	}
	return c
}

// barHeight keeps the smallest figure visible beside the largest.
func barHeight(value, ceiling float64) float64 {
	if value <= 0 {
		return 0
	}
	return max(100*value/ceiling, 1.5)
}

// roundTop returns a round number, no less than highest, whose half is round too.
func roundTop(highest float64) float64 {
	if highest <= 0 {
		return 2
	}
	power := math.Pow(10, math.Floor(math.Log10(highest)))
	for _, step := range []float64{2, 4, 6, 8} {
		if step*power >= highest {
			return step * power
		}
	}
	return 10 * power
}

// roundSeconds is roundTop in the unit that a duration will be shown in.
func roundSeconds(highest float64) float64 {
	for _, unit := range []float64{86400, 3600, 60} {
		if highest >= unit {
			return roundTop(highest/unit) * unit
		}
	}
	return roundTop(highest)
}

// sparkline is a row of counts, oldest first, as two SVG paths.
type sparkline struct {
	Width      int
	Bars, Idle string
	Label      string
}

const sparkStep, sparkHeight = 4, 20

func newSparkline(counts []int, noun string) sparkline {
	var bars, idle strings.Builder
	highest := slices.Max(append(slices.Clip(counts), 1))
	total := 0
	for i, n := range counts {
		x := float64(i*sparkStep) + sparkStep/2
		total += n
		if n > 0 {
			fmt.Fprintf(&bars, "M%g %dv-%d", x, sparkHeight, max(3, n*sparkHeight/highest))
		} else {
			fmt.Fprintf(&idle, "M%g %dv-1", x, sparkHeight)
		}
	}
	return sparkline{Width: len(counts) * sparkStep, Bars: bars.String(), Idle: idle.String(), Label: figure.Plural(total, noun) + " in the last 24 hours"}
}
