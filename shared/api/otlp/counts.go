package otlp

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/api/otlp/dialect"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// maxTotals bounds a session's cumulative points in an export, as each takes writes of its own. A model has about five.
const maxTotals = 300

// storeCounts reports usage that belongs to no span: runs side by side, and each run's counts in order.
func (e *export) storeCounts(ctx context.Context) error {
	byRun, totals := map[fleet.Target][]dialect.Count{}, map[fleet.Target]int{}
	for _, count := range e.Counts {
		target := e.runOf(count.Source, count.Session)
		byRun[target] = append(byRun[target], count)
		if count.Cumulative {
			totals[target]++
		}
		if totals[target] > maxTotals {
			return fault.TooLarge("body", "the export has too many cumulative points for one session; the limit is %d. Export smaller batches, or deltas", maxTotals)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRuns)
	for target, counts := range byRun {
		group.Go(func() error { return e.storeCountsOfRun(ctx, target, counts) })
	}
	return group.Wait()
}

func (e *export) storeCountsOfRun(ctx context.Context, target fleet.Target, counts []dialect.Count) error {
	var reports []fleet.Report
	for _, count := range counts {
		report := fleet.Report{
			Target: target, Kind: fleet.KindUsage, At: count.At, Origin: count.Source.Origin,
			IdempotencyKey: "otlp-" + table.Hash(count.Session, count.ID),
			Model:          count.Model, Usage: count.Usage, Priced: count.Priced,
			Meter: count.Meter, ClaimsMeter: count.Usage == fleet.Usage{}, HiddenFromHooks: count.HiddenFromHooks,
		}
		if !count.Cumulative {
			reports = append(reports, report)
		} else if err := e.reportGrowth(ctx, report); err != nil {
			return err
		}
	}
	return e.report(ctx, reports...)
}

func (e *export) report(ctx context.Context, reports ...fleet.Report) error {
	results, err := e.fleet.ReportAll(ctx, e.by, reports)
	for _, result := range results {
		if refusal, refused := fault.As(result.Refusal); refused {
			e.reject(1, refusal.Message)
		}
	}
	return err
}

// counter is what Perch has counted of one cumulative series.
type counter struct {
	// Total is the series' latest value, and At that value's time.
	Total fleet.Usage `json:"total"`
	At    time.Time   `json:"at,omitzero"`
	// Owed is the latest growth, until it is known to have been reported. Step numbers it, so that it counts once.
	Owed fleet.Usage `json:"owed,omitzero"`
	Step int         `json:"step"`
}

// counterKept is how long after its last growth a series is remembered.
const counterKept = 90 * 24 * time.Hour

// after returns the counter once it has seen a total. It must owe nothing.
func (c counter) after(total fleet.Usage, at time.Time) counter {
	growth := fleet.Usage{
		InputTokens:      total.InputTokens - c.Total.InputTokens,
		OutputTokens:     total.OutputTokens - c.Total.OutputTokens,
		CacheReadTokens:  total.CacheReadTokens - c.Total.CacheReadTokens,
		CacheWriteTokens: total.CacheWriteTokens - c.Total.CacheWriteTokens,
		CostUSD:          total.CostUSD - c.Total.CostUSD,
	}
	fell := min(growth.InputTokens, growth.OutputTokens, growth.CacheReadTokens, growth.CacheWriteTokens) < 0 || growth.CostUSD < 0
	switch {
	case at.Before(c.At), growth == fleet.Usage{}, fell && at.Equal(c.At):
		return c // a later total has included it
	case fell:
		growth = total // the series began again, though its sender gave it no new start
	}
	return counter{Total: total, At: at, Owed: growth, Step: c.Step + 1}
}

// reportGrowth reports what a series' total, the report's usage, adds to those before it.
func (e *export) reportGrowth(ctx context.Context, total fleet.Report) (err error) {
	for owes := true; owes && err == nil; {
		err = table.Retry(ctx, func() (err error) {
			owes, err = e.advanceCounter(ctx, total)
			return err
		})
	}
	return err
}

// advanceCounter reports what a counter owes, and then stores what a total makes it
// owe. In that order, whoever comes next makes up for a failure at any point.
func (e *export) advanceCounter(ctx context.Context, total fleet.Report) (owes bool, err error) {
	key := table.Key{PK: e.by.Workspace + "#COUNTER#" + table.Hash(total.IdempotencyKey), SK: "TOTAL"}
	stored, item, err := table.Load[counter](ctx, e.table, key)
	if err != nil {
		return false, err
	}
	settled := stored
	if stored.Owed != (fleet.Usage{}) {
		growth := total
		growth.Usage, growth.At, growth.IdempotencyKey = stored.Owed, stored.At, total.IdempotencyKey+"-"+strconv.Itoa(stored.Step)
		if err := e.report(ctx, growth); err != nil {
			return false, err
		}
		settled.Owed = fleet.Usage{}
	}
	next := settled.after(total.Usage, total.At)
	if next == stored {
		return false, nil
	}
	item.Expires = e.now().Add(counterKept)
	return next.Owed != (fleet.Usage{}), e.table.Write(ctx, table.Put(item.With(next)))
}
