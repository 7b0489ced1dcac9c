package rollup

import (
	"context"
	"fmt"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const day = 24 * time.Hour

// Span is how far back a series goes.
type Span string

// The spans: 24 hours, 7 days and 30 days, each ending with the present one.
// Days are UTC days.
const (
	Day   Span = "day"
	Week  Span = "week"
	Month Span = "month"
)

// Spans lists them all.
var Spans = []Span{Day, Week, Month}

// Series is the sums of consecutive periods.
type Series struct {
	Step time.Duration
	// Periods has every period of the span, empty ones too, oldest first.
	Periods []Period
	Total   Sums
	// Names has the name of each agent, by its id, once Attribute has run.
	Names map[string]string
}

// Period is one hour or day.
type Period struct {
	Start time.Time
	Sums
}

// Read returns the series of an agent or, with no id, of the workspace.
func Read(ctx context.Context, t table.Table, workspace, agentID string, span Span, now time.Time) (Series, error) {
	if err := fault.OneOf("span", span, Spans); err != nil {
		return Series{}, err
	}
	series := Series{Step: day, Periods: make([]Period, map[Span]int{Day: 24, Week: 7, Month: 30}[span])}
	if span == Day {
		series.Step = time.Hour
	}
	places := map[string]*Sums{}
	for i := range series.Periods {
		p := &series.Periods[i]
		p.Start = now.UTC().Truncate(series.Step).Add(time.Duration(i+1-len(series.Periods)) * series.Step)
		places[period(series.Step, p.Start)] = &p.Sums
	}

	q := table.Query{PK: AgentPK(workspace, agentID), Min: period(series.Step, series.Periods[0].Start), Max: period(series.Step, now)}
	queries := []table.Query{q}
	if agentID == "" {
		queries = nil
		for shard := range workspaceShards {
			q.PK = workspacePK(workspace, shard)
			queries = append(queries, q)
		}
	}
	for it, err := range table.Merge(ctx, t, queries, func(it table.Item) string { return it.SK }) {
		if err != nil {
			return Series{}, fmt.Errorf("read rollups: %w", err)
		}
		sums, err := table.Decode[Sums](it)
		if err != nil {
			return Series{}, err
		}
		places[it.SK].add(sums)
		series.Total.add(sums)
	}
	return series, nil
}
