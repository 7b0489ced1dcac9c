package fleet_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func postError(p *apptest.Perch, agent, message string) string {
	p.T.Helper()
	p.Clock.Add(time.Second)
	return apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /errors", v1.Report{Agent: agent, RunID: "run", Message: message})).AgentID
}

func alertOnErrors(p *apptest.Perch) {
	p.Do(p.Admin, "POST /alerts", `{"name":"errors","channel_type":"generic","condition":"agent_error","silence_minutes":60,"webhook_url":"`+
		channeltest.New(p.T, "generic").URL+`"}`).Expect(http.StatusCreated)
}

// expectGroups compares the open groups, each as its title, count and agents.
func expectGroups(p *apptest.Perch, want ...string) {
	p.T.Helper()
	var got []string
	for _, g := range apptest.Get[[]rest.ErrorGroup](p, "/errors/groups") {
		text := fmt.Sprintf("%s ×%d", g.Title, g.Count)
		for _, agent := range g.Agents {
			text += " " + agent.Name
		}
		got = append(got, text)
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		p.T.Errorf("the groups are %q, want %q", got, want)
	}
}

func expectNowhere(p *apptest.Perch, text string) {
	p.T.Helper()
	for key, record := range apptest.StoredRecords(p, "") {
		if strings.Contains(record, text) {
			p.T.Errorf("%s has %q: %s", key, text, record)
		}
	}
}

func TestDifferentErrorsOfOneRunAreEachSentAndRepeatsAreNot(t *testing.T) {
	p := apptest.Start(t)
	alertOnErrors(p)
	for i, message := range []string{"HTTP 404", "HTTP 500", "exit status 1", "exit status 137", "s3 is unreachable", "k8s is unreachable"} {
		postError(p, "etl", message+" after 30s in job 7")
		postError(p, "etl", message+" after 2m5s in job 8f3a9c")
		p.RunJobs()
		sent := apptest.Get[[]rest.Delivery](p, "/alerts/history")
		if len(sent) != i+1 || !strings.Contains(sent[0].Message, message) {
			t.Fatalf("after %q, the alerts are %+v", message, sent)
		}
	}
}

func TestOnlyTheSameErrorMakesALoop(t *testing.T) {
	p := apptest.Start(t)
	var varied, same string
	for i, status := range []int{400, 401, 403, 404, 409} {
		varied = postError(p, "varied", fmt.Sprint("HTTP ", status))
		same = postError(p, "same", fmt.Sprintf("HTTP 500 on attempt %d", i))
	}
	p.Do(p.Viewer, "GET /agents/"+varied, nil).Expect(http.StatusOK, `"health":"failed"`)
	p.Do(p.Viewer, "GET /agents/"+same, nil).Expect(http.StatusOK, `"health":"looping"`)
}

func TestAFailureSentAsAStatusIsAnError(t *testing.T) {
	p := apptest.Start(t)
	long := "disk 91% full: " + strings.Repeat("and so on ", 200)
	postError(p, "other", strings.Replace(long, "91", "100", 1))
	p.Clock.Add(time.Second)
	id := p.Register("etl")
	p.Status(id, "run", fleet.Error, long)
	p.Status(id, "run", fleet.Errored, "")
	p.Advance(5 * time.Minute)

	groups := apptest.Get[[]rest.ErrorGroup](p, "/errors/groups")
	if len(groups) != 1 || groups[0].Count != 2 || groups[0].Severity != fleet.SeverityError {
		t.Fatalf("the groups are %+v", groups)
	}
	for path, want := range map[string]int{"/errors": 2, "/errors?fingerprint=" + groups[0].Fingerprint: 2, "/agents/" + id + "/errors": 1} {
		errs := apptest.Get[[]rest.ErrorEvent](p, path)
		if len(errs) != want || errs[0].Message != long || errs[0].Severity != fleet.SeverityError || errs[0].Fingerprint != groups[0].Fingerprint {
			t.Errorf("%s lists %+v", path, errs)
		}
	}
	p.Do(p.Viewer, "GET /stats?agent_id="+id, nil).Expect(http.StatusOK, `"errors":1`)
	p.Do(p.Viewer, "GET /agents/"+id, nil).Expect(http.StatusOK, long)
	activity := apptest.Get[[]v1.Activity](p, "/agents/"+id+"/activity")
	if len(activity) != 2 || activity[1].Message != long {
		t.Errorf("the activity is %+v", activity)
	}
	if body := string(p.Do(p.Viewer, "GET /agents/"+id+"/activity", nil).Body); strings.Count(body, `"event_type":"status"`) != 2 {
		t.Errorf("MCPolly's clients expect two statuses: %s", body)
	}
}

func TestAFailureWithNoMessageHasATitle(t *testing.T) {
	p := apptest.Start(t)
	p.Status(p.Register("etl"), "run", fleet.Errored, "")
	p.RunJobs()
	expectGroups(p, "Failed without a message ×1 etl")
}

func TestADeletedAgentsTextLeavesSharedGroupsAlertsAndTheAuditLog(t *testing.T) {
	p := apptest.Start(t)
	alertOnErrors(p)
	postError(p, "kept", "cannot open /tmp/kept.csv")
	postError(p, "kept", "cannot open /tmp/kept-too.csv")
	id := postError(p, "gone", "cannot open /tmp/OWNWORDS.csv")
	p.Status(id, "other", fleet.Errored, "OWNWORDS alone")
	p.Advance(time.Minute)
	shared := apptest.Get[[]rest.ErrorGroup](p, "/errors/groups?q=cannot")[0].Fingerprint
	p.Do(p.Admin, "PATCH /errors/groups/"+shared, `{"resolved":false}`).Expect(http.StatusOK, "OWNWORDS")
	for range 120 { // which no job has counted, and which take several writes to delete
		postError(p, "gone", "cannot open /tmp/OWNWORDS.csv")
	}

	p.Do(p.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	expectGroups(p, "cannot open /tmp/kept-too.csv ×2 kept")
	p.RunJobs()
	expectNowhere(p, "OWNWORDS")
	p.Do(p.Admin, "GET /alerts/history", nil).Expect(http.StatusOK, "kept.csv", "deleted with its agent")
}

func TestADeletedAgentsTextLeavesAnAlertThatIsStillPending(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Admin, "POST /alerts", `{"name":"errors","channel_type":"generic","condition":"agent_error","webhook_url":"`+apptest.Down(t)+`"}`).Expect(http.StatusCreated)
	id := postError(p, "gone", "OWNWORDS")
	p.RunJobs()
	p.Do(p.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	p.RunJobs()
	p.Advance(2 * time.Minute)
	expectNowhere(p, "OWNWORDS")
	for key := range apptest.StoredRecords(p, "default#INC#") {
		if strings.HasSuffix(key, "ERASE") {
			t.Error("the task is never finished")
		}
	}
}

func TestADeletedAgentLeavesAGroupThatOutlivedItsErrors(t *testing.T) {
	p := apptest.Start(t, func(o *app.Options) { o.Settings.Retention = 24 * time.Hour })
	id := postError(p, "gone", "timed out after 1s")
	p.Advance(23 * time.Hour)
	postError(p, "kept", "timed out after 2s")
	p.Advance(2 * time.Hour)
	p.RunJobs("retention")
	p.Do(p.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	expectGroups(p, "timed out after 2s ×1 kept")
}

func TestAGroupOfManyAgentsIsTitledByOneThatIsLeft(t *testing.T) {
	p := apptest.Start(t)
	var ids []string
	for i := range 22 {
		ids = append(ids, postError(p, fmt.Sprint("a", i), fmt.Sprintf("job %d failed", i)))
		p.RunJobs()
	}
	for _, id := range ids[1:] {
		p.Do(p.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	}
	expectGroups(p, "job 0 failed ×1 a0")
}

func TestADeletedAgentsSpendIsLabelledAndNotInherited(t *testing.T) {
	p := apptest.Start(t)
	spend := func(agent string, usd float64) string {
		reply := p.Do(p.Agent, "POST /status", fmt.Sprintf(`{"agent":%q,"state":"completed","usage":{"cost_usd":%v}}`, agent, usd))
		p.Advance(5 * time.Minute)
		return apptest.Decode[v1.Receipt](reply).AgentID
	}
	spend("kept", 4)
	p.Do(p.Admin, "DELETE /agents/"+spend("etl", 2), nil).Expect(http.StatusNoContent)
	spend("etl", 0.25)
	// This one is deleted before its spend has reached the rollups.
	runaway := p.Do(p.Agent, "POST /status", `{"agent":"runaway","state":"running","usage":{"cost_usd":50}}`)
	p.Do(p.Admin, "DELETE /agents/"+apptest.Decode[v1.Receipt](runaway).AgentID, nil).Expect(http.StatusNoContent)
	p.Advance(5 * time.Minute)

	week := apptest.Get[[]rest.StatsPeriod](p, "/stats?span=week")
	today := week[len(week)-1]
	by := today.ByAgent
	if today.Usage.CostUSD != 56.25 || len(by) != 3 || by["kept"].CostUSD != 4 || by["etl"].CostUSD != 0.25 || by["(deleted agents)"].CostUSD != 52 {
		t.Errorf("today has %+v", today)
	}
}
