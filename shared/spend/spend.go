// Package spend says who used how many tokens, and at what cost. It filters and
// splits the fleet's daily usage, and gives its people and agents their names.
// Storing usage is for fleet, and budgets are for alert. Days are UTC days.
package spend

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
)

// The labels of usage that has no name in a dimension. A filter takes them too.
const (
	NoOwner       = "(no owner)"
	DeletedPeople = "(deleted people)"
	NoRepository  = "(no repository)"
	NoModel       = "(no model)"
	DeletedAgents = "(deleted agents)"
	// BeingUpgraded is the agent of usage from an earlier release, until the migration job has reached it.
	BeingUpgraded = "(upgrade in progress)"
)

// MaxRows bounds one split, and with it the memory that a report takes.
const MaxRows = 250_000

// Service makes the reports of every workspace.
type Service struct {
	fleet  *fleet.Service
	people *access.Service
	now    func() time.Time
}

// New returns the service.
func New(agents *fleet.Service, people *access.Service, now func() time.Time) *Service {
	return &Service{fleet: agents, people: people, now: now}
}

// Report is the usage that a query selects.
type Report struct {
	// From and To are the first and the last day.
	From, To time.Time
	Total    fleet.Usage
	// Tables has the rows of each split that was asked for, in the order of their keys.
	// The rows of each add up to Total.
	Tables [][]Row
}

// Report adds up what a query selects, and splits it in each of several ways. It reads the usage once.
func (s *Service) Report(ctx context.Context, workspace string, q Query, splits ...Split) (Report, error) {
	selection, err := s.selection(ctx, workspace, &q)
	if err != nil {
		return Report{}, err
	}
	members, err := s.people.People(ctx, workspace)
	if err != nil {
		return Report{}, fmt.Errorf("read people: %w", err)
	}
	people := map[string]access.Membership{}
	for _, m := range members {
		people[m.PersonID] = m
	}

	report := Report{From: selection.First, To: selection.Last}
	tables := make([]sums, len(splits))
	for i := range tables {
		tables[i] = sums{}
	}
	for used, err := range s.fleet.DailyUsage(ctx, workspace, selection) {
		if err != nil {
			return Report{}, err
		}
		key := keyOf(used, people)
		if !q.keeps(used, key) {
			continue
		}
		total := used.Total()
		report.Total = report.Total.Plus(total)
		for i, split := range splits {
			tables[i].add(split, key, used.Days, total)
			if len(tables[i]) > MaxRows {
				return Report{}, fault.Invalid("by", "This report has over %s rows; choose fewer days, add a filter, or split it by less", figure.Count(MaxRows))
			}
		}
	}
	report.Total = report.Total.Rounded()
	for _, t := range tables {
		report.Tables = append(report.Tables, t.rows())
	}
	return report, nil
}

// keyOf labels a source in every dimension but time.
func keyOf(used fleet.NamedUsage, people map[string]access.Membership) Key {
	key := Key{Person: NoOwner, Repository: cmp.Or(used.Repository, NoRepository), Model: cmp.Or(used.Model, NoModel)}
	if m, known := people[used.OwnerID]; known {
		key.Person, key.PersonRemoved = m.Email, m.State == access.Removed
	} else if used.OwnerID != "" {
		key.Person = DeletedPeople
	}
	switch {
	case used.AgentName != "":
		key.Agent, key.AgentID = used.AgentName, used.AgentID
	case used.AgentID == rollup.Unsorted:
		key.Agent = BeingUpgraded
	default:
		key.Agent = DeletedAgents
	}
	return key
}
