package trace_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/fleet/vocab"
	"perch/shared/trace"
)

func TestOnlyTheAgentsOwnTopSpanEndsItsRun(t *testing.T) {
	const goesOn = ""
	type export struct {
		spans []trace.Span
		want  fleet.Outcome
	}
	then := func(want fleet.Outcome, spans ...trace.Span) export { return export{spans: spans, want: want} }
	untold := func(s *trace.Span) { s.OutcomeUntold = true }
	w, traces := start(t), 0
	for name, exports := range map[string][]export{
		"a called service fails": {
			then(goesOn, span(model, 2, 1, 1, 2)),
			then(goesOn, span(plain, 4, 3, 3, 4, remote, in("orders"), fails("500"))),
			then(fleet.OutcomeSucceeded, span(tool, 3, 1, 2, 5), span(agent, 1, 0, 0, 9)),
		},
		"a called tool server fails, and is heard first": {
			then(goesOn, span(tool, 5, 4, 3, 4, fails("no")), span(plain, 4, 3, 3, 4, remote, fails("500"))),
			then(fleet.OutcomeSucceeded, span(tool, 3, 1, 2, 5), span(agent, 1, 0, 0, 9)),
		},
		"a called service has an agent that fails": {
			then(goesOn, span(model, 2, 1, 1, 2)),
			then(goesOn, span(agent, 5, 4, 3, 4, in("orders"), fails("no")), span(plain, 4, 3, 3, 4, remote, in("orders"))),
			then(fleet.OutcomeSucceeded, span(plain, 3, 1, 2, 5), span(model, 6, 1, 5, 6), span(plain, 1, 0, 0, 9)),
		},
		"under a web request that fails afterwards": {
			then(fleet.OutcomeSucceeded, span(model, 3, 2, 2, 3), span(agent, 2, 1, 1, 4)),
			then(fleet.OutcomeSucceeded, span(plain, 1, 0, 0, 9, fails("500"))),
		},
		"failing under a web request that succeeds": {
			then(fleet.OutcomeFailed, span(agent, 2, 1, 1, 4, local, fails("no")), span(plain, 1, 0, 0, 9)),
		},
		"under a parent in another process": {
			then(fleet.OutcomeFailed, span(agent, 2, 1, 1, 4, remote, fails("no"))),
		},
		"outliving its web request": {
			then(goesOn, span(plain, 1, 0, 0, 1), span(model, 3, 2, 2, 3)),
			then(fleet.OutcomeSucceeded, span(agent, 2, 1, 0, 9)),
		},
		"a subagent fails first of all": {
			then(goesOn, span(agent, 3, 2, 1, 2, fails("no"))),
			then(fleet.OutcomeSucceeded, span(tool, 2, 1, 1, 2), span(agent, 1, 0, 0, 9)),
		},
		"one agent hands off to another": {
			then(goesOn, span(agent, 2, 1, 1, 2, local)),
			then(goesOn, span(model, 4, 3, 3, 4, local)),
			then(goesOn, span(agent, 3, 1, 2, 5, local)),
			then(fleet.OutcomeSucceeded, span(agent, 1, 0, 0, 9)),
		},
		"two agents in turn under another process": {
			then(fleet.OutcomeSucceeded, span(agent, 2, 1, 1, 2, remote)),
			then(goesOn, span(model, 4, 3, 3, 4)),
			then(fleet.OutcomeFailed, span(agent, 3, 1, 2, 5, remote, fails("no"))),
		},
		"model calls with no agent span": {
			then(goesOn, span(model, 2, 1, 1, 2)),
			then(fleet.OutcomeFailed, span(plain, 1, 0, 0, 9, fails("boom"))),
		},
		"a chain under a web request": {
			then(goesOn, span(model, 3, 2, 2, 3), span(step, 2, 1, 1, 4)),
			then(fleet.OutcomeSucceeded, span(plain, 1, 0, 0, 9, fails("500"))),
		},
		"a root that never tells of a failure": {
			then(fleet.OutcomeFailed, span(tool, 3, 2, 2, 3, fails("no")), span(agent, 2, 1, 1, 4, fails("no")), span(agent, 1, 0, 0, 9, untold)),
		},
		"a called service's clock is ahead": {
			then(goesOn, span(model, 2, 1, 1, 2), span(tool, 4, 3, 9000, 9001, remote, in("orders"))),
			then(fleet.OutcomeSucceeded, span(tool, 3, 1, 2, 5), span(agent, 1, 0, 0, 9)),
		},
	} {
		traces++
		w.traceID = traceID(traces)
		for i, e := range exports {
			w.send(e.spans...)
			expect(t, fmt.Sprint(name, ", export ", i+1), w.run().Outcome(), e.want)
		}
	}
}

func TestALikelyEndStandsIfNothingFollowsIt(t *testing.T) {
	w := start(t)
	w.send(span(agent, 2, 1, 1, 4, local, fails("no such order")))
	w.Advance(time.Minute)
	expect(t, "after a minute", w.run().Health, fleet.Working)
	w.Advance(time.Minute)
	run := w.run()
	expect(t, "after two", run.Outcome(), fleet.OutcomeFailed)
	expect(t, "its end", run.EndedAt, second(4))
	w.Do(w.Admin, "GET /errors", nil).Expect(200, "Traceback: no such order")

	w.traceID = traceID(2)
	w.send(span(agent, 2, 1, 1, 4, local))
	w.send(span(model, 4, 3, 5, 6, local))
	w.Advance(5 * time.Minute)
	expect(t, "one that went on", w.run().Health, fleet.Working)
	w.Advance(10 * time.Minute)
	expect(t, "and then died", w.run().Health, fleet.Silent)
}

func TestARunLastsAsLongAsItsTopSpanWhateverTheSendersClock(t *testing.T) {
	w := start(t)
	for i, off := range []int{0, 7200, -7200} {
		w.traceID = traceID(1 + i)
		w.send(span(model, 2, 1, off+5, off+6))
		w.send(span(agent, 1, 0, off, off+9))
		if run := w.run(); run.Duration() != 9*time.Second || run.EndedAt.After(w.Now()) || run.Outcome() != fleet.OutcomeSucceeded {
			t.Errorf("with a clock %d s ahead: %+v", off, run)
		}
		if tree := w.tree(); tree.End.After(w.Now()) || tree.End.Sub(tree.Start) != 9*time.Second {
			t.Errorf("with a clock %d s ahead the tree is from %v to %v", off, tree.Start, tree.End)
		}
	}
	w.Advance(10 * time.Minute)
	expect(t, "listed runs", len(apptest.Get[[]v1.Run](w.Perch, "/runs")), 3)
}

func TestAFailingToolsErrorReachesTheRunAndItsGroup(t *testing.T) {
	w := start(t)
	w.Do(w.Admin, "POST /alerts", `{"name":"errors","condition":"agent_error","webhook_url":"`+apptest.Down(t)+`"}`).Expect(201)
	w.send(span(tool, 3, 2, 2, 3, fails("no such order, password=hunter2hunter2")), span(step, 2, 1, 1, 4, fails("no such order")))
	w.RunJobs("alerts")
	const message = "tool3: ValueError: no such order, password=[redacted]"
	errs := apptest.Get[[]rest.ErrorEvent](w.Perch, "/errors")
	if len(errs) != 1 || errs[0].Message != message || !strings.HasPrefix(*errs[0].StackTrace, "Traceback") || errs[0].Severity != fleet.SeverityWarning {
		t.Errorf("got %+v", errs)
	}
	w.Do(w.Admin, "GET /errors/groups", nil).Expect(200, message)
	w.Do(w.Admin, "GET /agents/"+w.Register("bot")+"/tool-calls", nil).Expect(200, message)
	w.Do(w.Admin, "GET /alerts/history", nil).Expect(200, "[]")

	w.send(span(agent, 1, 0, 0, 9, fails("gave up")))
	w.RunJobs("alerts")
	w.Do(w.Admin, "GET /alerts/history", nil).Expect(200, "agent1: ValueError: gave up")
	tree := w.tree()
	expect(t, "the first failure", tree.Nodes[tree.FirstFailure].Name, "tool3")
}

func TestAToolThatTheGatewayHoldsIsNoFailedCall(t *testing.T) {
	w := start(t)
	w.send(span(tool, 2, 1, 2, 3, fails(`{"error":"`+vocab.HeldNotice+` this call is waiting"}`)), span(agent, 1, 0, 0, 9))
	w.RunJobs("alerts")
	expect(t, "errors", len(apptest.Get[[]rest.ErrorEvent](w.Perch, "/errors")), 0)
	expect(t, "calls", len(apptest.Get[[]rest.ToolCallEvent](w.Perch, "/agents/"+w.Register("bot")+"/tool-calls")), 0)
}

func TestHundredsOfCallsAndFailuresInOneExportAreAllRecorded(t *testing.T) {
	w := start(t)
	spans := []trace.Span{span(agent, 1, 0, -1000, 500)}
	var want []string
	for i := range 700 {
		kind, status := tool, "success"
		if i%2 == 0 {
			kind = agent
		}
		s := span(kind, 2+i, 1, i-1000, i-999)
		if i%20 == 1 {
			fails(strings.Repeat("no ", 5000))(&s)
			status = "error"
		}
		spans, want = append(spans, s), append(want, s.Name+" "+status)
	}
	w.send(spans...)
	got := w.calls()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("got %d calls, want %d", len(got), len(want))
	}
	timeline := allPages[v1.Activity](w, "/agents/"+w.Register("bot")+"/activity?limit=97&run_id="+w.traceID)
	ids := map[string]bool{}
	for _, event := range timeline {
		ids[event.ID] = true
	}
	expect(t, "events", [2]int{len(timeline), len(ids)}, [2]int{737, 737})

	w.Advance(10 * time.Minute)
	var calls, failed int64
	for _, period := range apptest.Get[[]rest.StatsPeriod](w.Perch, "/stats") {
		calls, failed = calls+period.ToolCalls, failed+period.FailedToolCalls
	}
	expect(t, "rolled up", [2]int64{calls, failed}, [2]int64{700, 35})
}

func TestRunsThatAreRolledUpTogetherEachCountOnce(t *testing.T) {
	w := start(t)
	var spans []trace.Span
	for i := range 60 {
		own := func(s *trace.Span) { s.TraceID = traceID(1 + i) }
		top := span(agent, 1, 0, -600*i, 9-600*i, own)
		if i%10 == 0 {
			fails("no")(&top)
		}
		spans = append(spans, top, span(tool, 2, 1, 1-600*i, 2-600*i, own), span(model, 3, 1, 2-600*i, 3-600*i, tokens(5), own))
	}
	w.send(spans...)
	w.Advance(5 * time.Minute)
	w.Advance(5 * time.Minute)
	var got [4]int64
	for _, period := range apptest.Get[[]rest.StatsPeriod](w.Perch, "/stats") {
		got = [4]int64{got[0] + period.Runs, got[1] + period.FailedRuns, got[2] + period.ToolCalls, got[3] + period.Usage.InputTokens}
	}
	expect(t, "runs, failed runs, calls and tokens", got, [4]int64{60, 6, 60, 300})
}

func TestRepeatedCallsShowALoopAndAnySpanEndsASilence(t *testing.T) {
	w := start(t)
	for i := range 5 {
		w.send(span(tool, 2+i, 1, i, i+1, func(s *trace.Span) { s.Tool, s.InputHash = "lookup", "same" }))
	}
	expect(t, "health", w.run().Health, fleet.Looping)
	w.send(span(tool, 7, 1, 5, 6, func(s *trace.Span) { s.InputHash = "other" }))
	w.Advance(16 * time.Minute)
	expect(t, "health", w.run().Health, fleet.Silent)
	w.send(span(plain, 8, 1, 0, 1))
	expect(t, "health", w.run().Health, fleet.Working)
}

func TestAWrappersRunHasSeveralTracesAndNoneEndsIt(t *testing.T) {
	w := start(t)
	id := w.Register("nightly")
	w.Status(id, "r1", fleet.Running, "")
	wrapped := func(s *trace.Span) { s.Source.Wrapper = fleet.Target{AgentID: id, RunID: "r1"} }
	for i := range 2 {
		w.traceID = traceID(2 - i)
		w.send(span(model, 2, 1, 10*i+1, 10*i+2, tokens(5), wrapped), span(agent, 1, 0, 10*i, 10*i+9, fails("no"), wrapped))
	}
	run := apptest.Must(w.Fleet.Run(t.Context(), access.DefaultWorkspace, id, "r1"))
	if run.Health != fleet.Working || run.Usage.InputTokens != 10 || len(apptest.Get[[]v1.Agent](w.Perch, "/agents")) != 1 {
		t.Errorf("got %+v", run)
	}
	tree := apptest.Must(w.Traces.Tree(t.Context(), access.DefaultWorkspace, id, "r1"))
	expect(t, "tree", shape(tree), "agent1 .model2 agent1 .model2")
	expect(t, "the first trace", tree.Nodes[0].TraceID, traceID(2))
	expect(t, "warnings", len(apptest.Get[[]rest.ErrorEvent](w.Perch, "/errors")), 2)

	w.traceID = traceID(3)
	gone := func(s *trace.Span) { s.Source.Wrapper = fleet.Target{AgentID: "gone", RunID: "r1"} }
	expect(t, "a wrapper with no agent", w.send(span(agent, 1, 0, 0, 1, gone)), trace.Outcome{Refused: 1, Reason: "Agent not found"})
}

func TestASessionShowsOnceWhatItsSpansAndItsEventsBothTell(t *testing.T) {
	w := start(t)
	by := func(meter string) option {
		return func(s *trace.Span) {
			s.Session, s.Meter, s.FromEvent = "s1", meter, meter == "events"
			switch s.Kind {
			case model:
				s.ResponseID = "r1"
			case tool:
				s.CallID = "c1"
			}
		}
	}
	w.keepContent(true)
	w.send(span(model, 7, 0, 1, 2, tokens(5), by("events"), says("hello")), span(tool, 8, 0, 2, 3, by("events")))
	w.traceID = traceID(2)
	w.send(span(agent, 1, 0, 0, 9, by("spans")), span(model, 2, 1, 1, 2, tokens(5), by("spans")), span(tool, 3, 1, 2, 3, by("spans")))
	w.traceID = "s1"
	if run := w.run(); !run.Live() || !run.Interactive || run.Usage.InputTokens != 5 || len(w.calls()) != 1 {
		t.Errorf("got %+v with %v", run, w.calls())
	}
	expect(t, "tree", shape(w.tree()), "agent1 .model2 .tool3")
	expect(t, "its tokens", w.tree().Usage.InputTokens, 5)
	w.Do(w.Admin, "GET "+w.spansPath(), nil).Expect(200, "hello")
}

func TestAnOwnedRunTakesSpansOnlyFromItsOwner(t *testing.T) {
	w := start(t)
	ana, ben := w.principal(w.Person(access.DefaultWorkspace, "ana@example.com", access.Member).Key), w.principal(w.Person(access.DefaultWorkspace, "ben@example.com", access.Member).Key)
	unowned := w.by
	w.by = ben
	w.send(span(plain, 5, 1, 0, 1))
	w.by = ana
	w.send(span(plain, 6, 1, 0, 1))
	w.send(span(model, 2, 1, 1, 2, tokens(5)))
	for _, w.by = range []access.Principal{ben, unowned} {
		outcome := w.send(span(agent, 1, 0, 0, 9, tokens(50)))
		if outcome.Refused != 1 || !strings.Contains(outcome.Reason, "belongs to ana@example.com") {
			t.Errorf("got %+v", outcome)
		}
	}
	if run := w.run(); !run.Live() || run.Usage.InputTokens != 5 || shape(w.tree()) != "other6 model2" {
		t.Errorf("got %+v with %s", run, shape(w.tree()))
	}
}
