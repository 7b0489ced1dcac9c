package rollup

import (
	"context"
	"time"

	"perch/shared/store/table"
)

const (
	// keepHours is well past the longest span that is shown by the hour.
	keepHours = 7 * day
	// keepAtLeast covers the longest span, so that no retention leaves a gap in a chart.
	keepAtLeast = 31 * day
)

// expiry is when the table may delete a period. Only an hour has one: its day and the daily usage hold the same sums.
func expiry(period string) time.Time {
	start, err := time.Parse(hourLayout, period)
	if err != nil {
		return time.Time{}
	}
	return start.Add(keepHours)
}

// Old returns some of the rollups of an agent or, with no id, of the workspace,
// that ended before cutoff and are in no span. The workspace's include the months of daily usage.
func Old(ctx context.Context, t table.Table, workspace, agentID string, cutoff, now time.Time) ([]table.Item, error) {
	if shown := now.Add(-keepAtLeast); shown.Before(cutoff) {
		cutoff = shown
	}
	partitions := []string{AgentPK(workspace, agentID)}
	var queries []table.Query
	if agentID == "" {
		partitions = nil
		for shard := range workspaceShards {
			partitions = append(partitions, workspacePK(workspace, shard))
			queries = append(queries, table.Query{PK: dailyPK(workspace, shard), Max: dailyPrefix(cutoff, ""), Limit: table.MaxOps})
		}
	}
	for _, pk := range partitions {
		for _, step := range []time.Duration{time.Hour, day} {
			queries = append(queries, table.Query{PK: pk, Min: period(step, time.Time{}), Max: period(step, cutoff.Add(-step)), Limit: table.MaxOps})
		}
	}
	return table.Collect(table.Merge(ctx, t, queries, sortKey), table.MaxOps)
}
