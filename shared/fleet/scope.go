package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"perch/shared/base/text"
	"perch/shared/fleet/rollup"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Scope picks some runs of a workspace over whole UTC days.
type Scope struct {
	// First and Last are days, and both are included.
	First, Last time.Time
	// OwnerID, unless empty, keeps one person's runs.
	OwnerID string
	// Agents, unless nil, keeps the agents for which it is true.
	Agents func(id, name string) bool
}

func (s Scope) end() time.Time { return s.Last.AddDate(0, 0, 1) }

func (s Scope) hasAgent(id, name string) bool { return s.Agents == nil || s.Agents(id, name) }

// CountRuns counts the runs that started in a scope, and those of them that failed, as the charts do.
func (s *Service) CountRuns(ctx context.Context, workspace string, scope Scope) (runs rollup.Tally, err error) {
	switch {
	case scope.OwnerID != "":
		runs, err = s.countOwnersRuns(ctx, workspace, scope)
	case scope.Agents != nil:
		runs, err = s.countAgentsRuns(ctx, workspace, scope)
	default:
		runs, err = rollup.ReadRuns(ctx, s.table, workspace, rollup.Selection{First: scope.First, Last: scope.Last})
	}
	if err != nil {
		return rollup.Tally{}, fmt.Errorf("count runs: %w", err)
	}
	return runs, nil
}

// countOwnersRuns reads the runs themselves, since rollups know no owners.
func (s *Service) countOwnersRuns(ctx context.Context, workspace string, scope Scope) (runs rollup.Tally, err error) {
	var lists []string
	for _, h := range Healths {
		lists = append(lists, listName(h, true), listName(h, false))
	}
	queries := runListQueries(workspace, scope.OwnerID, lists)
	for i := range queries {
		queries[i].Min, queries[i].Max = instant(scope.First), instant(scope.end())
	}
	for run, err := range s.listedRuns(ctx, queries, func(entry) bool { return true }) {
		if err != nil {
			return runs, err
		}
		if !scope.hasAgent(run.AgentID, run.AgentName) {
			continue
		}
		runs.Count++
		if run.asCounted(s.now()).Result == rollup.Failed {
			runs.Failed++
		}
	}
	return runs, nil
}

func (s *Service) countAgentsRuns(ctx context.Context, workspace string, scope Scope) (runs rollup.Tally, err error) {
	var queries []table.Query
	for _, h := range Healths {
		queries = append(queries, table.Query{Index: table.ByA, PK: healthPK(workspace, h)})
	}
	// They are all listed before any is read, since a summary moves when its agent reports.
	agents := map[string]bool{}
	for it, err := range (table.Moving{Queries: queries, Stretch: longStretch}).All(ctx, s.table) {
		if err != nil {
			return runs, err
		}
		sum, err := table.Decode[summary](it)
		if err != nil {
			return runs, err
		}
		if scope.hasAgent(sum.AgentID, sum.Name) {
			agents[sum.AgentID] = true
		}
	}
	for id := range agents {
		own, err := rollup.ReadRuns(ctx, s.table, workspace, rollup.Selection{First: scope.First, Last: scope.Last, AgentID: id})
		if err != nil {
			return runs, err
		}
		runs = runs.Plus(own)
	}
	return runs, nil
}

// ErrorCounts is the errors of a scope by their group. Warnings are left out.
type ErrorCounts struct {
	// Groups has the most frequent first.
	Groups []ErrorCount
	// Since is zero if all errors were counted. Otherwise there were too many, and the count goes back to then.
	Since time.Time
}

// ErrorCount is how often an error came. The rest is of its latest time.
type ErrorCount struct {
	Count                     int
	Title, AgentID, AgentName string
}

const (
	// countedErrorBytes bounds the errors that are read for a count: some 50,000 without stack traces.
	countedErrorBytes = 32 << 20
	errorTitleBytes   = 500
)

// CountErrors counts the errors that happened in a scope, and arrived within a day of its end.
func (s *Service) CountErrors(ctx context.Context, workspace string, scope Scope) (ErrorCounts, error) {
	q := table.Query{Index: table.ByB, PK: errorFeedPK(workspace), Min: table.Stamp(scope.First), Max: table.Stamp(scope.end().AddDate(0, 0, 1)), Reverse: true}
	var counts ErrorCounts
	groups, owners, read := map[string]ErrorCount{}, map[table.Key]string{}, 0
	var oldest time.Time
	events := inBatches(table.All(ctx, s.table, q), paging.MaxLimit, func(items []table.Item) ([]Event, error) {
		for _, it := range items {
			read += it.Size()
		}
		events, err := table.DecodeAll[Event](items)
		if err != nil || scope.OwnerID == "" {
			return events, err
		}
		return events, s.readOwners(ctx, workspace, events, owners)
	})
	for e, err := range events {
		if err != nil {
			return ErrorCounts{}, fmt.Errorf("count errors: %w", err)
		}
		if read > countedErrorBytes && !oldest.IsZero() {
			counts.Since = oldest
			break
		}
		oldest = e.At
		owned := scope.OwnerID == "" || owners[ref{workspace, e.AgentID}.runKey(e.RunID)] == scope.OwnerID
		if !owned || e.Severity == SeverityWarning || e.At.Before(scope.First) || !e.At.Before(scope.end()) || !scope.hasAgent(e.AgentID, e.AgentName) {
			continue
		}
		group, met := groups[e.Fingerprint]
		if !met {
			group = ErrorCount{Title: text.Bytes(e.Message, errorTitleBytes), AgentID: e.AgentID, AgentName: e.AgentName}
		}
		group.Count++
		groups[e.Fingerprint] = group
	}
	counts.Groups = slices.SortedFunc(maps.Values(groups), func(a, b ErrorCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Title, b.Title))
	})
	return counts, nil
}

// readOwners adds to owners, by the key of its run, the owner of each event.
func (s *Service) readOwners(ctx context.Context, workspace string, events []Event, owners map[table.Key]string) error {
	var keys []table.Key
	for _, e := range events {
		key := ref{workspace, e.AgentID}.runKey(e.RunID)
		if _, asked := owners[key]; !asked {
			owners[key] = ""
			keys = append(keys, key)
		}
	}
	runs, err := s.getRuns(ctx, keys)
	for _, run := range runs {
		owners[run.item.Key] = run.Owner.ID
	}
	return err
}
