package alert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/spend"
)

// Budget is a budget for a day or a month, in its present period.
type Budget struct {
	Rule
	Start, End time.Time
	// Subjects has the nearest to its limit first. A budget for each person or
	// agent lists those that have used any of it, and any other has one subject.
	Subjects []Progress
}

// Progress is how much of a budget one subject has used.
type Progress struct {
	// Name says whose the usage is. Owner, an e-mail address, and AgentID are set if it is limited to those.
	Name, Owner, AgentID string
	// Page is where the dashboard shows the usage.
	Page string
	Used fleet.Usage
	// Share is of the nearer limit, and can be over 1.
	Share    float64
	Exceeded bool

	subject string
}

// Budgets lists the daily and monthly budgets that are switched on, and that a principal may see.
func (s *Service) Budgets(ctx context.Context, by access.Principal) ([]Budget, error) {
	rules, _, err := s.read(ctx, by.Workspace)
	if err != nil {
		return nil, err
	}
	return s.progress(ctx, by.Workspace, slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return !r.visibleTo(by) }))
}

// progress measures the budgets among rules against the daily usage, which it reads once.
func (s *Service) progress(ctx context.Context, workspace string, rules ruleList) ([]Budget, error) {
	now := s.now()
	var periodic []Rule
	for _, r := range rules {
		if r.periodic() {
			periodic = append(periodic, r.masked())
		}
	}
	if len(periodic) == 0 {
		return nil, nil
	}
	if err := s.nameAgents(ctx, workspace, periodic); err != nil {
		return nil, err
	}
	members, err := s.people.People(ctx, workspace)
	if err != nil {
		return nil, fmt.Errorf("read people: %w", err)
	}
	emails, agentNames := map[string]string{}, map[string]string{}
	for _, m := range members {
		emails[m.PersonID] = m.Email
	}

	// used has, for each budget, the usage of each subject.
	used := make([]map[string]fleet.Usage, len(periodic))
	for i, r := range periodic {
		used[i] = map[string]fleet.Usage{}
		if r.Each == "" {
			used[i][""] = fleet.Usage{}
		}
		agentNames[r.AgentID] = r.AgentName
	}
	for source, err := range s.fleet.DailyUsage(ctx, workspace, rollup.Selection{First: rollup.MonthOf(now), Last: rollup.DayOf(now)}) {
		if err != nil {
			return nil, err
		}
		agentNames[source.AgentID] = source.AgentName
		for i, r := range periodic {
			a, found := r.allowanceOf(workspace, source.AgentID, source.AgentName, source.OwnerID, now)
			if !found || (r.Each == EachAgent && source.AgentName == "") { // a deleted agent can use no more
				continue
			}
			for _, d := range source.Days {
				if !d.Day.Before(a.start) {
					used[i][a.subject] = used[i][a.subject].Plus(d.Usage)
				}
			}
		}
	}

	budgets := make([]Budget, len(periodic))
	for i, r := range periodic {
		a := allowance{workspace: workspace, rule: r, start: r.Period.start(now)}
		b := Budget{Rule: r, Start: a.start, End: a.end()}
		for subject, u := range used[i] {
			a.subject = subject
			b.Subjects = append(b.Subjects, a.progress(u, emails, agentNames))
		}
		slices.SortFunc(b.Subjects, func(p, q Progress) int { return cmp.Or(cmp.Compare(q.Share, p.Share), cmp.Compare(p.Name, q.Name)) })
		budgets[i] = b
	}
	return budgets, nil
}

// progress takes the names of people and agents by their ids.
func (a allowance) progress(used fleet.Usage, emails, agentNames map[string]string) Progress {
	who := spender{agentID: a.agentID(), pattern: a.rule.AgentPattern}
	if who.agentID != "" {
		who.agentName = cmp.Or(agentNames[who.agentID], spend.DeletedAgents)
	}
	if id := a.ownerID(); id != "" {
		who.email = cmp.Or(emails[id], spend.DeletedPeople)
	}
	return Progress{
		Name: who.String(), Owner: who.email, AgentID: who.agentID, Page: who.usagePage(a.start, a.lastDay()),
		Used: used.Rounded(), Share: a.rule.share(used), Exceeded: a.rule.exceeded(used), subject: a.subject,
	}
}
