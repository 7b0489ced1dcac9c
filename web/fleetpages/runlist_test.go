package fleetpages_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

func (s *site) run(agentID, runID string) fleet.RunView {
	return apptest.Must(s.Fleet.Run(s.T.Context(), workspace, agentID, runID))
}

func TestTheAgentPagesControlsActOnTheRunShownAlone(t *testing.T) {
	s := newSite(t)
	id := s.report("coder", "hung", webtest.Status(fleet.Running, "Reading"))
	here := "/agents/" + id
	s.Advance(16 * time.Minute)
	s.report("coder", "busy", webtest.Status(fleet.Running, "Writing"))
	s.Do(s.Admin, "POST "+here+"/stop", `{}`).Expect(http.StatusOK)

	page := s.admin.Open(here).Expect("#status", "Run hung", "silent").Submit(here + "/cancel-stop")
	if page.URL.Path != here || s.run(id, "hung").Stop.InForce() || !s.run(id, "busy").Stop.InForce() {
		t.Errorf("the cancellation led to %s, or lifted the wrong stop", page.URL)
	}
	s.report("coder", "busy", webtest.Status(fleet.Running, "Still writing"))
	page.Submit(here+"/set-status", "state", "completed")
	if s.run(id, "hung").Live() || !s.run(id, "busy").Live() {
		t.Error("the status went to the wrong run")
	}
	s.report("coder", "busy", webtest.Status(fleet.Completed, "Done"))
	s.admin.Open(here).Expect("#stop-request", "finished anyway")
}

func TestTheOverviewDismissesTheRunOrTheMissedScheduleOfARow(t *testing.T) {
	s := newSite(t)
	id := s.report("etl", webtest.Markup, webtest.Failure("Disk is full", ""))
	s.report("etl", webtest.Markup, webtest.Status(fleet.Errored, ""))
	nightly := apptest.Decode[v1.Registered](s.Do(s.Agent, "POST /agents/register", `{"name":"nightly","schedule":"30 9 * * *"}`)).ID
	s.Advance(time.Hour)
	page := s.admin.Open("/").Expect("title", "(2)").Expect("#attention", "Disk is full", "has not started")
	page.Submit("/agents/"+id+"/dismiss").Expect("h1", "Overview").Submit("/agents/" + nightly + "/dismiss")
	s.RunJobs()
	if page := s.admin.Open("/"); page.Find("#attention").Length() > 0 {
		t.Errorf("still listed: %s", page.Says("#attention"))
	}
	s.admin.Open("/agents/"+id).Expect("#status", "Dismissed by", "Disk is full")
}

func TestAMemberStopsAnyRunAndManagesOnlyTheirOwn(t *testing.T) {
	s := newSite(t)
	ana, ben := s.Person(workspace, "ana@example.com", access.Member), s.Person(workspace, "ben@example.com", access.Member)
	var id string
	for run, key := range map[string]string{"anas": ana.Key, "bens": ben.Key} {
		report := v1.Report{Agent: "shop", RunID: run, State: fleet.Awaiting, Origin: v1.Origin{Branch: "fix-" + run}}
		id = apptest.Decode[v1.Receipt](s.Do(key, "POST /status", report)).AgentID
	}
	s.RunJobs()
	here, browser := "/agents/"+id, webtest.As(t, apptest.Must(s.Dashboard()), ana.SignIn)
	mine := browser.Open("/").Expect("#attention", "ben@example.com · fix-bens").Follow("#mine").Expect("title", "(2)")
	mine.ExpectEach("#attention .run-id", "anas")
	mine.ExpectEach("#agents .run-id", "anas")

	own := browser.Open(here + "/run?run_id=anas")
	for _, control := range []string{"/dismiss", "/set-status"} {
		if got := browser.Open(here+"/run?run_id=anas").Submit(here+control, "run_id", "bens"); got.Status != http.StatusForbidden {
			t.Errorf("%s of another's run: %d", control, got.Status)
		}
	}
	own.Submit(here+"/set-status", "state", "paused").Expect("#status", "Paused")
	browser.Open(here+"/run?run_id=bens").Submit(here+"/stop").Expect("#stop-request", "ana@example.com").Submit(here + "/cancel-stop")

	s.Do(s.Admin, "POST "+here+"/stop", `{}`).Expect(http.StatusOK)
	if got := browser.Open(here+"/run?run_id=anas").Submit(here+"/cancel-stop", "run_id", "bens"); got.Status != http.StatusForbidden || !s.run(id, "bens").Stop.InForce() {
		t.Errorf("a member lifted an admin's stop of another's run: %d", got.Status)
	}
}

func TestSearchPutsExactMatchesFirstAndFindsIDs(t *testing.T) {
	s := newSite(t)
	const runID = "0194A1B2-7c3d-7e4f-8a5b-6c7d8e9f0a1b"
	id := s.report("api", runID, webtest.Status(fleet.Completed, "Done"))
	for i := 1; i <= 11; i++ {
		s.report(fmt.Sprint("api-worker-", i), fmt.Sprint("nightly-job-", i), webtest.Status(fleet.Running, ""))
	}
	s.rollUp()
	for typed, want := range map[string]string{
		"API":                 "/agents/" + id,
		id:                    "/agents/" + id,
		runID:                 "run_id=" + runID,
		"0194a1b2":            "run_id=" + runID,
		fleet.RunLabel(runID): "run_id=" + runID,
		"nightly-job-1":       "run_id=nightly-job-1",
	} {
		first := s.admin.Open("/search?q=" + url.QueryEscape(typed)).Find("main a[href^='/agents/']").First()
		if href := first.AttrOr("href", ""); len(href) < len(want) || href[len(href)-len(want):] != want {
			t.Errorf("a search for %s leads first to %q", typed, href)
		}
	}
	s.admin.Open("/?q="+runID).Expect("#agents", "api", fleet.RunLabel(runID))

	s.report("api", runID, webtest.Failure("Disk is full", ""))
	s.report("other", "unrelated", webtest.Failure("Disk is full", ""))
	s.RunJobs()
	for _, typed := range []string{"API", id, runID, fleet.RunLabel(runID)} {
		s.admin.Open("/?health=attention&q="+url.QueryEscape(typed)).ExpectEach("#agents .run-id", fleet.RunLabel(runID))
	}
}

func TestOnlyARunThatEndsItselfHasObeyedAStop(t *testing.T) {
	s := newSite(t)
	var here string
	for _, run := range []string{"closed", "deaf", "late"} {
		here = "/agents/" + s.report("coder", run, webtest.Status(fleet.Running, ""))
	}
	s.report("coder", "late", webtest.Failure("Disk is full", ""))
	s.Do(s.Admin, "POST "+here+"/stop", `{}`).Expect(http.StatusOK)
	s.admin.Open(here+"/run?run_id=closed").Submit(here+"/set-status", "state", "completed").Expect("#status", "Closed by hand", "stop in force")

	s.Advance(5 * time.Minute)
	s.report("coder", "late", webtest.Status(fleet.Stopped, ""))
	s.RunJobs()
	s.admin.Open(here+"/run?run_id=late").Expect("#stop-request", "stop obeyed")
	s.admin.Open("/").ExpectEach("#attention .pill", "failed", "stop ignored")
	s.admin.Open(here+"/run?run_id=deaf").Submit(here+"/set-status", "state", "stopped").Expect("#stop-request", "stop ignored")
}

func TestAnAgentWithManyRunsShowsItsLeadAndLeadsToTheRest(t *testing.T) {
	s := newSite(t)
	id := s.report("pool", "asks", webtest.Status(fleet.Awaiting, ""))
	for i := range 30 {
		s.report("pool", fmt.Sprint("works-", i), webtest.Status(fleet.Running, ""))
	}
	s.RunJobs()
	s.admin.Open("/").ExpectEach("#agents td.wide-only", "waiting")
	s.admin.Open("/agents/"+id).Expect("#others footer", "See all runs")
}

func TestAStopsPageNamesTheKeyThatItHoldsUpUntilTheRunIsDismissed(t *testing.T) {
	s := newSite(t)
	here := "/agents/" + s.Register("migrator")
	s.Do(s.Agent, "POST /status", `{"agent":"migrator","run_id":"r","state":"running"}`).Expect(http.StatusOK)
	page := s.admin.Open(here+"/run?run_id=r").Submit(here+"/stop").Expect("#held-key strong", "agent")
	if page.Submit(here+"/dismiss").Expect("#stop-request", "stop requested").Find("#held-key").Length() != 0 {
		t.Error("the key is still said to be held up")
	}
}

func TestEveryPageOfRunsSaysWhereTheyExecuteAndWhyOneFailed(t *testing.T) {
	s := newSite(t)
	failure := webtest.Failure("Credit balance is too low", "")
	failure.Origin = fleet.Origin{Client: "codex", Host: "laptop", Repository: "https://opaque@git.example/acme/shop", Branch: "fix-cart"}
	here := "/agents/" + s.report("shop", "session-1", failure)
	last := webtest.Status(fleet.Offline, "Session ended")
	last.End = true
	s.report("shop", "session-1", last)
	s.RunJobs()
	for _, path := range []string{"/", "/?health=attention", here, here + "?tab=runs", here + "/run?run_id=session-1", "/search?q=session-1"} {
		s.admin.Open(path).Expect("main", "codex", "laptop", "https://git.example/acme/shop", "fix-cart", "Credit balance is too low")
	}
	s.admin.Open("/").Expect("table.agents", "Credit balance is too low")
}

func TestACallOfUnknownOutcomeIsShownAsNeitherGoodNorBad(t *testing.T) {
	s := newSite(t)
	call := func(name string, status fleet.CallStatus) string {
		return s.report("coder", "r", fleet.Report{Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: name, Status: status, DurationMS: new(int64(5))}})
	}
	call("shell", fleet.CallUnknown)
	id := call("shell", fleet.CallError)
	s.admin.Open("/agents/"+id+"/run?run_id=r").Expect("#history .plain", "outcome unknown")
	s.rollUp()
	s.admin.Open("/charts").Expect("main", "1 failed, 1 of unknown outcome", "100%")
}
