package access_test

import (
	"net/http"
	"testing"
	"time"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestOneNameInTwoWorkspacesIsTwoAgents(t *testing.T) {
	p := apptest.Start(t)
	team := apptest.Decode[rest.CreatedWorkspace](p.Do(p.Admin, "POST /workspaces", `{"name":"team"}`).Expect(http.StatusCreated))
	report := func(key string) v1.Receipt {
		return apptest.Decode[v1.Receipt](p.Do(key, "POST /status", `{"agent":"etl","run_id":"run","state":"running"}`, "Idempotency-Key", "1"))
	}
	ours, theirs := report(p.Agent), report(team.Key)
	if ours.AgentID == theirs.AgentID || ours.ID == theirs.ID {
		t.Errorf("%+v and %+v", ours, theirs)
	}
	p.Do(team.Key, "GET /agents/"+ours.AgentID, nil).Expect(http.StatusNotFound)
}

func TestARevokedKeyEndsAtOnceHereAndWithinTenSecondsElsewhere(t *testing.T) {
	p := apptest.Start(t)
	elsewhere := apptest.Start(t, p.Beside)
	id := apptest.Decode[v1.Me](elsewhere.Do(p.Agent, "GET /me", nil)).KeyID
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusOK)
	p.Do(p.Admin, "DELETE /keys/"+id, nil).Expect(http.StatusNoContent)
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusUnauthorized)
	p.Clock.Add(10 * time.Second)
	elsewhere.Do(p.Agent, "POST //mcp", `{}`).Expect(http.StatusUnauthorized)
	p.Do(p.Admin, "GET /audit", nil).Expect(http.StatusOK, "revoked key")
}
