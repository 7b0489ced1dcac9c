package ask_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
)

func TestAnAgentAsksOverMCPAndGetsItsAnswer(t *testing.T) {
	w := start(t)
	for _, revision := range []string{"", "2025-06-18"} {
		session := w.Connect(w.Agent, apptest.Connection{Revision: revision, Query: "?tools=lean"})
		agent := apptest.Call[v1.Registered](session, "register_agent", map[string]string{"name": "coder" + revision})
		args := map[string]any{"question": "Which region?", "choices": []string{"eu", "us"}, "wait_seconds": 0}
		if revision == "" { // which has no session to remember the run
			args["agent_id"], args["run_id"] = agent.ID, agent.RunID
		}
		q := apptest.Call[v1.Question](session, "ask_person", args)
		if q.Status != "pending" || q.RunID != agent.RunID || q.Answer != nil || q.URL != w.URL+"/inbox/"+q.ID {
			t.Fatalf("asked %+v", q)
		}
		w.Do(w.Admin, "GET /agents/"+agent.ID, nil).Expect(http.StatusOK, `"health":"waiting"`)

		var answering sync.WaitGroup
		answering.Go(func() { w.answer(q.ID, `{"answer":"us"}`) })
		got := apptest.Call[v1.Question](session, "get_answer", map[string]string{"id": q.ID})
		answering.Wait()
		if got.Status != "answered" || *got.Answer != "us" || *got.AnsweredBy != "admin" {
			t.Fatalf("got %+v", got)
		}
		w.Do(w.Admin, "GET /agents/"+agent.ID, nil).Expect(http.StatusOK, `"health":"working"`)
		w.Do(w.Admin, "GET /agents/"+agent.ID+"/activity", nil).Expect(http.StatusOK, "Which region?", "Answered by admin, who said: us")
		w.Do(w.Admin, "GET /audit", nil).Expect(http.StatusOK, `"asked"`, `"answered"`, "Which region?", "Answered by admin, who said: us")
	}
}

func TestAWaiterHearsOfAnAnswerOnAnotherInstance(t *testing.T) {
	w := start(t)
	other, q := apptest.Start(t, w.Beside), w.ask("Go on?")
	var answering sync.WaitGroup
	answering.Go(func() { other.Do(w.Admin, "POST /questions/"+q.ID+"/answer", `{"answer":"yes"}`) })
	w.Do(w.Agent, "GET /questions/"+q.ID+"?wait_seconds=600", nil).Expect(http.StatusOK, `"answer":"yes"`)
	answering.Wait()
}

func TestAQuestionThatNamesNoRunFindsOne(t *testing.T) {
	w := start(t)
	askUnnamed := func(body string) v1.Question {
		return apptest.Decode[v1.Question](w.Do(w.Agent, "POST /questions", body))
	}
	if q := askUnnamed(`{"question":"A?"}`); q.RunID != "r" {
		t.Errorf("the key's one live run is r, and the question went to %s", q.RunID)
	}
	w.Status(w.agentID, "r", fleet.Completed, "")
	first, again := askUnnamed(`{"question":"B?","agent":"etl"}`), askUnnamed(`{"question":"B?","agent":"etl"}`)
	if first.RunID == "r" || again.ID != first.ID {
		t.Errorf("after the run's end: %+v, and then %+v", first, again)
	}
	w.expectRun(fleet.Completed, fleet.Done)
}

func TestARunWaitsWhateverItReportsAndThenWorks(t *testing.T) {
	w := start(t)
	first := w.ask("First?")
	second := apptest.Decode[v1.Question](w.Do(w.Agent, "POST /questions", `{"agent":"etl","run_id":"r","question":"Second?","expires_in_seconds":604800}`))
	w.Status(w.agentID, "r", fleet.Running, "Meanwhile")
	for range 6 {
		w.Do(w.Agent, "POST /tool-calls", `{"agent":"etl","run_id":"r","tool_name":"poll","input_summary":"same","status":"error"}`).Expect(http.StatusOK)
	}
	w.expectRun(fleet.Awaiting, fleet.Waiting)
	w.answer(first.ID, `{"answer":"yes"}`).Expect(http.StatusOK)

	w.Status(w.Register("etl"), "later", fleet.Completed, "") // so that r is not its agent's latest run
	w.Advance(7*24*time.Hour - time.Minute)
	w.expectRun(fleet.Awaiting, fleet.Waiting)
	if run := w.run(); run.Attention == "" {
		t.Error("a run with an open question needs no attention")
	}
	w.answer(second.ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.Advance(fleet.DefaultExpectWithin - time.Second)
	w.expectRun(fleet.Running, fleet.Working)
	w.Advance(time.Second)
	w.expectRun(fleet.Running, fleet.Silent)
}

func TestAnAnswerEndsTheWaitThatTheAgentAnnounced(t *testing.T) {
	w := start(t)
	w.Status(w.agentID, "r", fleet.Awaiting, "About to ask")
	w.answer(w.ask("Go on?").ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.expectRun(fleet.Running, fleet.Working)
}

func TestAFailedRunCanAskAndStaysFailed(t *testing.T) {
	w := start(t)
	w.Status(w.agentID, "r", fleet.Error, "No disk")
	w.answer(w.ask("Retry?").ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.expectRun(fleet.Error, fleet.Failed)
}

func TestASecondAnswerIsRefusedAndNamesTheFirst(t *testing.T) {
	w := start(t)
	q, other := w.ask("Go on?"), w.Key(workspace, "admin")
	w.answer(q.ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.Do(other, "POST /questions/"+q.ID+"/answer", `{"answer":"no"}`).Expect(http.StatusConflict, "already answered by admin")
	w.Do(w.Agent, "DELETE /questions/"+q.ID, nil).Expect(http.StatusConflict, "already answered")
	if got := w.collect(q.ID); *got.Answer != "yes" {
		t.Errorf("the answer is %q", *got.Answer)
	}
}

func TestAClosedQuestionTakesNoAnswerEvenBeforeTheJobRuns(t *testing.T) {
	for name, c := range map[string]struct {
		close        func(*world, string)
		status, says string
	}{
		"expiry":     {func(w *world, _ string) { w.Clock.Add(ask.DefaultExpiry) }, "expired", "expired at"},
		"withdrawal": {func(w *world, id string) { w.Do(w.Agent, "DELETE /questions/"+id, nil) }, "withdrawn", "no longer needs"},
		"end":        {func(w *world, _ string) { w.Status(w.agentID, "r", fleet.Completed, "") }, "withdrawn", "run has ended"},
		"stop":       {func(w *world, _ string) { w.stop() }, "withdrawn", "run was stopped"},
		"cancelled stop": {func(w *world, _ string) {
			w.stop()
			w.Do(w.Admin, "DELETE /agents/"+w.agentID+"/stop?run_id=r", nil).Expect(http.StatusOK, `"running"`)
		}, "withdrawn", "run was stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			id := w.hold(`{"table":"users"}`).ID
			c.close(w, id)
			w.answer(id, `{"approve":true}`).Expect(http.StatusConflict, c.says)
			w.Do(w.Admin, "GET /questions/"+id, nil).Expect(http.StatusOK, `"status":"`+c.status+`"`)
			if pending := apptest.Get[[]v1.Question](w.Perch, "/questions?status=pending"); len(pending) > 0 {
				t.Errorf("pending: %+v", pending)
			}
			w.RunJobs()
			w.expectKept("1 question")
			if run := w.run(); run.Health == fleet.Waiting || run.Health == fleet.Silent {
				t.Errorf("the run is %s", run.Health)
			}
		})
	}
}

func TestAnAgentThatLearnsOfAnExpiryIsWorkingAgain(t *testing.T) {
	w := start(t)
	q := w.ask("Go on?")
	w.Clock.Add(ask.DefaultExpiry - time.Millisecond)
	if got := w.collect(q.ID); got.Status != "pending" {
		t.Fatalf("just before its expiry it is %s", got.Status)
	}
	w.Clock.Add(time.Millisecond)
	apptest.WantToolText(t, w.Connect(w.Agent, apptest.Connection{}), "get_answer", `{"id":"`+q.ID+`"}`, false, `"expired"`, "no answer")
	w.expectRun(fleet.Running, fleet.Working)
}

func TestARepeatIsTheSameQuestionUntilItsAnswerIsCollected(t *testing.T) {
	w := start(t)
	q := w.ask("Deploy?", "yes", "no")
	if w.ask("Deploy?", "yes", "no").ID != q.ID || w.ask("Deploy?", "no", "yes").ID == q.ID {
		t.Fatal("a repeat is not told from another question")
	}
	w.answer(q.ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.Do(w.Admin, "GET /questions/"+q.ID, nil).Expect(http.StatusOK) // which collects nothing
	if got := w.ask("Deploy?", "yes", "no"); got.ID != q.ID || got.Status != "answered" {
		t.Fatalf("an agent that polls by asking gets %+v", got)
	}
	if got := w.ask("Deploy?", "yes", "no"); got.ID == q.ID || got.Status != "pending" {
		t.Fatalf("the next deployment gets the last one's answer: %+v", got)
	}
}

func TestARunMayHave20OpenQuestions(t *testing.T) {
	w := start(t)
	statuses := make([]int, 25)
	var asking sync.WaitGroup
	for i := range statuses {
		asking.Go(func() { statuses[i] = w.tryAsk(fmt.Sprint("Question ", i)).Status })
	}
	asking.Wait()
	if all := fmt.Sprint(statuses); strings.Count(all, "201") != 20 || strings.Count(all, "429") != 5 {
		t.Fatalf("statuses: %s", all)
	}
	w.Clock.Add(time.Minute)
	backlog := apptest.Must(w.Ask.Backlog(t.Context(), workspace))
	if backlog.Count != 20 || !backlog.Oldest.Equal(apptest.Epoch) {
		t.Errorf("backlog: %+v", backlog)
	}
	open := apptest.Get[[]v1.Question](w.Perch, "/questions?status=pending&limit=7")
	w.tryAsk("One more").Expect(http.StatusTooManyRequests, "20 open questions")
	if _, err := w.Ask.Open(t.Context(), w.agent, heldCall(w.target(), strings.Repeat("x", 500_000))); err == nil {
		t.Error("a held call is not counted")
	}
	w.expectKept("20 question", "20 inbox entry", "20 question, by content")
	w.tryAsk(open[6].Question).Expect(http.StatusCreated, open[6].ID)
	w.answer(open[0].ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.tryAsk("One more").Expect(http.StatusCreated)
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	w := start(t)
	for body, cause := range map[string]string{
		`{"question":" "}`: "question is required",
		`{"question":"` + strings.Repeat("é", 10_001) + `"}`:    "the limit is 10000",
		`{"question":"A?","choices":["a",""]}`:                  "Choice 2 is empty",
		`{"question":"A?","choices":["a","a"]}`:                 "Choice 2 repeats",
		`{"question":"A?","choices":["` + secret + `"]}`:        "seems to hold a secret",
		`{"question":"A?","expires_in_seconds":0}`:              "from 1 to 604800",
		`{"question":"A?","expires_in_seconds":99999999999999}`: "from 1 to 604800",
		`{"question":"A?","wait_seconds":-1}`:                   "must not be negative",
	} {
		w.Do(w.Agent, "POST /questions", body).Expect(http.StatusBadRequest, cause)
	}
	w.expectKept()
	choice, call := w.ask("Which?", "a", "b").ID, w.hold(`{}`).ID
	w.answer(choice, `{"answer":"c"}`).Expect(http.StatusBadRequest, "one of the choices")
	w.answer(choice, `{}`).Expect(http.StatusBadRequest, "answer is required")
	w.answer(choice, `{"approve":true}`).Expect(http.StatusBadRequest, "give answer")
	w.answer(call, `{"answer":"yes"}`).Expect(http.StatusBadRequest, "give approve")
	w.answer(call, `{"approve":false,"for_run":true}`).Expect(http.StatusBadRequest, "rest of the run")
	w.answer("nothing", `{"answer":"a"}`).Expect(http.StatusNotFound)
	w.Do(w.Admin, "GET /questions?status=open", nil).Expect(http.StatusBadRequest, "pending")
	w.tryAsk(strings.Repeat("\U000e0041", ask.MaxQuestionChars)).Expect(http.StatusCreated)
	w.stop()
	w.tryAsk("And now?").Expect(http.StatusForbidden, "was stopped")
}

func TestOnlyTheAskerGetsASecretInAnAnswer(t *testing.T) {
	w := start(t)
	q := w.ask("Is " + secret + " the right \u202etoken?")
	w.answer(q.ID, `{"answer":"No, use `+secret+`"}`).Expect(http.StatusOK, "No, use [redacted]")
	if got := w.collect(q.ID); *got.Answer != "No, use "+secret {
		t.Errorf("the asker gets %q", *got.Answer)
	}
	w.expectNowhere(secret)
	w.Do(w.Viewer, "GET /agents/"+w.agentID+"/activity", nil).Expect(http.StatusOK, "Is [redacted] the right [U+202E]token?")
	w.Advance(24 * time.Hour)
	w.expectKept("1 question")
	w.Do(w.Agent, "GET /questions/"+q.ID, nil).Expect(http.StatusConflict, "no longer kept")
}

func TestQuestionsGoWithTheirAgentAndWithAge(t *testing.T) {
	w := start(t, func(o *app.Options) {
		o.Settings.Retention = 24 * time.Hour
	})
	w.answer(w.ask("Old?").ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.Do(w.Agent, "POST /questions", `{"agent":"other","question":"Open?","expires_in_seconds":604800}`).Expect(http.StatusCreated)
	w.Advance(25 * time.Hour)
	w.RunJobs("retention")
	others := []string{"1 question", "1 inbox entry", "1 question, by content"}
	w.expectKept(others...)

	w.answer(w.hold(`{"a":1}`).ID, `{"approve":true,"for_run":true,"note":"`+secret+`"}`).Expect(http.StatusOK)
	open := w.hold(`{"a":2}`)
	w.Do(w.Admin, "DELETE /agents/"+w.agentID, nil)
	w.Do(w.Admin, "GET /questions/"+open.ID, nil).Expect(http.StatusNotFound)
	w.RunJobs()
	w.Advance(5 * time.Minute)
	w.expectKept(others...)
}
