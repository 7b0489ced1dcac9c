package app_test

import (
	"net/http"
	"net/url"
	"testing"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestAMembersReachDependsOnWhoseRunItIs(t *testing.T) {
	p := apptest.Start(t)
	ada, bo := p.Person("default", "ada@example.com", access.Member), p.Person("default", "bo@example.com", access.Member)
	browser := webtest.As(t, apptest.Must(p.Dashboard()), ada.SignIn)
	keys := map[string]string{"own": ada.Key, "another's": bo.Key, "unowned": p.Agent}

	// Each action gets a run of its own, which prepare puts in the state that the action needs.
	form := func(action string, fields url.Values) func(string) int {
		return func(agent string) int {
			fields.Set("run_id", "run")
			return submit(browser, "/agents/"+agent+"/"+action, fields).Status
		}
	}
	withKey := func(method, path, body string) func(string) int {
		return func(agent string) int { return p.Do(ada.Key, method+" /agents/"+agent+path, body).Status }
	}
	stopped := func(agent, _ string) {
		p.Do(p.Admin, "POST /agents/"+agent+"/stop", `{"run_id":"run"}`).Expect(http.StatusOK)
	}
	failed := func(agent, key string) {
		p.Do(key, "POST /errors", `{"agent_id":"`+agent+`","run_id":"run","message":"no rows"}`).Expect(http.StatusOK)
	}
	for _, c := range []struct {
		name               string
		prepare            func(agent, key string)
		act                func(agent string) int
		mayOthers, mayNone bool
	}{
		{name: "stop", act: form("stop", url.Values{}), mayOthers: true, mayNone: true},
		{name: "stop by key", act: withKey("POST", "/stop", `{"run_id":"run"}`), mayOthers: true, mayNone: true},
		{name: "cancel an admin's stop", prepare: stopped, act: form("cancel-stop", url.Values{})},
		{name: "set the status", act: form("set-status", url.Values{"state": {"completed"}})},
		{name: "set the status by key", act: withKey("PUT", "/status", `{"run_id":"run","state":"completed"}`), mayNone: true},
		{name: "dismiss", prepare: failed, act: form("dismiss", url.Values{}), mayNone: true},
		{name: "report by key", mayNone: true, act: func(agent string) int {
			return p.Do(ada.Key, "POST /status", `{"agent_id":"`+agent+`","run_id":"run","state":"completed"}`).Status
		}},
	} {
		for whose, may := range map[string]bool{"own": true, "another's": c.mayOthers, "unowned": c.mayNone} {
			agent := apptest.Decode[v1.Receipt](p.Do(keys[whose], "POST /status", `{"agent":"`+c.name+" "+whose+`","run_id":"run","state":"running"}`)).AgentID
			if c.prepare != nil {
				c.prepare(agent, keys[whose])
			}
			before := storedRecords(p, "default#R#"+agent)
			status := c.act(agent)
			changed := len(changedRecords(before, storedRecords(p, "default#R#"+agent))) > 0
			want := http.StatusForbidden
			if may {
				want = http.StatusOK
			}
			if status != want || changed != may {
				t.Errorf("%s, %s run: status %d, changed: %v", c.name, whose, status, changed)
			}
		}
	}
}

func TestAPersonsStopCarriesTheirName(t *testing.T) {
	p := apptest.Start(t)
	ada := p.Person("default", "ada@example.com", access.Member)
	agent := apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /status", `{"agent":"etl","run_id":"run","state":"running"}`)).AgentID
	submit(webtest.As(t, apptest.Must(p.Dashboard()), ada.SignIn), "/agents/"+agent+"/stop", url.Values{"run_id": {"run"}})
	p.Do(p.Viewer, "GET /agents/"+agent+"/stop?run_id=run", nil).Expect(http.StatusOK, `"author":"ada@example.com"`)
	if entry := apptest.Get[[]access.AuditEntry](p, "/audit")[0]; entry.By != "ada@example.com" || entry.Action != "requested a stop of" {
		t.Errorf("%+v", entry)
	}
}
