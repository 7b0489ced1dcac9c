package ask_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/archive"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet"
)

const approve = `{"approve":true}`

func (w *world) expectNotSpendable(id string) {
	w.T.Helper()
	if err := w.Ask.Spend(w.T.Context(), w.agent, id); !errors.Is(err, ask.ErrNotSpendable) {
		w.T.Errorf("spending gives %v", err)
	}
}

func TestAPayloadIsSealedShownWholeAndDeletedOnceUsed(t *testing.T) {
	w := start(t)
	arguments := fmt.Sprintf(`{"token":%q,"text":"%s PLAINWORD"}`, secret, strings.Repeat("é", 150_000))
	q := w.hold(arguments)
	if w.hold(arguments).ID != q.ID {
		t.Error("a repeat is another call")
	}
	w.expectKept("1 question", "1 inbox entry", "1 question, by content", "2 sealed part of a question")
	w.expectNowhere("PLAINWORD")

	for query, want := range map[string]string{"": strings.Replace(arguments, secret, "[redacted]", 1), "&reveal=true": arguments} {
		var whole string
		for page := 1; page <= 3; page++ {
			details := apptest.Get[v1.Question](w.Perch, fmt.Sprintf("/questions/%s?page=%d%s", q.ID, page, query)).Details
			if details.Pages != 3 || !details.HasSecrets {
				t.Fatalf("%d pages; has secrets: %v", details.Pages, details.HasSecrets)
			}
			whole += details.Text
		}
		if whole != want {
			t.Errorf("with %q the pages make %.100q", query, whole)
		}
	}
	for _, key := range []string{w.Agent, w.Viewer} {
		if got := apptest.Decode[v1.Question](w.Do(key, "GET /questions/"+q.ID+"?reveal=true", nil)); got.Details != nil {
			t.Error("a key that cannot answer gets the arguments")
		}
	}

	w.expectNotSpendable(q.ID)
	w.answer(q.ID, approve).Expect(http.StatusOK)
	w.collect(q.ID)
	if err := w.Ask.Spend(t.Context(), w.admin, q.ID); !errors.Is(err, ask.ErrNotSpendable) {
		t.Errorf("another credential spends it with %v", err)
	}
	if err := w.Ask.Spend(t.Context(), w.agent, q.ID); err != nil {
		t.Fatal(err)
	}
	w.expectKept("1 question")
	w.expectNotSpendable(q.ID)
}

func TestAnApprovalLapsesAndEndsWithItsRun(t *testing.T) {
	for name, end := range map[string]func(*world){
		"time": func(w *world) { w.Clock.Add(ask.ApprovalLasts) },
		"a stop that is cancelled": func(w *world) {
			w.stop()
			w.Do(w.Admin, "DELETE /agents/"+w.agentID+"/stop?run_id=r", nil).Expect(http.StatusOK)
		},
		"an end that the run takes back": func(w *world) {
			w.Status(w.agentID, "r", fleet.Completed, "")
			w.Status(w.agentID, "r", fleet.Running, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			q := w.hold(`{}`)
			w.answer(q.ID, `{"approve":true,"for_run":true}`).Expect(http.StatusOK)
			end(w)
			w.expectNotSpendable(q.ID)
			approver := apptest.Must(w.Ask.ApprovedForRun(t.Context(), workspace, q.Run(), q.Scope)).By
			if (approver != "") != (name == "time") {
				t.Errorf("the tool is approved for the run by %q", approver)
			}
			w.Status(w.agentID, "r", fleet.Completed, "")
			w.RunJobs()
			w.expectKept("1 question")
		})
	}
}

func TestOfRacingAnswersAndCallsOnTwoInstancesOneWins(t *testing.T) {
	w := start(t)
	instances := []*app.App{w.App, apptest.Start(t, w.Beside).App}
	for round := range 5 {
		id := w.hold(fmt.Sprint(round)).ID
		race := func(refusal fault.Kind, try func(*ask.Service, int) error) int32 {
			var wins atomic.Int32
			var rivals sync.WaitGroup
			for i := range 6 {
				rivals.Go(func() {
					if err := try(instances[i%2].Ask, i); err == nil {
						wins.Add(1)
					} else if !fault.Is(err, refusal) {
						t.Error(err)
					}
				})
			}
			rivals.Wait()
			return wins.Load()
		}
		answers := race(fault.KindConflict, func(s *ask.Service, i int) error {
			_, err := s.Answer(t.Context(), w.admin, id, ask.Reply{Approve: new(i >= round)})
			return err
		})
		calls := race(fault.KindConflict, func(s *ask.Service, _ int) error { return s.Spend(t.Context(), w.agent, id) })
		if approved := *w.collect(id).Approved; answers != 1 || calls > 1 || (calls == 1) != approved {
			t.Errorf("%d answers and %d calls; approved: %v", answers, calls, approved)
		}
	}
}

func TestARestoreBringsBackQuestionsAndNoApproval(t *testing.T) {
	w, ctx := start(t), t.Context()
	spent, denied, question := w.hold(`{"a":1}`), w.hold(`{"a":2}`), w.ask("Go on?")
	w.answer(spent.ID, approve).Expect(http.StatusOK)
	var backup []byte
	for cursor, more := "", true; more; more = cursor != "" {
		part, next, err := w.Archive.Backup(ctx, w.admin, cursor)
		w.check(err)
		backup, cursor = append(backup, part...), next
	}
	w.check(w.Ask.Spend(ctx, w.agent, spent.ID))
	w.answer(denied.ID, `{"approve":false}`).Expect(http.StatusOK)

	contents := apptest.Must(archive.Verify(bytes.NewReader(backup), app.RecordKinds))
	restore := apptest.Must(w.Archive.Begin(ctx, w.admin, archive.Order{Header: contents.Header, Overwrite: true, Total: contents.Sum()}))
	for !restore.Cleared {
		restore = apptest.Must(w.Archive.Clear(ctx, w.admin, restore.ID))
	}
	for part, err := range archive.Parts(bytes.NewReader(backup), 0) {
		w.check(err)
		w.check(w.Archive.Restore(ctx, w.admin, restore.ID, part))
	}
	w.check(w.Archive.Finish(ctx, w.admin, restore.ID))
	w.Clock.Add(time.Minute)

	w.expectNotSpendable(spent.ID)
	w.answer(denied.ID, approve).Expect(http.StatusConflict, "no longer kept")
	w.answer(question.ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	if again := w.hold(`{"a":1}`); again.ID == spent.ID || again.Status != ask.Pending {
		t.Errorf("the call that ran is now %+v", again)
	}
}

func (w *world) check(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

func TestANoteIsNotTakenForTheSecretOfAKeyThatAnswers(t *testing.T) {
	w := start(t)
	key := apptest.Decode[struct{ Key string }](w.Do(w.Admin, "POST /keys", `{"label":"RELEASE_API_KEY","role":"admin"}`).Expect(http.StatusCreated)).Key
	w.Do(key, "POST /questions/"+w.hold(`{}`).ID+"/answer", `{"approve":true,"note":"TICKET-4711-OK"}`).Expect(http.StatusOK)
	w.Do(w.Admin, "GET /agents/"+w.agentID+"/activity", nil).Expect(http.StatusOK, "RELEASE_API_KEY, who said: TICKET-4711-OK")
}
