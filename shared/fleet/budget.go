package fleet

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"perch/shared/access"
	"perch/shared/store/table"
)

// RunRef names a run.
type RunRef struct {
	AgentID string `json:"agent_id"`
	RunID   string `json:"run_id"`
}

// LiveRuns yields a workspace's live runs or, with an id, one owner's. It goes
// by an index, and so may miss a run that began in the last second.
func (s *Service) LiveRuns(ctx context.Context, workspace, ownerID string) iter.Seq2[RunView, error] {
	return s.listedRuns(ctx, runListQueries(workspace, ownerID, recheckedLists), func(n entry) bool { return n.Class.live() })
}

func runListQueries(workspace, ownerID string, lists []string) []table.Query {
	index := table.ByA
	if ownerID != "" {
		index = table.ByB
	}
	queries := make([]table.Query, len(lists))
	for i, list := range lists {
		queries[i] = table.Query{Index: index, PK: runListPK(workspace, ownerID, list)}
	}
	return queries
}

// longStretch is how much a reader of a whole list takes at first.
const longStretch = 1000

// listedRuns yields, each once, the runs of the entries that queries select and that are wanted.
func (s *Service) listedRuns(ctx context.Context, queries []table.Query, wanted func(entry) bool) iter.Seq2[RunView, error] {
	keep := func(it table.Item) (bool, error) {
		n, err := table.Decode[entry](it)
		return wanted(n), err
	}
	entries := table.Moving{Queries: queries, Keep: keep, Stretch: longStretch}.All(ctx, s.table)
	return inBatches(entries, 200, func(entries []table.Item) (runs []RunView, err error) {
		listed, err := s.newEntryReader(RunFilter{}).read(ctx, entries, func(table.Item) string { return "" })
		for _, l := range listed {
			runs = append(runs, l.view)
		}
		return runs, err
	})
}

// LiftBudgetStop ends a budget's hold on a run. A stop that only by asked for is
// cancelled. One that someone else also asked for stays, as an ordinary stop.
func (s *Service) LiftBudgetStop(ctx context.Context, by access.Principal, of RunRef) error {
	agent, _, err := s.loadAgent(ctx, ref{by.Workspace, of.AgentID})
	if errors.Is(err, errNoAgent) {
		return nil
	} else if err != nil {
		return err
	}
	err = s.updateIfThere(ctx, agent, of.RunID, func(e *edit) error {
		stop := &e.run.Stop
		if !stop.InForce() || !stop.Budget {
			return errUnchanged
		}
		if stop.ByID != by.ID {
			stop.Budget = false
			e.setState(e.run.State, "No budget holds the run any more, but it was also asked to stop by hand", by.Name, e.arrival())
			return nil
		}
		if !e.run.StopOutstanding(e.now) {
			stop.Forced = false // it gave up long ago, and would soon be silent if it were revived
		}
		e.liftStop()
		e.setState(e.run.State, "Stop lifted: no budget holds the run any more", by.Name, e.arrival())
		e.ops = append(e.ops, by.Audit(e.now, "lifted the stop of", agent.auditSubject(of.RunID)))
		return nil
	})
	if err != nil {
		return fmt.Errorf("lift a budget's stop: %w", err)
	}
	return nil
}
