package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/spend"
	"perch/shared/store/table"
)

// allowanceState is what has been done about an allowance that is exceeded.
type allowanceState struct {
	// Alerted has the limits for which an alert has gone out.
	Alerted []string `json:"alerted,omitempty"`
	// Stopping is the revision of the rule under which runs are being stopped, and
	// Reached that under which all that were live at the time have been found.
	Stopping int64 `json:"stopping,omitempty"`
	Reached  int64 `json:"reached,omitempty"`
}

// maxAlertedLimits is how many of its earlier limits a budget remembers.
const maxAlertedLimits = 20

// checkAllowance alerts and stops runs if the allowance at pk is exceeded. It
// follows each write of a total, so the last of several at once sees them all.
func (s *Service) checkAllowance(ctx context.Context, workspace, pk string, follow func([]table.Op)) error {
	rules, items, err := s.read(ctx, workspace, stateKey(pk))
	if err != nil {
		return err
	}
	a, found := allowanceAt(pk, rules)
	if !found || !a.open(s.now()) {
		return s.dropTotals(ctx, pk)
	}
	totals, used, err := s.readTotals(ctx, a)
	if err != nil {
		return err
	}
	if err := s.actOn(ctx, a, used, items[0], follow); err != nil {
		return err
	}
	for _, t := range totals {
		if due := t.item.Due.At; due.IsZero() || due.After(s.now()) || t.Provisional {
			continue
		}
		t.item.Due = table.Due{}
		// A total that has changed meanwhile stays due.
		if err := s.table.Write(ctx, table.Put(t.item)); err != nil && !errors.Is(err, table.ErrConflict) {
			return err
		}
	}
	return nil
}

func (s *Service) dropTotals(ctx context.Context, pk string) error {
	var ops []table.Op
	for _, shard := range rollup.AllShards() {
		ops = append(ops, table.Remove(totalKey(pk, shard)))
	}
	return s.table.Write(ctx, ops...)
}

// actOn brings an allowance's state in line with what has been used of it.
func (s *Service) actOn(ctx context.Context, a allowance, used fleet.Usage, item table.Item, follow func([]table.Op)) error {
	state, err := table.Decode[allowanceState](item)
	if err != nil {
		return err
	}
	r := a.rule
	exceeded := r.exceeded(used)
	stops := exceeded && r.StopRun && s.now().Before(a.end())
	save := func(ops ...table.Op) error {
		put := table.Put(a.item(item, state))
		if err := s.table.Write(ctx, append(ops, put)...); err != nil {
			return err
		}
		item = put.Item
		follow(ops)
		return nil
	}

	var ops []table.Op
	if exceeded && !slices.Contains(state.Alerted, r.limits()) {
		alert, err := s.budgetAlert(ctx, a, used, stops)
		if err != nil {
			return err
		}
		state.Alerted = append(state.Alerted[max(0, len(state.Alerted)-maxAlertedLimits):], r.limits())
		ops = append(ops, s.Deliveries.Enqueue(a.workspace, r.forDelivery(), delivery.Delivery{Alert: alert, Thread: table.Hash(a.pk())}))
	}
	was := state.Stopping
	if stops {
		state.Stopping = r.Revision
	} else if was != 0 {
		// A correction may have taken back what went over.
		state.Stopping, state.Reached = 0, 0
		ops = append(ops, s.reviewOp(a.workspace))
	}
	if len(ops) > 0 || state.Stopping != was {
		if err := save(ops...); err != nil {
			return err
		}
	}

	// From here on, the drain stops the runs that begin or report.
	if state.Reached == state.Stopping {
		return nil
	}
	if err := s.stopLiveRuns(ctx, a, follow); err != nil {
		return err
	}
	state.Reached = state.Stopping
	return save()
}

func (s *Service) budgetAlert(ctx context.Context, a allowance, used fleet.Usage, stops bool) (channel.Alert, error) {
	who, err := s.spenderOf(ctx, a.workspace, a.agentID(), a.ownerID(), a.rule.AgentPattern)
	now := s.now().UTC()
	alert := who.alert(OnBudget, a.overspend(who, used), now)
	alert.Page, alert.Incidents = who.usagePage(a.start, a.lastDay()), []string{table.Hash(a.pk(), a.rule.limits())}
	if stops {
		alert.Message += fmt.Sprintf(". Runs are stopped until %s, or until the budget is raised", channel.Clock(a.end()))
	}
	return alert, err
}

// spenderOf looks up the names of an agent and a person, of which either id may be empty.
func (s *Service) spenderOf(ctx context.Context, workspace, agentID, ownerID, pattern string) (spender, error) {
	who := spender{agentID: agentID, pattern: pattern}
	if agentID != "" {
		agent, err := s.fleet.Profile(ctx, workspace, agentID)
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return who, err
		}
		who.agentName = cmp.Or(agent.Name, spend.DeletedAgents)
	}
	if ownerID != "" {
		m, err := s.people.Membership(ctx, workspace, ownerID)
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return who, err
		}
		who.email = cmp.Or(m.Email, spend.DeletedPeople)
	}
	return who, nil
}

// alert begins an alert that is about the spender, and about no one run.
func (s spender) alert(condition Condition, message string, now time.Time) channel.Alert {
	a := channel.Alert{
		ID: delivery.NewID(now), Condition: string(condition), Message: message, At: now, Since: now,
		AgentID: s.agentID, AgentName: s.agentName, Owner: s.email,
	}
	if s.agentID == "" {
		a.Subject = s.String()
	}
	return a
}

// reviewOp has the job look again at all of a workspace's budgets, and at the runs that they have stopped.
func (s *Service) reviewOp(workspace string) table.Op {
	return table.Overwrite(table.Item{Key: reviewKey(workspace), Due: s.Deliveries.Wake()})
}

// reviewBudgets does what reviewOp asks for.
func (s *Service) reviewBudgets(ctx context.Context, workspace string, follow func([]table.Op)) error {
	rules, items, err := s.read(ctx, workspace, reviewKey(workspace))
	if err != nil || !items[0].Exists() || items[0].Due.At.After(s.now()) {
		return err
	}
	if err := s.revisitStops(ctx, workspace, follow); err != nil {
		return err
	}
	budgets, err := s.progress(ctx, workspace, rules)
	if err != nil {
		return err
	}
	for _, b := range budgets {
		for _, p := range b.Subjects {
			if !p.Exceeded {
				continue
			}
			a := allowance{workspace: workspace, rule: b.Rule, start: b.Start, subject: p.subject}
			if err := table.Retry(ctx, func() error { return s.checkAllowance(ctx, workspace, a.pk(), follow) }); err != nil {
				return err
			}
		}
	}
	if slices.ContainsFunc(budgets, func(b Budget) bool { return b.provisional(s.now()) }) {
		items[0].Due = table.Due{Queue: delivery.Queue, At: s.now().Add(provisionalFor)}
		return s.table.Write(ctx, table.Put(items[0]))
	}
	return s.table.Write(ctx, table.Delete(items[0]))
}
