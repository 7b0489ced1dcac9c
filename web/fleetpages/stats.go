package fleetpages

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"perch/shared/base/figure"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/web/frame"
)

// slowestTools is how many tools the charts page ranks.
const slowestTools = 15

// statsView is the rollups of a span, for the workspace or for one agent.
type statsView struct {
	Agent   fleet.Agent
	Span    rollup.Span
	Spans   []rollup.Span
	Total   rollup.Sums
	Periods []labelledPeriod
	Charts  []chart
	Tools   []ranked[rollup.Tally]
}

type labelledPeriod struct {
	Label string
	rollup.Sums
}

func (p pages) stats(r *frame.Request) (view statsView, err error) {
	view = statsView{Span: cmp.Or(rollup.Span(r.Field("span")), rollup.Day), Spans: rollup.Spans}
	if id := r.Field("agent"); id != "" {
		view.Agent, err = p.fleet.Profile(r.Context(), r.Workspace, id)
		if err != nil {
			return view, err
		}
	}
	series, err := p.fleet.RunStats(r.Context(), r.Workspace, view.Agent.ID, view.Span)
	view.Total = series.Total
	for i, period := range series.Periods {
		label := period.Start.Format("Mon 2 Jan")
		if series.Step == time.Hour {
			label = hoursAgo(len(series.Periods) - 1 - i)
		}
		view.Periods = append(view.Periods, labelledPeriod{Label: label, Sums: period.Sums})
	}
	return view, err
}

// hoursAgo labels an hour in a way that holds in every time zone.
func hoursAgo(n int) string {
	if n == 0 {
		return "this hour"
	}
	return fmt.Sprintf("%dh ago", n)
}

// points takes a figure, and the part of it that failed, from each period.
func (v statsView) points(of func(rollup.Sums) (value, bad float64)) []point {
	points := make([]point, len(v.Periods))
	for i, period := range v.Periods {
		points[i].label = period.Label
		points[i].value, points[i].bad = of(period.Sums)
	}
	return points
}

func failureRate(t rollup.Tally) float64 {
	return float64(t.Failed) / float64(max(t.Count-t.Unknown, 1))
}

func (v statsView) tallyChart(title, noun string, of func(rollup.Sums) rollup.Tally) chart {
	total := of(v.Total)
	points := v.points(func(s rollup.Sums) (float64, float64) { return float64(of(s).Count), float64(of(s).Failed) })
	summary := fmt.Sprintf("%s, %s failed", figure.Plural(total.Count, noun), figure.Count(total.Failed))
	if total.Unknown > 0 {
		summary += fmt.Sprintf(", %s of unknown outcome", figure.Count(total.Unknown))
	}
	return newChart(title, summary, "accent", points, inCounts)
}

func (p pages) charts(r *frame.Request) (frame.Page, error) {
	v, err := p.stats(r)
	if err != nil {
		return frame.Page{}, err
	}
	runs := v.Total.Runs
	durations := "no run has ended"
	if runs.Timed > 0 {
		durations = figure.ExactDuration(milliseconds(runs.MeanMS())) + ", max " + figure.ExactDuration(milliseconds(runs.MaxMS))
	}
	v.Charts = []chart{
		v.tallyChart("Runs", "run", func(s rollup.Sums) rollup.Tally { return s.Runs }),
		newChart("Failure rate", figure.Percent(failureRate(runs))+" of runs", "bad",
			v.points(func(s rollup.Sums) (float64, float64) { return 100 * failureRate(s.Runs), 0 }), inPercent),
		newChart("Mean duration", durations, "info",
			v.points(func(s rollup.Sums) (float64, float64) { return float64(s.Runs.MeanMS()) / 1000, 0 }), inSeconds),
		v.tallyChart("Tool calls", "call", func(s rollup.Sums) rollup.Tally { return s.Calls }),
	}
	// The usage page has days. Hours are shown only here.
	if v.Span == rollup.Day && v.Total.Usage != (rollup.Usage{}) {
		hours := make([]labelledUsage, len(v.Periods))
		for i, period := range v.Periods {
			hours[i] = labelledUsage{Label: period.Label, Usage: period.Usage}
		}
		v.Charts = append(v.Charts, usageCharts(v.Total.Usage, hours)...)
	}
	tools := rank(v.Total.Tools, func(t rollup.Tally) float64 { return float64(t.MeanMS()) })
	v.Tools = tools[:min(len(tools), slowestTools)]
	return frame.Page{Template: "charts", Title: "Charts", Data: v}, nil
}

// ranked is a row of a breakdown, with its weight as a share of the heaviest.
type ranked[T any] struct {
	Name  string
	Value T
	Share float64
}

func rank[T any](values map[string]T, weight func(T) float64) []ranked[T] {
	var rows []ranked[T]
	for name, value := range values {
		rows = append(rows, ranked[T]{Name: name, Value: value})
	}
	slices.SortFunc(rows, func(a, b ranked[T]) int {
		return cmp.Or(cmp.Compare(weight(b.Value), weight(a.Value)), cmp.Compare(a.Name, b.Name))
	})
	for i, row := range rows {
		if w := weight(row.Value); w > 0 {
			rows[i].Share = w / weight(rows[0].Value)
		}
	}
	return rows
}
