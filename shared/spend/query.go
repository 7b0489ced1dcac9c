package spend

import (
	"context"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
)

// DefaultDays is the length of a range with no first day.
const DefaultDays = 30

// Query selects usage. Its zero value is all of the last 30 days.
type Query struct {
	// From and To are days, as 2027-01-31, and both are included. To is today unless given.
	From, To string
	// Each filter, unless empty, keeps the usage with that label. Agent may also be an id.
	Person, Repository, Agent, Model string
	// Covers, unless nil, is one more filter.
	Covers func(fleet.NamedUsage) bool
}

// selection checks a query, and returns what has to be read for it. It moves
// the filter of an agent that exists from the query to the selection.
func (s *Service) selection(ctx context.Context, workspace string, q *Query) (selection rollup.Selection, err error) {
	selection.Last, err = parseDay("to", q.To, rollup.DayOf(s.now()))
	if err != nil {
		return selection, err
	}
	selection.First, err = parseDay("from", q.From, selection.Last.AddDate(0, 0, 1-DefaultDays))
	if err != nil {
		return selection, err
	}
	if selection.First.After(selection.Last) {
		return selection, fault.Invalid("from", "from must not be after to, which is %s", selection.Last.Format(time.DateOnly))
	}
	if q.Agent == "" {
		return selection, nil
	}
	agent, err := s.fleet.ProfileByIDOrName(ctx, workspace, q.Agent)
	if fault.Is(err, fault.KindNotFound) {
		return selection, nil
	}
	selection.AgentID, q.Agent = agent.ID, ""
	return selection, err
}

func parseDay(field, text string, fallback time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return fallback, nil
	}
	day, err := time.Parse(time.DateOnly, text)
	if err != nil || day.Year() < 1000 {
		return day, fault.Invalid(field, "%s must be a day such as 2027-01-31, not '%.40s'", field, text)
	}
	return day, nil
}

func (q Query) keeps(used fleet.NamedUsage, key Key) bool {
	return (q.Person == "" || strings.EqualFold(q.Person, key.Person)) &&
		(q.Repository == "" || q.Repository == key.Repository) &&
		(q.Agent == "" || q.Agent == key.Agent || q.Agent == used.AgentID) &&
		(q.Model == "" || q.Model == key.Model) &&
		(q.Covers == nil || q.Covers(used))
}
