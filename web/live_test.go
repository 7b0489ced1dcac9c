package web_test

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
	"perch/web/webtest"
)

// idlePollUnits returns what the dearest poll that finds nothing changed costs
// in read units, among the live pages of a workspace with a history of alerts.
func idlePollUnits(t testing.TB) (most float64, where string) {
	var meter *tabletest.Meter
	s := newSite(t, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table = meter
	})
	s.addRule()
	s.fillServers("")
	var id string
	for i := range 25 {
		id = s.report("agent-"+strconv.Itoa(i), "1", webtest.Failure("Disk is full", ""))
	}
	s.rollUp()

	for _, address := range []string{"/", "/inbox", "/agents/" + id, "/agents/" + id + "/run?run_id=1", "/activity", "/errors", "/charts", "/usage", "/alerts", "/alerts/history", "/servers", "/settings"} {
		now := s.Clock.Now()
		s.Clock.Add(now.Truncate(time.Minute).Add(time.Minute).Sub(now)) // so that no minute ends before the poll
		page := s.admin.Open(address)
		s.Clock.Add(10 * time.Second)
		meter.Take()
		if got := page.Poll().Status; got != http.StatusNoContent {
			t.Errorf("an idle poll of %s has status %d", address, got)
		}
		if used := meter.Take(); used.ReadUnits > most {
			most, where = used.ReadUnits, address
		}
	}
	return most, where
}

// One of the units asks whether a restore has begun.
func TestIdlePollCostsAtMostSixReadUnits(t *testing.T) {
	if units, where := idlePollUnits(t); units > 6 {
		t.Errorf("an idle poll of %s costs %v read units", where, units)
	}
}

func TestPollShowsEachKindOfChange(t *testing.T) {
	s := newSite(t)
	id := s.report("coder", "1", webtest.Status(fleet.Running, "Reading"))
	s.RunJobs()
	rule := s.addRule()
	for _, c := range []struct {
		address, want string
		change        func()
	}{
		{"/activity", "Writing", func() { s.report("coder", "1", webtest.Status(fleet.Running, "Writing")) }},
		{"/", "newcomer", func() { s.Register("newcomer") }},
		{"/agents/" + id, "Wrong branch", func() {
			apptest.Must(s.Fleet.RequestStop(t.Context(), access.System(workspace, "ada"), fleet.Stop{AgentID: id, Reason: "Wrong branch"}))
		}},
		{"/alerts/history", "Disk is full", func() { s.report("other", "1", webtest.Failure("Disk is full", "")) }},
		{"/alerts", "disabled", func() {
			apptest.Must(s.Alerts.UpdateRule(t.Context(), access.System(workspace, "test"), rule.ID, alert.Fields{Enabled: new(false)}))
			s.Clock.Add(5 * time.Minute)
		}},
		{"/errors", "Out of memory", func() { s.report("other", "2", webtest.Failure("Out of memory", "")) }},
	} {
		page := s.admin.Open(c.address)
		c.change()
		s.RunJobs()
		page.Poll().Expect("body", c.want)
	}
}
