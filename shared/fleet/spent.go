package fleet

import (
	"context"
	"iter"
	"slices"
	"time"

	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// Usage reaches the daily usage through the outbox, and not with the other
// rollups, so that budgets hear of it within seconds on both hosts.

// Spent is what a run used of one model on one day.
type Spent struct {
	rollup.DayUsage
	Model string `json:"model,omitempty"`
}

// spentPerChange bounds the items of daily usage that one change rewrites.
const spentPerChange = 4

// noteSpent keeps an event's usage for the run's next change.
func (e *edit) noteSpent(event Event) {
	day := rollup.DayOf(event.At)
	i := slices.IndexFunc(e.spent, func(s Spent) bool { return s.Day.Equal(day) && s.Model == event.Model })
	if i < 0 {
		i = len(e.spent)
		e.spent = append(e.spent, Spent{DayUsage: rollup.DayUsage{Day: day}, Model: event.Model})
	}
	e.spent[i].Usage = e.spent[i].Usage.Plus(event.Usage)
}

// takeSpent returns as much of the noted usage as one change may carry.
func (e *edit) takeSpent() []Spent {
	taken := e.spent[:min(len(e.spent), spentPerChange)]
	e.spent = e.spent[len(taken):]
	return taken
}

// addSpent returns the writes that add the usage of changes to the daily usage.
func (s *Service) addSpent(ctx context.Context, workspace string, changes []Change) ([]table.Op, error) {
	var used []rollup.SourceUsage
	for _, c := range changes {
		for _, spent := range c.Spent {
			source := rollup.Source{AgentID: c.AgentID, OwnerID: c.Owner.ID, Repository: c.Origin.Repository, Model: spent.Model}
			used = append(used, rollup.SourceUsage{Source: source, Days: []rollup.DayUsage{spent.DayUsage}})
		}
	}
	return rollup.AddDaily(ctx, s.table, workspace, used)
}

// onlyUsage reports whether changes tell of nothing but usage.
func onlyUsage(changes []Change) bool {
	return !slices.ContainsFunc(changes, func(c Change) bool { return c.Kind != ChangeUsage })
}

// summaryHolds reports whether the agent's summary lacks nothing but the time of its latest report.
func (a *agentState) summaryHolds(now time.Time) bool {
	view, sum := a.view(now), a.summary
	return sum.Counted && sum.Health == view.Health && sum.LastError.At.Equal(view.LastError.At) && sum.Missed == !view.MissedRun.IsZero()
}

// NamedUsage is what one source used, with its agent's name, which is empty if there is no such agent.
type NamedUsage struct {
	rollup.SourceUsage
	AgentName string
}

// namedAtOnce is how many sources are read before their agents are.
const namedAtOnce = 1000

// DailyUsage yields all the usage of a selection, as rollup.ReadDaily does.
func (s *Service) DailyUsage(ctx context.Context, workspace string, selection rollup.Selection) iter.Seq2[NamedUsage, error] {
	names := map[string]string{}
	return inBatches(rollup.ReadDaily(ctx, s.table, workspace, selection), namedAtOnce, func(batch []rollup.SourceUsage) ([]NamedUsage, error) {
		var profiles []table.Key
		for _, used := range batch {
			if _, asked := names[used.AgentID]; !asked {
				names[used.AgentID] = ""
				profiles = append(profiles, ref{workspace, used.AgentID}.key(profileSK))
			}
		}
		agents, err := getAll[Agent](ctx, s.table, profiles)
		for _, agent := range agents {
			names[agent.ID] = agent.Name
		}
		named := make([]NamedUsage, len(batch))
		for i, used := range batch {
			named[i] = NamedUsage{SourceUsage: used, AgentName: names[used.AgentID]}
		}
		return named, err
	})
}
