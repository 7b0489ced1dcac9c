package fleetpages

import (
	"cmp"
	"slices"
	"strings"

	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// runList is rows of runs, each with its reason and its own controls.
type runList struct {
	paging.Of[fleet.RunView]
	// Missed are agents whose scheduled run has not come.
	Missed     []fleet.AgentView
	NameAgents bool
	// ID begins the rows' element ids, and From is where their controls lead back to.
	ID   string
	From returnTo
}

// Shown counts the rows.
func (l runList) Shown() int { return len(l.Rows) + len(l.Missed) }

// RowID is an element id for a run, whose own id can be any text.
func (l runList) RowID(run fleet.RunView) string { return l.ID + "-" + table.Hash(run.AgentID, run.ID) }

// Control is what a form in a run's row acts on.
func (l runList) Control(run fleet.RunView) control { return control{RunView: run, From: l.From} }

// control is the run that a form acts on, and the page that the form is on.
type control struct {
	fleet.RunView
	From returnTo
}

// lastWords is what best says how a run is doing: why it failed, else its message.
func lastWords(run fleet.RunView) string { return cmp.Or(run.Failure().Text, run.Message.Text) }

// runFacts are what tells a run from its siblings, beside its id.
func runFacts(run fleet.RunView) string {
	return joinFacts(run.Owner.Email, run.Origin.Branch, run.Origin.Client, run.Origin.Host, run.Origin.Repository)
}

func joinFacts(facts ...string) string {
	return strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), " · ")
}
