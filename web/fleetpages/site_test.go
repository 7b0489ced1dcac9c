package fleetpages_test

import (
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

const workspace = access.DefaultWorkspace

// site is a whole Perch, with an admin signed in to its dashboard.
type site struct {
	*apptest.Perch
	admin *webtest.Person
}

func newSite(t *testing.T) *site {
	p := apptest.Start(t)
	return &site{Perch: p, admin: webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)}
}

// report sends a report a second after the last, and returns the agent's id.
func (s *site) report(agent, run string, r fleet.Report) string {
	s.Clock.Add(time.Second)
	r.Target = fleet.Target{AgentName: agent, RunID: run}
	return apptest.Must(s.Fleet.Report(s.T.Context(), access.System(workspace, "test"), r)).AgentID
}

// rollUp lets the jobs bring lists, groups and charts up to date.
func (s *site) rollUp() { s.Advance(5 * time.Minute) }
