package fleet_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

const (
	adminsSettings = `{"schedule":"0 2 * * *","expect_within_seconds":60}`
	agentsSettings = `{"name":"etl","schedule":"","grace_seconds":86400,"expect_within_seconds":99999}`
)

func wantSettings(p *apptest.Perch, id, want string) {
	p.T.Helper()
	agent := apptest.Get[v1.Agent](p, "/agents/"+id)
	if got := fmt.Sprintf("%s|%d|%d", agent.Schedule, agent.GraceSeconds, agent.ExpectWithinSeconds); got != want {
		p.T.Errorf("the settings are %s, want %s", got, want)
	}
}

func TestAnAdminsSettingsOutrankTheAgentsUntilTheyAreCleared(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("etl")
	p.Do(p.Admin, "PATCH /agents/"+id, adminsSettings).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /agents/register", agentsSettings).Expect(http.StatusOK, "An admin has set this agent's deadline and schedule")
	apptest.WantToolText(t, p.Connect(p.Agent, apptest.Connection{}), "register_agent", agentsSettings, false, "An admin has set")
	wantSettings(p, id, "0 2 * * *|0|60")

	p.Do(p.Admin, "PATCH /agents/"+id, `{"expect_within_seconds":0}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /agents/register", agentsSettings).Expect(http.StatusOK, "this agent's schedule,")
	wantSettings(p, id, "0 2 * * *|0|99999")
	p.Do(p.Admin, "POST /agents/register", `{"name":"etl","schedule":"0 3 * * *"}`).Expect(http.StatusOK)
	wantSettings(p, id, "0 3 * * *|0|99999")
}

func TestARunCanShortenAnAdminsDeadlineButNotLengthenIt(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("etl")
	ask := func(run string, seconds int) {
		p.Do(p.Agent, "POST /status", v1.Report{AgentID: id, RunID: run, State: fleet.Running, ExpectSeconds: &seconds}).Expect(http.StatusOK)
	}
	ask("before", 99999)
	p.Do(p.Admin, "PATCH /agents/"+id, adminsSettings).Expect(http.StatusOK)
	ask("after", 99999)
	ask("short", 10)
	for run, want := range map[string]time.Duration{"before": time.Minute, "after": time.Minute, "short": 10 * time.Second} {
		if got := apptest.Must(p.Fleet.Run(t.Context(), access.DefaultWorkspace, id, run)).Deadline.Sub(p.Now()); got != want {
			t.Errorf("the run %q is due in %s, want %s", run, got, want)
		}
	}
}

func TestTheAuditListTellsWhoSetWhatFormat1Stored(t *testing.T) {
	const kept, taken = "0 2 * * *|0|60", "|86400|99999"
	for _, c := range []struct {
		entry access.AuditEntry
		want  string
	}{
		{access.AuditEntry{At: apptest.Epoch, Action: "changed the deadline or schedule of agent", Subject: "etl"}, kept},
		{access.AuditEntry{At: apptest.Epoch, Action: "set the deadline and schedule of", Subject: "etl"}, kept},
		{access.AuditEntry{At: apptest.Epoch, Action: "set the deadline and schedule of", Subject: "other"}, taken},
		{access.AuditEntry{At: apptest.Epoch.Add(-time.Hour), Action: "set the deadline and schedule of", Subject: "etl"}, taken},
	} {
		p := apptest.Start(t)
		id := p.Register("etl")
		agent, item, err := table.Load[fleet.Agent](t.Context(), p.Options.Table, table.Key{PK: "default#A#" + id, SK: "PROFILE"})
		agent.ExpectSeconds, agent.Schedule.Cron = 60, "0 2 * * *"
		entry := table.Item{Key: table.Key{PK: "default#AUDIT", SK: "0"}}.With(c.entry)
		if err != nil || p.Options.Table.Write(t.Context(), table.Put(item.With(agent)), table.Overwrite(entry)) != nil {
			t.Fatal("the records were not stored", err)
		}

		p.Do(p.Agent, "POST /status", v1.Report{AgentID: id, RunID: "r", State: fleet.Running, ExpectSeconds: new(600)}).Expect(http.StatusOK)
		due := apptest.Must(p.Fleet.Run(t.Context(), access.DefaultWorkspace, id, "r")).Deadline.Sub(p.Now())
		if (due == time.Minute) != (c.want == kept) {
			t.Errorf("after %+v the run is due in %s", c.entry, due)
		}
		p.Do(p.Agent, "POST /agents/register", agentsSettings).Expect(http.StatusOK)
		wantSettings(p, id, c.want)
	}
}
