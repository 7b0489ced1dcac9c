package fleet

import (
	"context"
	"fmt"
	"time"

	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// maxDays is how many workspaces' sums of the last day an instance remembers.
const maxDays = 16

// Glance is what a page can learn of a workspace for three read units.
type Glance struct {
	Counts Counts
	// Version changes when anything in the fleet does, and every five minutes for what only ages.
	Version string

	workspace string
	// jobs is the part of Version that follows the jobs' work, rollups included, and the time.
	jobs string
}

// Glance reads a workspace's counts, and the newest event of each feed.
func (s *Service) Glance(ctx context.Context, workspace string) (Glance, error) {
	counts, versions, err := s.readCounts(ctx, workspace)
	if err != nil {
		return Glance{}, err
	}
	jobs := table.Hash(append(versions, table.Stamp(s.now().Truncate(5*time.Minute)))...)
	parts := []string{jobs}
	for shard := range feedShards {
		found, err := s.table.Query(ctx, table.Query{Index: table.ByB, PK: feedPK(workspace, shard), Reverse: true, Limit: 1})
		if err != nil {
			return Glance{}, fmt.Errorf("read version: %w", err)
		}
		for _, it := range found.Items {
			parts = append(parts, it.Version)
		}
	}
	return Glance{Counts: counts, Version: table.Hash(parts...), workspace: workspace, jobs: jobs}, nil
}

// Version is that of a Glance.
func (s *Service) Version(ctx context.Context, workspace string) (string, error) {
	glance, err := s.Glance(ctx, workspace)
	return glance.Version, err
}

// DayTotals is what the overview tells of the last 24 hours.
type DayTotals struct {
	Runs   rollup.Tally
	Errors int64
	Usage  Usage
}

type rememberedDay struct {
	jobs   string
	totals DayTotals
}

// LastDay adds up the rollups of the glance's workspace. It reads them again only if the jobs have done something since.
func (s *Service) LastDay(ctx context.Context, glance Glance) (DayTotals, error) {
	if day, ok := s.days.Get(glance.workspace); ok && day.jobs == glance.jobs {
		return day.totals, nil
	}
	series, err := s.Stats(ctx, glance.workspace, "", rollup.Day)
	if err != nil {
		return DayTotals{}, err
	}
	totals := DayTotals{Runs: series.Total.Runs, Errors: series.Total.Errors, Usage: series.Total.Usage}
	s.days.Add(glance.workspace, rememberedDay{jobs: glance.jobs, totals: totals})
	return totals, nil
}
