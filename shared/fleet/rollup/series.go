package rollup

import (
	"context"
	"fmt"
	"iter"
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

// Read returns the series of an agent or, with no id, of the workspace. A series
// of days has its usage only after IncludeDaily.
func Read(ctx context.Context, t table.Table, workspace, agentID string, span Span, now time.Time) (Series, error) {
	if err := fault.OneOf("span", span, Spans); err != nil {
		return Series{}, err
	}
	series := Series{Step: day, Periods: make([]Period, map[Span]int{Day: 24, Week: 7, Month: 30}[span])}
	if span == Day {
		series.Step = time.Hour
	}
	for i := range series.Periods {
		series.Periods[i].Start = now.UTC().Truncate(series.Step).Add(time.Duration(i+1-len(series.Periods)) * series.Step)
	}
	for p, err := range readPeriods(ctx, t, workspace, series.selection(agentID), series.Step) {
		if err != nil {
			return Series{}, err
		}
		series.add(p.Start, p.Sums)
	}
	return series, nil
}

// IncludeDaily adds their usage to the days of a series. Hours have theirs already.
func (s *Series) IncludeDaily(ctx context.Context, t table.Table, workspace, agentID string) error {
	if s.Step != day {
		return nil
	}
	for used, err := range readMonths(ctx, t, workspace, s.selection(agentID)) {
		if err != nil {
			return err
		}
		for _, d := range used.Days {
			s.add(d.Day, Sums{Usage: d.Usage, Models: map[string]Usage{used.Model: d.Usage}, Agents: map[string]Usage{used.AgentID: d.Usage}})
		}
	}
	return nil
}

func (s *Series) selection(agentID string) Selection {
	return Selection{First: s.Periods[0].Start, Last: s.Periods[len(s.Periods)-1].Start, AgentID: agentID}
}

func (s *Series) add(start time.Time, sums Sums) {
	s.Periods[start.Sub(s.Periods[0].Start)/s.Step].add(sums)
	s.Total.add(sums)
}

// ReadRuns counts the runs that started on the days of a selection.
func ReadRuns(ctx context.Context, t table.Table, workspace string, s Selection) (runs Tally, err error) {
	for p, err := range readPeriods(ctx, t, workspace, s, day) {
		if err != nil {
			return Tally{}, err
		}
		runs = runs.Plus(p.Runs)
	}
	return runs, nil
}

// readPeriods yields the stored hours or days of a selection. The workspace has each once for every shard.
func readPeriods(ctx context.Context, t table.Table, workspace string, s Selection, step time.Duration) iter.Seq2[Period, error] {
	var queries []table.Query
	for _, shard := range s.shards() {
		q := table.Query{PK: workspacePK(workspace, shard), Min: period(step, s.First), Max: period(step, s.Last)}
		if s.AgentID != "" {
			q.PK = AgentPK(workspace, s.AgentID)
		}
		queries = append(queries, q)
	}
	return func(yield func(Period, error) bool) {
		for it, err := range table.Merge(ctx, t, queries, sortKey) {
			if err != nil {
				yield(Period{}, fmt.Errorf("read rollups: %w", err))
				return
			}
			p, err := decodePeriod(it, step)
			if !yield(p, err) || err != nil {
				return
			}
		}
	}
}

func decodePeriod(it table.Item, step time.Duration) (Period, error) {
	start, err := time.Parse(layoutOf(step), it.SK)
	if err != nil {
		return Period{}, fmt.Errorf("read the period of item %v: %w", it.Key, err)
	}
	sums, err := table.Decode[Sums](it)
	return Period{Start: start, Sums: sums}, err
}
