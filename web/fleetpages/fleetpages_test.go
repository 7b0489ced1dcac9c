package fleetpages_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

func TestEmptyPerchShowsHowToConnectAndNoticesTheFirstReport(t *testing.T) {
	s := newSite(t)
	page := s.admin.Open("/")
	page.ExpectEach(".fold summary", "Claude Code", "Cursor", "Codex", "Gemini CLI", "opencode", "Copilot CLI", "VS Code", "curl")
	page = page.Submit("/setup")
	key := page.Says(".secret pre")
	for _, snippet := range page.Each(".fold pre") {
		if !strings.Contains(snippet, s.URL) || !strings.Contains(snippet, "Bearer "+key) {
			t.Errorf("no address or key in %s", snippet)
		}
	}
	s.admin.Open("/setup/arrival").Expect("p", "Waiting for the first report")
	s.Do(key, "POST /agents/register", `{"name":"hello"}`).Expect(http.StatusCreated)
	s.admin.Open("/setup/arrival").Expect("p", "hello registered")
	s.admin.Open("/").Expect("#agents", "hello")
}

func TestOverviewPutsThoseWhoNeedAttentionOnTop(t *testing.T) {
	s := newSite(t)
	s.report("quiet", "1", webtest.Status(fleet.Running, "Reading"))
	s.Advance(16 * time.Minute)
	s.report("asker", "1", webtest.Status(fleet.Awaiting, "May I?"))
	s.report("crasher", "1", webtest.Failure("Disk is full", ""))
	for range 6 {
		s.report("spinner", "1", webtest.Call(fleet.ToolCall{Name: "Bash", Input: new("npm install"), Status: fleet.CallError}, time.Second))
	}
	s.report("finisher", "1", webtest.Status(fleet.Completed, "Done"))
	s.report("worker", "1", webtest.Status(fleet.Running, "Writing"))
	s.rollUp()

	page := s.admin.Open("/").Expect("title", "(4) Overview").Expect("#summary", "Need attention41 failed, 1 looping, 1 silent, 1 waiting", "Working1of 6 agents")
	page.ExpectEach("#attention a.name", "crasher", "spinner", "quiet", "asker")
	page.ExpectEach("#attention .pill", "failed", "looping", "silent", "waiting")
	page.ExpectEach("#agents .filters a", "all 6", "failed 1", "looping 1", "silent 1", "waiting 1", "working 1", "done 1")
	if got := page.Find("#agents .spark").Length(); got != 6 {
		t.Errorf("%d of 6 agents have a sparkline", got)
	}
	page.Follow(`.filters a[href*=silent]`).ExpectEach("#agents a.name", "quiet")
	page.Follow("#summary a").ExpectEach("#agents a.name", "spinner", "crasher", "asker", "quiet")
	s.admin.Open("/?health=attention&q=SHER").ExpectEach("#agents a.name", "crasher")
	s.admin.Open("/?q=nobody").Expect("#agents", "No agent matches")
}

func TestRunThatWaitsBesideOneThatWorksNeedsAttention(t *testing.T) {
	s := newSite(t)
	s.report("coder", "left", webtest.Status(fleet.Awaiting, "May I?"))
	s.report("coder", "right", webtest.Status(fleet.Running, "Writing"))
	s.RunJobs()
	page := s.admin.Open("/").Expect("title", "(1)")
	page.Follow("#attention a.name").Expect("#status", "waiting", "May I?")
	page.Follow("#summary a").Expect("title", "(1)").Expect("#agents li", "coder", "left", "waiting", "May I?")
	for _, filter := range []string{"health=waiting", "health=working", "q=cod", "q=nobody", "health=attention"} {
		filtered := s.admin.Open("/?"+filter).Expect("title", "(1)").Expect("#summary", "Need attention11 waiting", "Working0")
		filtered.Expect("#agents .filters", "waiting 1", "working 0")
	}
	s.admin.Open("/?health=waiting").Expect("#agents tbody", "coder", "2 live runs", "May I?")
}

func TestPagingKeepsTheFilterAndShowsEachAgentOnce(t *testing.T) {
	s := newSite(t)
	var want []string
	for i := range 53 {
		want = append(want, fmt.Sprintf("etl-%02d", i))
		s.Register(want[i])
	}
	s.Register("other")
	first := s.admin.Open("/?q=etl")
	last := first.Follow("a[rel=next]")
	if got := slices.Sorted(slices.Values(append(first.Each("#agents a.name"), last.Each("#agents a.name")...))); !slices.Equal(got, want) {
		t.Errorf("two pages show %q", got)
	}
	last.ExpectEach("#agents footer a", "First page")
}

func TestStopSaysWhetherPerchCanEnforceIt(t *testing.T) {
	s := newSite(t)
	id := s.report("coder", "free", webtest.Status(fleet.Running, "Writing"))
	here := "/agents/" + id
	s.admin.Open(here).Expect("#stop", "Perch can only ask", "Ask to stop")
	s.report("coder", "hooked", fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, Enforced: true})
	s.admin.Open(here).Expect("#status", "Run hooked", "Perch can enforce a stop here").Expect("#others", "free", "Stop all 2 live runs")

	stopped := func(run string) bool {
		return apptest.Must(s.Fleet.Run(t.Context(), workspace, id, run)).Stop.InForce()
	}
	page := s.admin.Open(here+"/run?run_id=hooked").Expect("#stop", "Perch can enforce a stop here")
	page = page.Submit(here+"/stop", "reason", "Wrong branch").Expect("#stop-request", "stop requested", "Wrong branch")
	if !stopped("hooked") || stopped("free") {
		t.Errorf("stopped: hooked %v, its sibling %v", stopped("hooked"), stopped("free"))
	}
	if page.Submit(here + "/cancel-stop"); stopped("hooked") {
		t.Error("the stop is still in force")
	}
	if s.admin.Open(here).Submit(here+"/stop", "run_id", ""); !stopped("hooked") || !stopped("free") {
		t.Error("the agent's stop missed a run")
	}
	s.admin.Open("/settings/audit").Expect("tbody", "requested a stop of coder", "cancelled the stop of coder")
}

func TestAdminSetsStatusDeadlineAndScheduleAndDeletes(t *testing.T) {
	s := newSite(t)
	here := "/agents/" + s.report("nightly", "1", webtest.Status(fleet.Running, "Exporting"))
	page := s.admin.Open(here).Submit(here+"/set-status", "state", "completed", "message", "Closed by hand")
	page.Expect("#status", "done", "Closed by hand").Expect("#recent", "done")

	for _, c := range []struct{ field, typed, why string }{
		{"expect_within_seconds", "90", "a number and a unit"}, {"schedule", "every day", "cron"},
		{"timezone", "Mars/Olympus", "zone"}, {"grace_seconds", webtest.Markup, "not a duration"},
	} {
		fields := []string{c.field, c.typed}
		if c.field != "schedule" {
			fields = append(fields, "schedule", "0 9 * * *")
		}
		page.Submit(here+"/expect", fields...).ExpectMistake(c.field, c.typed, c.why)
	}
	page = page.Submit(here+"/expect", "expect_within_seconds", "1.5h", "schedule", "0 9 * * 1-5", "timezone", "Europe/Berlin")
	page.Expect("#about", "1h 30m between reports", "0 9 * * 1-5 Europe/Berlin")
	if page = page.Submit(here+"/expect", "schedule", "", "timezone", ""); strings.Contains(page.Says("#about dl"), "Next run") {
		t.Error("an emptied schedule stays")
	}

	page.Submit(here+"/delete").Expect(".notice.ok", "“nightly” and its history are deleted")
	if got := s.admin.Open(here).Status; got != http.StatusNotFound {
		t.Errorf("a deleted agent's page has status %d", got)
	}
}

func TestLinkInAnAlertOpensItsRunAfterSigningIn(t *testing.T) {
	s := newSite(t)
	for _, run := range []string{"r1", "jobs/7 of 9?#%", "夜間", "..", ".", "a%2Fb", "/a//b/"} {
		id := s.report("nightly", run, webtest.Status(fleet.Running, "Exporting"))
		page := webtest.Stranger(t, apptest.Must(s.Dashboard())).Open(delivery.PagePath(channel.Alert{AgentID: id, RunID: run}))
		page.Submit("/login", "api_key", s.Viewer).Expect("#about .mono", run)
	}
}

func TestRunShowsItsCallsNestedAndItsCost(t *testing.T) {
	s := newSite(t)
	s.Do(s.Agent, "POST /agents/register", `{"name":"nightly","metadata":{"team":"data"}}`).Expect(http.StatusCreated)
	spent := webtest.Status(fleet.Running, "Exporting")
	spent.Usage = fleet.Usage{InputTokens: 52_000, CostUSD: 0.42}
	s.report("nightly", "run/1", spent)
	s.report("nightly", "run/1", webtest.Call(fleet.ToolCall{Name: "query", ParentSpanID: "task"}, time.Second))
	s.report("nightly", "run/1", webtest.Call(fleet.ToolCall{Name: "Task", SpanID: "task"}, 2*time.Second))
	s.report("nightly", "run/1", webtest.Failure("The query timed out", "main.py, line 48"))
	page := s.admin.Open("/?q=nightly").Follow("#agents a.name").Expect("#about", "teamdata").Follow("#recent a")
	page.ExpectEach("#waterfall .depth-0 .mono", "Task")
	page.ExpectEach("#waterfall .depth-1 .mono", "query")
	page.Expect("#about", "Cost$0.42", "Input tokens52,000").Expect("#history", "Exporting", "main.py, line 48")
}

func TestResolvedErrorReopensWhenItComesBack(t *testing.T) {
	s := newSite(t)
	s.report("east", "1", webtest.Failure("Batch 17 timed out", "export.py, line 48"))
	s.report("west", "1", webtest.Failure("Batch 3020 timed out", ""))
	s.RunJobs()
	page := s.admin.Open("/errors")
	page.ExpectEach("#errors td.num:not(.muted)", "2")
	page = page.Follow("#errors a.name").Expect("#stack", "export.py, line 48").Expect("aside", "east", "west")

	page.Submit(page.URL.Path+"/resolve").Expect("#errors", "No open errors")
	s.admin.Open("/errors?list=resolved").Expect("#errors", "timed out")
	s.report("east", "2", webtest.Failure("Batch 18 timed out", ""))
	s.RunJobs()
	s.admin.Open("/errors").Expect("#errors", "reopened")
	s.admin.Open("/errors?list=latest").ExpectEach("#errors a.name", "east", "west", "east")
	s.admin.Open("/errors?q=disk").Expect("#errors", "No open error matches")
}

func TestChartsAndUsageAddUpWhatWasReported(t *testing.T) {
	s := newSite(t)
	work := func(agent, run, model string, cost float64, end fleet.Report) string {
		s.report(agent, run, webtest.Status(fleet.Running, ""))
		s.report(agent, run, webtest.Call(fleet.ToolCall{Name: agent + "_tool"}, time.Duration(cost)*time.Second))
		end.Model, end.Usage, end.End = model, fleet.Usage{InputTokens: 1000, OutputTokens: 500, CostUSD: cost}, true
		return s.report(agent, run, end)
	}
	id := work("east", "1", "large", 4, webtest.Status(fleet.Completed, ""))
	s.Advance(48 * time.Hour)
	work("east", "2", "small", 2, webtest.Failure("Disk is full", ""))
	work("west", "1", "small", 1, webtest.Status(fleet.Completed, ""))
	s.rollUp()

	s.admin.Open("/charts").Expect("main", "2 runs, 1 failed", "50% of runs")
	week := s.admin.Open("/charts?span=week").Expect("main", "3 runs, 1 failed", "33% of runs")
	week.ExpectEach("#tools td:first-child, #tools td:nth-child(3)", "east_tool", "3s", "west_tool", "1s")
	s.admin.Open("/charts?span=month&agent="+id).Expect("main", "2 runs, 1 failed")

	usage := s.admin.Open("/usage").Expect("#summary", "Cost$7.00", "Input tokens3k")
	usage.ExpectEach("#by-agent tbody tr, #by-model tbody tr", "east 3k$6.00", "west 1.5k$1.00", "large 1.5k$4.00", "small 3k$3.00")
	usage.Expect("#figures", "Mon 1 Mar1,00050000$4.00", "Wed 3 Mar2,0001,00000$3.00")
	s.admin.Open("/usage?agent="+id).ExpectEach("#by-run td:last-child", "$2.00", "$4.00")
}
