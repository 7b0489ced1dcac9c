package fleet_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestWhatAnAgentsKeyChangesInPassingIsAudited(t *testing.T) {
	p := apptest.Start(t)
	id, agent := p.Register("etl"), apptest.Decode[v1.Me](p.Do(p.Agent, "GET /me", nil))
	p.Do(p.Agent, "POST /reports", `{"reports":[{"kind":"status","agent":"etl","run_id":"r","state":"running","interactive":true}]}`).Expect(http.StatusOK)
	p.Do(p.Admin, "POST /agents/"+id+"/stop", nil).Expect(http.StatusOK)
	p.Clock.Add(time.Second)
	p.Do(p.Agent, "POST /reports", `{"reports":[{"kind":"status","agent":"etl","run_id":"r","state":"running","resume":true}]}`).Expect(http.StatusOK)
	for range 2 {
		p.Clock.Add(time.Second)
		p.Do(p.Agent, "POST /agents/register", `{"name":"etl","schedule":"0 0 1 1 *"}`).Expect(http.StatusOK)
	}
	var actions []string
	for _, entry := range apptest.Get[[]access.AuditEntry](p, "/audit") {
		if entry.KeyID == agent.KeyID {
			actions = append(actions, entry.Action)
		}
	}
	if !slices.Equal(actions, []string{"changed the deadline or schedule of agent", "lifted, by a new prompt, the stop of"}) {
		t.Errorf("the key's entries are %q", actions)
	}
}

func TestTheTimelineNamesWhoStoppedARunWhateverTheyCallThemselves(t *testing.T) {
	p := apptest.Start(t)
	id, admin := p.Register("etl"), apptest.Get[v1.Me](p, "/me")
	p.Status(id, "r", fleet.Running, "")
	for _, request := range []string{"POST /agents/" + id + "/stop", "DELETE /agents/" + id + "/stop", "PUT /agents/" + id + "/status"} {
		p.Clock.Add(time.Second)
		p.Do(p.Admin, request, `{"requested_by":"someone else","state":"paused"}`).Expect(http.StatusOK)
	}
	var authors []string
	for _, event := range apptest.Get[[]v1.Activity](p, "/agents/"+id+"/activity") {
		authors = append(authors, event.Author)
	}
	if !slices.Equal(authors, []string{admin.Label, admin.Label, admin.Label, ""}) {
		t.Errorf("the authors are %q", authors)
	}
}
