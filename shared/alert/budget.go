package alert

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/figure"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// A budget is a rule for budget_exceeded. One for a run is an incident of that
// run. One for a period has, for each subject, totals that the drain keeps up
// (budgettotal.go) and a state that says what was done about them (budgetcheck.go).
// Both kinds stop runs, and let them go on, in one way (budgetstop.go).

// Period is what a budget adds up.
type Period string

// The periods. Days and months are UTC's.
const (
	PerRun   Period = "run" // stored as no period
	PerDay   Period = "day"
	PerMonth Period = "month"
)

// Periods lists them all.
var Periods = []Period{PerRun, PerDay, PerMonth}

// start is the first day of the period that holds t.
func (p Period) start(t time.Time) time.Time {
	if p == PerMonth {
		return rollup.MonthOf(t)
	}
	return rollup.DayOf(t)
}

// after is the start of the period that comes n periods after the one at start.
func (p Period) after(start time.Time, n int) time.Time {
	if p == PerMonth {
		return start.AddDate(0, n, 0)
	}
	return start.AddDate(0, 0, n)
}

// Adjective reads as in "a daily budget".
func (p Period) Adjective() string {
	if p == PerMonth {
		return "monthly"
	}
	return "daily"
}

// Each says who gets a budget of their own. Without it, all that a rule covers shares one.
type Each string

// The values of Each.
const (
	EachPerson Each = "person"
	EachAgent  Each = "agent"
)

// periodic reports whether the rule is a budget for a day or a month, and is switched on.
func (r Rule) periodic() bool { return r.Enabled && r.Period != "" }

// budgetTerms is as much of a rule as decides what its budget counts and stops.
type budgetTerms struct {
	period                   Period
	each                     Each
	agentID, pattern, person string
	maxCostUSD               float64
	maxTokens                int64
	stops                    bool
}

// terms is zero unless the rule is a budget that is switched on.
func (r Rule) terms() budgetTerms {
	if !r.Enabled || r.Condition != OnBudget {
		return budgetTerms{}
	}
	return budgetTerms{
		period: r.Period, each: r.Each, agentID: r.AgentID, pattern: r.AgentPattern, person: r.Owner.ID,
		maxCostUSD: r.MaxCostUSD, maxTokens: r.MaxTokens, stops: r.StopRun,
	}
}

// limits names the rule's limits. A budget alerts once for each such name.
func (r Rule) limits() string { return fmt.Sprint(r.MaxCostUSD, " ", r.MaxTokens) }

// overCost and overTokens report whether usage is past a limit. A cost is the told and the estimated one together.
func (r Rule) overCost(u fleet.Usage) bool {
	// Costs are sums of floats, and must not pass a limit by their rounding alone.
	const rounding = 1e-9
	return r.MaxCostUSD > 0 && u.Cost().Total() > r.MaxCostUSD+rounding
}

func (r Rule) overTokens(u fleet.Usage) bool { return r.MaxTokens > 0 && u.Tokens() > r.MaxTokens }

func (r Rule) exceeded(u fleet.Usage) bool { return r.overCost(u) || r.overTokens(u) }

// share is how much of the nearer limit is used.
func (r Rule) share(u fleet.Usage) (share float64) {
	if r.MaxCostUSD > 0 {
		share = max(share, u.Cost().Total()/r.MaxCostUSD)
	}
	if r.MaxTokens > 0 {
		share = max(share, float64(u.Tokens())/float64(r.MaxTokens))
	}
	return figure.Denoise(min(share, math.MaxFloat32))
}

// overspend says how a run is past the rule's budget, or is empty.
func (r Rule) overspend(u fleet.Usage) string {
	switch {
	case r.overCost(u):
		return fmt.Sprintf("The run has cost %s, past its budget of %s", u.Cost().Exact(), figure.ExactDollars(r.MaxCostUSD))
	case r.overTokens(u):
		return fmt.Sprintf("The run has used %s tokens, past its budget of %s", figure.Count(u.Tokens()), figure.Count(r.MaxTokens))
	}
	return ""
}

// matchRunBudget fires once for each budget of a run, so raising the limit arms
// the rule again. So does making it stop the runs that it has only told of.
func (l *incidentList) matchRunBudget(r Rule, c fleet.Change) {
	overspend, stop := r.overspend(c.Usage), r.StopRun && !c.Ended
	l.forget(func(in incident) bool {
		return in.RuleID == r.ID && in.Trouble == overBudget && (overspend == "" || (in.Spared && stop))
	})
	if overspend == "" {
		return
	}
	if stop {
		overspend += ", and is being asked to stop"
	}
	in := l.raise(r, overBudget, r.limits(), l.alert(OnBudget, overspend, c.At), c.At)
	switch {
	case in == nil:
	case stop:
		l.stopWanted = true
	default:
		in.Spared = true
	}
}

// allowance is one subject's part of a budget, in one period.
type allowance struct {
	workspace string
	rule      Rule
	start     time.Time
	// subject is the id of a person or an agent if the rule is for each of those, and otherwise empty.
	subject string
}

// allowanceOf returns the allowance that pays for what an agent does at a time, for
// an owner. There is none if the rule does not cover that, or is for each person and there is no owner.
func (r Rule) allowanceOf(workspace, agentID, agentName, ownerID string, at time.Time) (_ allowance, found bool) {
	a := allowance{workspace: workspace, rule: r, start: r.Period.start(at)}
	switch r.Each {
	case EachPerson:
		a.subject = ownerID
	case EachAgent:
		a.subject = agentID
	}
	return a, r.periodic() && r.covers(agentID, agentName, access.Owner{ID: ownerID}) && (r.Each == "" || a.subject != "")
}

// paysFor reports whether what an agent does for an owner counts against the allowance.
func (a allowance) paysFor(agentID, agentName, ownerID string) bool {
	other, found := a.rule.allowanceOf(a.workspace, agentID, agentName, ownerID, a.start)
	return found && other.subject == a.subject
}

func (a allowance) end() time.Time { return a.rule.Period.after(a.start, 1) }

func (a allowance) lastDay() time.Time { return a.end().AddDate(0, 0, -1) }

// agentID and ownerID are set if the allowance is limited to one agent, or to one person.
func (a allowance) agentID() string {
	if a.rule.Each == EachAgent {
		return a.subject
	}
	return a.rule.AgentID
}

func (a allowance) ownerID() string {
	if a.rule.Each == EachPerson {
		return a.subject
	}
	return a.rule.Owner.ID
}

// open reports whether usage still counts against the allowance. Usage that
// arrives late does for one more period, unless the budget is newer than that usage.
func (a allowance) open(now time.Time) bool {
	return now.Before(a.rule.Period.after(a.start, 2)) && a.end().After(time.UnixMilli(a.rule.Revision))
}

// item returns one of the allowance's items as it is to be stored.
func (a allowance) item(stored table.Item, record any) table.Item {
	stored.Expires = a.rule.Period.after(a.start, 2).AddDate(0, 0, 1)
	return stored.With(record)
}

// spender is whose an allowance is. Its parts are empty where the allowance is not limited.
type spender struct {
	email, agentID, agentName, pattern string
}

// String reads as the subject of a sentence.
func (s spender) String() string {
	agents := s.agentName
	if s.pattern != "" && agents == "" {
		agents = "Agents named " + s.pattern
	}
	if agents != "" && s.email != "" {
		return agents + ", run by " + s.email
	}
	return cmp.Or(agents, s.email, "The workspace")
}

// usagePage is where the dashboard shows what was spent on some days.
func (s spender) usagePage(first, last time.Time) string {
	query := url.Values{"from": {first.Format(time.DateOnly)}, "to": {last.Format(time.DateOnly)}}
	if s.email != "" {
		query.Set("person", s.email)
	}
	if s.agentID != "" {
		query.Set("agent", s.agentID)
	}
	return "/usage?" + query.Encode()
}

// overspend says how the allowance is exceeded.
func (a allowance) overspend(who spender, u fleet.Usage) string {
	r := a.rule
	when := "on " + a.start.Format("2 January 2006")
	if r.Period == PerMonth {
		when = "in " + a.start.Format("January 2006")
	}
	used, limit := figure.Plural(u.Tokens(), "token"), figure.Count(r.MaxTokens)
	if r.overCost(u) {
		used, limit = u.Rounded().Cost().Exact(), figure.ExactDollars(r.MaxCostUSD)
	}
	return fmt.Sprintf("%s: %s used %s (UTC), past the %s budget of %s", who, used, when, r.Period.Adjective(), limit)
}

// pk holds the allowance's totals and its state.
func (a allowance) pk() string {
	return strings.Join([]string{a.workspace, allowanceMark, a.rule.ID, string(a.rule.Period) + ":" + a.start.Format(time.DateOnly), string(a.rule.Each) + ":" + a.subject}, "#")
}

// allowanceAt is the inverse of pk. It finds none if the rule is gone, or is no longer such a budget.
func allowanceAt(pk string, rules ruleList) (_ allowance, found bool) {
	parts := strings.Split(pk, "#")
	r, _ := rules.find(parts[2])
	_, day, _ := strings.Cut(parts[3], ":")
	_, subject, _ := strings.Cut(parts[4], ":")
	start, err := time.Parse(time.DateOnly, day)
	a := allowance{workspace: parts[0], rule: r, start: start, subject: subject}
	return a, err == nil && r.periodic() && a.pk() == pk
}
