package web_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
	"perch/web/webtest"
)

// overviewUnits is what the overview of 20 working agents costs in read units: loaded, and on
// average at a refresh. Each 10 s, when the page refreshes, the next reporting of them have reported.
func overviewUnits(t testing.TB, reporting int) (load, refresh float64) {
	const agents, refreshes = 20, 18
	var meter *tabletest.Meter
	s := newSite(t, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table = meter
	})
	report := func(n int) string {
		message := fmt.Sprintf("Step %d. %s", n, strings.Repeat("working ", 23))
		s.report(fmt.Sprint("agent-", n%agents), "run", webtest.Status(fleet.Running, message))
		return strings.TrimSpace(message)
	}
	for n := range agents {
		report(n)
	}
	s.rollUp()
	s.admin.Open("/")
	s.Clock.Add(10 * time.Second)
	meter.Take()
	page := s.admin.Open("/")
	load = meter.Take().ReadUnits
	for i := range refreshes {
		s.Clock.Add(5 * time.Second)
		var messages []string
		for n := range reporting {
			messages = append(messages, report(agents+i*reporting+n))
		}
		s.Clock.Add(5 * time.Second)
		meter.Take()
		page.Poll().Expect("#agents", messages...)
		refresh += meter.Take().ReadUnits / refreshes
	}
	return load, refresh
}

func TestARefreshOfTheOverviewReadsOnlyWhatChanged(t *testing.T) {
	load, refresh := overviewUnits(t, 3)
	t.Logf("%v read units for a load, and %.1f for a refresh", load, refresh)
	if load > 55 || refresh > 30 {
		t.Error("that is over the budget of 55 and 30")
	}
}

func TestAnOpenOverviewShowsWhatALoadDoes(t *testing.T) {
	s := newSite(t)
	other := apptest.Start(t, s.Beside)
	send := func(agent, run string, r fleet.Report) {
		r.AgentName, r.RunID = agent, run
		apptest.Must(other.Fleet.Report(t.Context(), access.System(workspace, "test"), r))
	}
	id := s.report("coder", "1", webtest.Status(fleet.Running, "Reading"))
	s.RunJobs()
	page := s.admin.Open("/")
	hurried := webtest.Status(fleet.Running, "Hurrying")
	hurried.ExpectSeconds = new(25)
	for _, c := range []struct {
		name   string
		change func()
	}{
		{"a newcomer", func() { send("tester", "1", webtest.Status(fleet.Running, "Testing")) }},
		{"a steady report", func() { send("coder", "1", webtest.Status(fleet.Running, "Writing")) }},
		{"a second run", func() { send("coder", "2", webtest.Status(fleet.Awaiting, "May I?")) }},
		{"a report under many others", func() {
			send("coder", "2", webtest.Status(fleet.Awaiting, "May I, please?"))
			for i := range 100 {
				s.Clock.Add(time.Millisecond)
				send("tester", "1", webtest.Status(fleet.Running, fmt.Sprint("Test ", i)))
			}
		}},
		{"an error", func() { send("coder", "2", webtest.Failure("Disk is full", "")) }},
		{"a dismissal", func() { s.check(other.Fleet.Dismiss(t.Context(), access.System(workspace, "ada"), id, "2")) }},
		{"a short deadline", func() { send("tester", "1", hurried) }},
		{"a heartbeat that moves it", func() {
			s.Clock.Add(10 * time.Second)
			send("tester", "1", fleet.Report{Kind: fleet.KindHeartbeat})
		}},
		{"a heartbeat a minute ago", func() {
			send("coder", "1", fleet.Report{Kind: fleet.KindHeartbeat})
			s.Clock.Add(time.Minute)
		}},
		{"a deletion", func() { apptest.Must(other.Fleet.DeleteAgent(t.Context(), access.System(workspace, "ada"), id)) }},
	} {
		s.Clock.Add(time.Second)
		c.change()
		s.Clock.Add(10 * time.Second)
		if refreshed, loaded := page.Poll().Says("table.agents"), s.admin.Open("/").Says("table.agents"); refreshed != loaded {
			t.Errorf("after %s, a refresh shows\n%s\nand a load\n%s", c.name, refreshed, loaded)
		}
	}
}
