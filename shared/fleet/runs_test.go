package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// fromManyClients sends one request 32 times at once, half of them to a second instance.
func fromManyClients[T any](p *apptest.Perch, request, body string, headers ...string) []T {
	instances := []*apptest.Perch{p, apptest.Start(p.T, p.Beside)}
	replies := make([]apptest.Reply, 32)
	var clients sync.WaitGroup
	for i := range replies {
		clients.Go(func() { replies[i] = instances[i%2].Do(p.Agent, request, body, headers...) })
	}
	clients.Wait()
	var out []T
	for _, reply := range replies {
		out = append(out, apptest.Decode[T](reply))
	}
	return out
}

func TestClientsThatRegisterOneNameAtOnceGetOneAgent(t *testing.T) {
	p := apptest.Start(t)
	replies := fromManyClients[v1.Registered](p, "POST /agents/register", `{"name":"worker"}`)
	agents, created := apptest.Get[[]v1.Agent](p, "/agents"), 0
	for _, reply := range replies {
		if reply.Created {
			created++
		}
		if reply.ID != agents[0].ID {
			t.Errorf("got agent %s, not %s", reply.ID, agents[0].ID)
		}
	}
	if len(agents) != 1 || created != 1 {
		t.Errorf("%d agents, created %d times", len(agents), created)
	}
}

func TestFirstReportsAtOnceBeginOneRunAndAreAllKept(t *testing.T) {
	p := apptest.Start(t)
	id := fromManyClients[v1.Receipt](p, "POST /status", `{"agent":"worker","state":"running"}`)[0].AgentID
	if runs, events := apptest.Get[[]v1.Run](p, "/agents/"+id+"/runs"), apptest.Get[[]v1.Activity](p, "/agents/"+id+"/activity"); len(runs) != 1 || len(events) != 32 {
		t.Errorf("%d runs and %d events", len(runs), len(events))
	}
}

func TestAReportWithOneIdempotencyKeyCountsOnce(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("worker")
	report := `{"agent":"worker","message":"no rows","usage":{"input_tokens":10}}`
	same := func(a, b v1.Receipt) bool { return reflect.DeepEqual(a, b) }
	receipts := slices.CompactFunc(fromManyClients[v1.Receipt](p, "POST /errors", report, "Idempotency-Key", "once"), same)
	p.RunJobs()
	groups, runs := apptest.Get[[]rest.ErrorGroup](p, "/errors/groups"), apptest.Get[[]v1.Run](p, "/agents/"+id+"/runs")
	if len(receipts) != 1 || groups[0].Count != 1 || len(runs) != 1 || runs[0].Usage.InputTokens != 10 {
		t.Errorf("receipts %+v, groups %+v, runs %+v", receipts, groups, runs)
	}
	p.Do(p.Agent, "POST /errors", `{"agent":"worker","message":"another"}`, "Idempotency-Key", "once").Expect(http.StatusConflict, "Idempotency-Key")

	p.Do(p.Agent, "POST /agents/"+id+"/stop", `{}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /errors", report, "Idempotency-Key", "once").Expect(http.StatusOK, receipts[0].ID, `"stop_requested":true`)
}

func TestAnIdempotencyKeyNeverSwallowsAnotherRunsReport(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Agent, "POST /tool-calls", `{"agent":"worker","run_id":"a","tool_name":"cat","input_summary":"1"}`, "Idempotency-Key", "step-1").Expect(http.StatusOK)
	p.Do(p.Agent, "POST /tool-calls", `{"agent":"worker","run_id":"b","tool_name":"cat","input_summary":"1"}`, "Idempotency-Key", "step-1").Expect(http.StatusConflict)
	p.Do(p.Agent, "POST /tool-calls", `{"agent":"worker","run_id":"a","tool_name":"cat","input_summary":"2"}`, "Idempotency-Key", "step-1").Expect(http.StatusConflict)
}

// expectRuns checks an agent's runs, newest first, each as "id state health".
func expectRuns(p *apptest.Perch, agentID string, want ...string) {
	p.T.Helper()
	var got []string
	for _, run := range apptest.Get[[]v1.Run](p, "/agents/"+agentID+"/runs") {
		got = append(got, fmt.Sprint(run.RunID, " ", run.State, " ", run.Health))
	}
	if !slices.Equal(got, want) {
		p.T.Errorf("runs %q, want %q", got, want)
	}
}

func TestTwoRunsOfOneNameKeepTheirOwnStateAndStop(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("worker")
	p.Status(id, "a", fleet.Running, "")
	p.Clock.Add(time.Second)
	p.Status(id, "b", fleet.Awaiting, "")
	p.Do(p.Agent, "POST /agents/"+id+"/stop", `{"run_id":"a"}`).Expect(http.StatusOK)
	if !p.Status(id, "a", fleet.Running, "").StopRequested || p.Status(id, "b", fleet.Awaiting, "").StopRequested {
		t.Error("the stop of run a did not reach it, or reached b")
	}
	p.Status(id, "a", fleet.Stopped, "")
	expectRuns(p, id, "b waiting waiting", "a stopped done")

	p.Clock.Add(time.Second)
	p.Status(id, "c", fleet.Running, "")
	p.Do(p.Agent, "POST /agents/"+id+"/stop", `{}`).Expect(http.StatusOK)
	expectRuns(p, id, "c stopping working", "b stopping waiting", "a stopped done")
}

func TestAnUnansweredStopExpiresAndLeavesTheStateAlone(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("worker")
	p.Status(id, "a", fleet.Running, "")
	p.Do(p.Agent, "POST /agents/"+id+"/stop", `{}`).Expect(http.StatusOK)
	p.Status(id, "a", fleet.Running, "")
	p.Advance(5*time.Minute - time.Second)
	p.Do(p.Agent, "GET /agents/"+id+"/stop", nil).Expect(http.StatusOK, `"pending"`)
	p.Advance(time.Second)
	p.Do(p.Agent, "GET /agents/"+id+"/stop", nil).Expect(http.StatusOK, `"expired"`)
	p.Do(p.Agent, "GET /stop-signal?agent=worker", nil).Expect(http.StatusOK, `"stop_requested":false`, `"stop_in_force":true`)
	expectRuns(p, id, "a running working")
}

func TestHealthFollowsWhatARunSaysAndWhen(t *testing.T) {
	const (
		running, failure = `"kind":"status","state":"running"`, `"kind":"error","message":"no rows"`
		call             = `"kind":"tool_call","tool_name":"make","input_summary":"all"`
		otherCall        = `"kind":"tool_call","tool_name":"make","input_summary":"clean"`
	)
	times := func(n int, steps ...string) []string { return slices.Repeat(steps, n) }
	p := apptest.Start(t)
	// A step is a report's fields, or a time to let pass.
	for name, c := range map[string]struct {
		steps []string
		want  string
	}{
		"just in time":             {[]string{running, "14m59s"}, "running working"},
		"on the deadline":          {[]string{running, "15m"}, "running silent"},
		"its own interval":         {[]string{running + `,"expect_within_seconds":3600`, "30m", running, "59m"}, "running working"},
		"a call is a heartbeat":    {[]string{running, "14m", call, "14m"}, "running working"},
		"waiting is never silent":  {[]string{`"kind":"status","state":"paused"`, "24h"}, "paused waiting"},
		"failed is never silent":   {[]string{failure, "24h"}, "error failed"},
		"a warning is no failure":  {[]string{running, failure + `,"severity":"warning"`}, "running working"},
		"a call ends a failure":    {[]string{failure, call}, "running working"},
		"a call reopens nothing":   {[]string{`"kind":"status","state":"completed"`, call}, "completed done"},
		"a status reopens":         {[]string{`"kind":"status","state":"completed"`, running}, "running working"},
		"late news is history":     {[]string{running, failure + `,"at":"2070-01-01T00:00:00Z"`}, "running working"},
		"four calls are no loop":   {times(4, call), "running working"},
		"five are":                 {times(5, call), "running looping"},
		"a short cycle is":         {times(4, call, otherCall), "running looping"},
		"one error over and over":  {times(5, running, failure), "error looping"},
		"polling is not":           {times(6, call, "20s"), "running working"},
		"nor calls with no input":  {times(6, `"kind":"tool_call","tool_name":"make"`), "running working"},
		"nor Perch's own tools":    {times(6, `"kind":"tool_call","tool_name":"mcp__perch__post_status","input_summary":"x"`), "running working"},
		"a new call ends the loop": {append(times(5, call), otherCall), "running working"},
	} {
		for _, step := range c.steps {
			if pause, err := time.ParseDuration(step); err == nil {
				p.Clock.Add(pause)
			} else {
				p.Do(p.Agent, "POST /reports", fmt.Sprintf(`{"reports":[{"agent":%q,"run_id":%[1]q,%s}]}`, name, step)).Expect(http.StatusOK, `"ok"`)
			}
		}
		expectRuns(p, p.Register(name), name+" "+c.want)
	}
}

func TestAReportWithNoRunJoinsTheLiveOneUnlessItStartsAfterTrouble(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("nightly")
	first := p.Status(id, "", fleet.Starting, "").RunID
	p.Advance(time.Hour)
	second := p.Status(id, "", fleet.Starting, "").RunID
	expectRuns(p, id, second+" starting working", first+" starting silent")
	p.Status(id, "", fleet.Completed, "")
	p.Advance(time.Minute)
	p.Do(p.Agent, "GET /agents/"+id, nil).Expect(http.StatusOK, `"health":"done"`, `"live_runs":0`)

	p.Do(p.Agent, "POST /tool-calls", `{"agent":"nightly","tool_name":"tidy"}`).Expect(http.StatusOK, second)
	p.Advance(15 * time.Minute)
	third := apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /tool-calls", `{"agent":"nightly","tool_name":"tidy"}`)).RunID
	expectRuns(p, id, third+" running working", second+" completed done", first+" starting silent")
	p.Advance(7 * 24 * time.Hour)
	p.Do(p.Agent, "GET /agents/"+id, nil).Expect(http.StatusOK, `"live_runs":0`)
}

func TestErrorsThatDifferInIDsNumbersAndPathsAreOneGroup(t *testing.T) {
	p := apptest.Start(t)
	for i, message := range []string{"cannot open /tmp/a/1.csv after 3 tries", "no rows", "cannot open /srv/b.csv after 12 tries"} {
		p.Do(p.Agent, "POST /errors", v1.Report{Agent: fmt.Sprint("etl-", i), Message: message}).Expect(http.StatusOK)
		p.Advance(time.Minute)
	}
	groups := apptest.Get[[]rest.ErrorGroup](p, "/errors/groups")
	g := groups[0]
	if len(groups) != 2 || g.Count != 2 || len(g.Agents) != 2 || !g.FirstSeenAt.Equal(apptest.Epoch) || !g.LastSeenAt.Equal(apptest.Epoch.Add(2*time.Minute)) {
		t.Fatalf("groups %+v", groups)
	}
	p.Do(p.Admin, "PATCH /errors/groups/"+g.Fingerprint, `{"resolved":true}`).Expect(http.StatusOK)
	p.Do(p.Agent, "GET /errors/groups?resolved=true", nil).Expect(http.StatusOK, g.Fingerprint)
	p.Do(p.Agent, "POST /errors", `{"agent":"etl-0","message":"cannot open /x/y after 1 tries"}`).Expect(http.StatusOK)
	p.RunJobs()
	p.Do(p.Agent, "GET /errors/groups?q=cannot", nil).Expect(http.StatusOK, `"count":3`)
}

func TestADeletedAgentLeavesNothingAndFreesItsName(t *testing.T) {
	p := apptest.Start(t)
	id := apptest.Decode[v1.Registered](p.Do(p.Agent, "POST /agents/register", `{"name":"etl","schedule":"@daily"}`)).ID
	p.Status(id, "a", fleet.Completed, "OWNWORDS")
	p.Do(p.Agent, "POST /errors", `{"agent":"etl","message":"OWNWORDS"}`).Expect(http.StatusOK)
	p.Advance(5 * time.Minute)
	p.Do(p.Agent, "POST /errors", `{"agent":"etl","message":"OWNWORDS, not yet drained"}`).Expect(http.StatusOK)
	p.Do(p.Admin, "DELETE /agents/"+id, nil).Expect(http.StatusNoContent)
	p.Do(p.Agent, "POST /status", `{"agent_id":"`+id+`","state":"running"}`).Expect(http.StatusNotFound)
	p.Advance(5 * time.Minute)
	for _, path := range []string{"/agents", "/errors", "/errors/groups"} {
		if left := apptest.Get[[]json.RawMessage](p, path); len(left) > 0 {
			t.Errorf("%s lists %s", path, left)
		}
	}
	for cursor, more := "", true; more; more = cursor != "" {
		found := apptest.Must(p.Table.Scan(t.Context(), cursor))
		for _, it := range found.Items {
			if strings.Contains(it.PK+it.SK+string(it.Data), "OWNWORDS") {
				t.Errorf("%s %s is left: %s", it.PK, it.SK, it.Data)
			}
		}
		cursor = found.Next
	}
	if again := apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /status", `{"agent":"etl","state":"running"}`)); again.AgentID == id {
		t.Error("the name came back with its old id")
	}
}

// agentNamesByPage follows a list's Link headers.
func agentNamesByPage(p *apptest.Perch, query string) string {
	var pages []string
	for next := v1.Prefix + "/agents?" + query; next != ""; {
		reply := p.Do(p.Viewer, "GET /"+next, nil)
		var names []string
		for _, agent := range apptest.Decode[[]v1.Agent](reply) {
			names = append(names, agent.Name)
		}
		pages = append(pages, strings.Join(names, " "))
		next, _, _ = strings.Cut(strings.TrimPrefix(reply.Header.Get("Link"), "<"), ">")
	}
	return strings.Join(pages, " | ")
}

func TestAgentsAreListedByRecencyInPagesAndByHealthAndName(t *testing.T) {
	p := apptest.Start(t)
	for i, state := range []fleet.State{fleet.Running, fleet.Error, fleet.Completed, fleet.Running, fleet.Error} {
		p.Status(p.Register([]string{"etl-", "Web-"}[i%2]+fmt.Sprint(i)), "", state, "")
		p.Advance(4 * time.Minute)
	}
	p.Register("never")
	for query, want := range map[string]string{
		"":                      "etl-4 Web-3 etl-2 Web-1 etl-0 never",
		"limit=2":               "etl-4 Web-3 | etl-2 Web-1 | etl-0 never",
		"limit=3&offset=2":      "etl-2 Web-1 etl-0 | never",
		"health=silent":         "etl-0",
		"health=failed,working": "etl-4 Web-3 Web-1",
		"name=wEB&limit=1":      "Web-3 | Web-1",
		"name=etl&health=done":  "etl-2",
	} {
		if got := agentNamesByPage(p, query); got != want {
			t.Errorf("?%s lists %q, want %q", query, got, want)
		}
	}
}
