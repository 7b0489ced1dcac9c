package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/alert/delivery"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// budgetStop is a run that a budget has stopped, or is about to. It is due when
// that is to be decided again: at once, at the end of the period, or when a budget changes.
type budgetStop struct {
	fleet.RunRef
	// Wanted means that the run has yet to be asked. Without it, a stop that a person has cancelled stays so.
	Wanted bool `json:"wanted,omitempty"`
}

// budgetPrincipal is who stops runs for a budget. Its id tells its stops from a person's.
func budgetPrincipal(workspace string) access.Principal {
	p := access.System(workspace, "budget rule")
	p.ID = "budget"
	return p
}

// stopOp has the job stop a run, if a budget then calls for that.
func (s *Service) stopOp(workspace string, run fleet.RunRef) table.Op {
	return table.Overwrite(table.Item{Key: stopKey(workspace, run), Due: s.Deliveries.Wake()}.With(budgetStop{RunRef: run, Wanted: true}))
}

// stopLiveRuns has the job stop the live runs that an allowance pays for.
func (s *Service) stopLiveRuns(ctx context.Context, a allowance, follow func([]table.Op)) error {
	var ops []table.Op
	for run, err := range s.fleet.LiveRuns(ctx, a.workspace, a.ownerID()) {
		if err != nil {
			return fmt.Errorf("list the runs of a budget: %w", err)
		}
		if a.paysFor(run.AgentID, run.AgentName, run.Owner.ID) && !stoppedByBudget(run) {
			ops = append(ops, s.stopOp(a.workspace, fleet.RunRef{AgentID: run.AgentID, RunID: run.ID}))
		}
	}
	return s.writeAndFollow(ctx, ops, follow)
}

// revisitStops has the job decide again about each run that a budget has stopped.
func (s *Service) revisitStops(ctx context.Context, workspace string, follow func([]table.Op)) error {
	stops, err := table.Collect(table.All(ctx, s.table, table.Query{PK: stopsPK(workspace)}), 0)
	if err != nil {
		return fmt.Errorf("list the runs that budgets have stopped: %w", err)
	}
	ops := make([]table.Op, len(stops))
	for i, it := range stops {
		it.Due = s.Deliveries.Wake()
		ops[i] = table.Put(it)
	}
	return s.writeAndFollow(ctx, ops, follow)
}

// opsAtOnce keeps a write small, so that it seldom meets the job's visit to one of its items.
const opsAtOnce = 25

func (s *Service) writeAndFollow(ctx context.Context, ops []table.Op, follow func([]table.Op)) error {
	for some := range slices.Chunk(ops, opsAtOnce) {
		if err := s.table.Write(ctx, some...); err != nil {
			return err
		}
		follow(some)
	}
	return nil
}

func stoppedByBudget(run fleet.RunView) bool { return run.Stop.InForce() && run.Stop.Budget }

// inStoppingBudget reports whether a run that goes on after a change does so past a budget that stops runs.
func (s *Service) inStoppingBudget(ctx context.Context, rules ruleList, c fleet.Change) (bool, error) {
	if c.RunID == "" || c.Ended || c.StopInForce {
		return false, nil
	}
	var keys []table.Key
	for _, r := range rules {
		if !r.StopRun {
			continue
		}
		if a, found := r.allowanceOf(c.Workspace, c.AgentID, c.AgentName, c.Owner.ID, s.now()); found {
			keys = append(keys, stateKey(a.pk()))
		}
	}
	if len(keys) == 0 {
		return false, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return false, fmt.Errorf("read budgets' states: %w", err)
	}
	states, err := table.DecodeAll[allowanceState](items)
	return slices.ContainsFunc(states, func(state allowanceState) bool { return state.Stopping != 0 }), err
}

// hold is why budgets stop a run.
type hold struct {
	// reason is empty if none does.
	reason string
	// until is the first end of a period among them, or zero if they are all budgets for one run.
	until time.Time
}

func (s *Service) holdOn(ctx context.Context, workspace string, rules ruleList, run fleet.RunView) (h hold, err error) {
	for _, r := range rules {
		if !r.StopRun || !r.covers(run.AgentID, run.AgentName, run.Owner) {
			continue
		}
		if r.Period == "" {
			h.reason = cmp.Or(h.reason, r.overspend(run.Usage))
			continue
		}
		a, found := r.allowanceOf(workspace, run.AgentID, run.AgentName, run.Owner.ID, s.now())
		if !found {
			continue
		}
		_, used, err := s.readTotals(ctx, a)
		if err != nil {
			return hold{}, err
		}
		if !r.exceeded(used) {
			continue
		}
		who, err := s.spenderOf(ctx, workspace, a.agentID(), a.ownerID(), r.AgentPattern)
		if err != nil {
			return hold{}, err
		}
		h.reason = cmp.Or(h.reason, a.overspend(who, used))
		if h.until.IsZero() || a.end().Before(h.until) {
			h.until = a.end()
		}
	}
	return h, nil
}

// visitStop stops a run, leaves it stopped or lets it go on, as the budgets now
// have it. Doing any of those twice does no harm, so the write that notes it comes last.
func (s *Service) visitStop(ctx context.Context, workspace string, key table.Key) error {
	rules, items, err := s.read(ctx, workspace, key)
	if err != nil || items[0].Due.Queue == "" || items[0].Due.At.After(s.now()) {
		return err
	}
	item := items[0]
	stop, err := table.Decode[budgetStop](item)
	if err != nil {
		return err
	}
	run, err := s.fleet.Run(ctx, workspace, stop.AgentID, stop.RunID)
	if fault.Is(err, fault.KindNotFound) {
		return s.table.Write(ctx, table.Delete(item))
	} else if err != nil {
		return err
	}
	h, err := s.holdOn(ctx, workspace, rules, run)
	if err != nil {
		return err
	}

	by, stopped := budgetPrincipal(workspace), stoppedByBudget(run)
	note := table.Delete(item)
	switch {
	case h.reason == "":
		err = s.fleet.LiftBudgetStop(ctx, by, stop.RunRef)
	case stopped:
		note = s.keepStop(item, stop, h)
	case stop.Wanted:
		note = s.keepStop(item, stop, h)
		_, err = s.fleet.RequestStop(ctx, by, fleet.Stop{AgentID: stop.AgentID, RunID: stop.RunID, Reason: h.reason, Budget: true})
	default:
		return s.table.Write(ctx, note)
	}
	// A run that has ended meanwhile cannot be stopped.
	if err != nil && !fault.Is(err, fault.KindConflict) && !fault.Is(err, fault.KindNotFound) {
		return fmt.Errorf("apply budgets to a run: %w", err)
	}
	err = s.table.Write(ctx, note)
	if errors.Is(err, table.ErrConflict) && (h.reason != "") != stopped {
		// Another visit may have gone by other budgets, and then left nothing that would undo this one.
		return cmp.Or(s.table.Write(ctx, s.stopOp(workspace, stop.RunRef)), err)
	}
	return err
}

func (s *Service) keepStop(item table.Item, stop budgetStop, h hold) table.Op {
	stop.Wanted = false
	item.Due, item.Expires = table.Due{}, s.now().Add(keepSpent)
	if !h.until.IsZero() {
		item.Due = table.Due{Queue: delivery.Queue, At: h.until}
	}
	return table.Put(item.With(stop))
}
