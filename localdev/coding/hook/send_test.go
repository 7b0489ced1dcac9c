package hook_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/localdev/coding/hook"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestEventsOfAnOutageArriveOnceWithTheirOwnTimes(t *testing.T) {
	r := newReplay(t)
	const n = 60 // more than a batch
	r.spool("claude", claudeEvent("s1", "UserPromptSubmit", ""))
	for i := range n {
		r.spool("claude", claudeEvent("s1", "PostToolUse", bash("", fmt.Sprint("step", i))))
	}
	r.spool("claude", claudeEvent("s1", "Stop", ""))
	perch := r.client()
	replyLost := func(ctx context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
		apptest.Must(perch.Report(ctx, reports...))
		return nil, errors.New("connection reset")
	}
	if err := r.flush(replyLost); err == nil || r.store.Summary() != "Hook events waiting to be sent: 62 (connection reset)" {
		t.Fatalf("got %v and %q", err, r.store.Summary())
	}
	r.Clock.Add(time.Hour)
	r.deliver()
	r.expect("s1 waiting/turn")
	all := calls(r.Perch, "shop")
	if len(all) != n || r.store.Summary() != "" {
		t.Fatalf("got %d calls and %q", len(all), r.store.Summary())
	}
	for i, call := range all {
		if at := v1.TimestampOf(apptest.Epoch.Add(time.Duration(i+2) * time.Second)); *call.InputSummary != fmt.Sprint("step", i) || call.CreatedAt != at {
			t.Fatalf("call %d is %s at %s, want it at %s", i, *call.InputSummary, call.CreatedAt, at)
		}
	}
}

func TestLateNewsOfAStopDoesNotOutliveThePromptThatLiftsIt(t *testing.T) {
	r := newReplay(t)
	r.claude("s1", "UserPromptSubmit", "")
	r.Do(r.Admin, "POST "+agentPath(r.Perch, "shop")+"/stop", "{}").Expect(200)
	r.spool("claude", claudeEvent("s1", "SubagentStart", `, "agent_id": "c1"`))
	var answers []string
	err := r.flush(func(ctx context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
		switch len(answers) {
		case 0: // while the report whose receipt tells of the stop is on its way
			answers = append(answers, r.spool("claude", claudeEvent("s1", "UserPromptSubmit", "")))
		case 1:
			answers = append(answers, r.spool("claude", claudeEvent("s1", "PreToolUse", bash("t2", "ls"))))
		}
		return r.client().Report(ctx, reports...)
	})
	if err != nil || len(answers) != 2 || answers[1] != "" {
		t.Fatalf("got %q, %v", answers, err)
	}
	r.expect("s1 working")
}

func TestFullSpoolDropsItsOldestAndSaysSo(t *testing.T) {
	store := hook.Open(t.TempDir())
	const n = 80
	for i := range n {
		if err := store.Enqueue("", []v1.Report{{IdempotencyKey: strconv.Itoa(i), Message: strings.Repeat("x", 256<<10)}}); err != nil {
			t.Fatal(err)
		}
	}
	next := n - 63
	if want := fmt.Sprint(next, " dropped"); !strings.Contains(store.Summary(), want) {
		t.Errorf("%q lacks %q", store.Summary(), want)
	}
	err := store.Flush(t.Context(), "", func(_ context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
		for _, report := range reports {
			if report.IdempotencyKey != strconv.Itoa(next) {
				t.Fatalf("got report %s, want %d", report.IdempotencyKey, next)
			}
			next++
		}
		return make([]v1.ReportResult, len(reports)), nil
	})
	if err != nil || next != n {
		t.Errorf("delivered up to %d: %v", next, err)
	}
}

func TestTornAndRefusedReportsAreCountedAndHoldUpNoOthers(t *testing.T) {
	r := newReplay(t)
	destination := hook.Destination(r.machine.Getenv)
	if err := r.store.Enqueue(destination, []v1.Report{{Agent: "shop", Kind: fleet.KindStatus, State: "asleep"}}); err != nil {
		t.Fatal(err)
	}
	open := filepath.Join(r.store.SpoolDir(destination), "reports")
	r.machine.Write(open, string(apptest.Must(os.ReadFile(open)))+`{"session": "s1", "rep`)
	r.claude("s1", "Stop", "")
	r.expect("s1 waiting/turn")
	if got := r.store.Summary(); !strings.Contains(got, "1 unreadable, 0 dropped from a full spool, 1 refused") || !strings.Contains(got, "asleep") {
		t.Errorf("got %q", got)
	}
}

func TestHooksAtOnceBesideASenderLoseNothing(t *testing.T) {
	r := newReplay(t)
	var hooks sync.WaitGroup
	for session := range 4 {
		hooks.Go(func() {
			for i := range 10 {
				event := claudeEvent(fmt.Sprint("s", session), "PostToolUse", bash(fmt.Sprint("t", i), "ls"))
				if _, err := r.handle("claude", strings.NewReader(event)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 10 {
		r.deliver()
	}
	hooks.Wait()
	r.deliver()
	if n := len(calls(r.Perch, "shop")); n != 40 {
		t.Errorf("got %d calls, want 40", n)
	}
}

// No damage to a spool holds up the report that follows it.
func FuzzDamagedSpool(f *testing.F) {
	for _, seed := range []string{`{"session": "s1", "report": {"kind": "sta`, "null\n\n[]\n", "\x00\x00\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, damaged []byte) {
		store := hook.Open(t.TempDir())
		dir, last := store.SpoolDir(""), ""
		err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "reports"), damaged, 0o600),
			os.WriteFile(filepath.Join(dir, "open"), damaged, 0o600), store.Enqueue("", []v1.Report{{Message: "whole"}}),
			store.Flush(t.Context(), "", func(_ context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
				last = reports[len(reports)-1].Message
				return make([]v1.ReportResult, len(reports)), nil
			}))
		if err != nil || last != "whole" || store.NeedsSender("") {
			t.Fatalf("the last report was %q: %v", last, err)
		}
	})
}

func TestASpoolOfFormat1IsDeliveredWholeAndFirst(t *testing.T) {
	r := newReplay(t)
	if err := os.CopyFS(r.store.SpoolDir(hook.Destination(r.machine.Getenv)), os.DirFS("testdata/spool-format1")); err != nil {
		t.Fatal(err)
	}
	r.Clock.Add(time.Minute)
	r.spool("claude", claudeEvent("s2", "SessionStart", ""))
	var sent []v1.Report
	err := r.flush(func(ctx context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
		sent = append(sent, reports...)
		return r.client().Report(ctx, reports...)
	})
	if err != nil || len(sent) != 8 || sent[7].RunID != "s2" || r.store.Summary() != "" {
		t.Fatalf("sent %+v: %v %s", sent, err, r.store.Summary())
	}
	r.expect("s1 waiting/permission, s2 waiting/turn")
	r.expectCalls("Bash(make) success 1000ms under sub")
	if prompt, start := sent[1], sent[5]; !prompt.Resume || !prompt.Enforced || *start.ExpectSeconds != 60 || start.FinishBy.IsZero() {
		t.Errorf("the prompt is %+v, and the wrapper's start %+v", prompt, start)
	}
	failure := apptest.Get[[]rest.ErrorEvent](r.Perch, agentPath(r.Perch, "backup")+"/errors")[0]
	ended := apptest.Get[[]v1.Run](r.Perch, agentPath(r.Perch, "backup")+"/runs")[0]
	if *failure.StackTrace != "copying\ndisk full" || ended.EndedAt == nil || !strings.Contains(r.history("backup"), `"exit_code":3`) {
		t.Errorf("the wrapper's run is %+v, and its error %+v", ended, failure)
	}
}
