package hook_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/coding/hook"
	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/web/webtest"
)

// dialogs has ana's session s1 of Claude Code, which shows a dialog. She has chosen to answer in Perch.
type dialogs struct {
	*replay
	ana apptest.Person
	// inbox, unless nil, comes between the hook and Perch.
	inbox func(hook.Inbox) hook.Inbox
}

func newDialogs(t *testing.T) *dialogs {
	r := newReplay(t)
	d := &dialogs{replay: r, ana: r.Person(access.DefaultWorkspace, "ana@example.com", access.Member)}
	r.Agent = d.ana.Key
	r.machine.Use(r.URL, r.Agent)
	if err := errors.Join(config.SaveEndpoint(r.machine.Dirs, r.URL, r.Agent), config.SaveAnswerInPerch(r.machine.Dirs, true)); err != nil {
		t.Fatal(err)
	}
	r.machine.Env = append(r.machine.Env, fmt.Sprint("CLAUDE_PID=", os.Getpid()))
	d.status("waiting")
	r.claude("s1", "UserPromptSubmit", "")
	return d
}

func (d *dialogs) status(status string) {
	path := filepath.Join(d.machine.Home, ".claude", "sessions", fmt.Sprint(os.Getpid(), ".json"))
	d.machine.Write(path, fmt.Sprintf(`{"sessionId": "s1", "status": %q}`, status))
}

// hold starts the hook that stays for a command's dialog, and returns a function that waits for its reply.
func (d *dialogs) hold(command string) func() string {
	in := d.invocation("claude")
	if read := in.Settings; d.inbox != nil {
		in.Settings = func(dir string) (hook.Settings, error) {
			settings, err := read(dir)
			settings.Inbox = d.inbox(settings.Inbox)
			return settings, err
		}
	}
	var reply strings.Builder
	done := make(chan struct{})
	go func() {
		defer close(done)
		d.store.Hold(d.T.Context(), in, strings.NewReader(claudeEvent("s1", "PermissionRequest", bash("", command))), &reply)
	}()
	d.T.Cleanup(func() { <-done })
	return func() string {
		<-done
		return reply.String()
	}
}

// prompt is hold after the call's own hook.
func (d *dialogs) prompt(id, command string) func() string {
	d.claude("s1", "PreToolUse", bash(id, command))
	return d.hold(command)
}

func (d *dialogs) questions(status string) []v1.Question {
	return apptest.Decode[[]v1.Question](d.Do(d.ana.Key, "GET /questions?status="+status, nil).Expect(200))
}

// await waits for so many questions of a status, and returns the newest.
func (d *dialogs) await(n int, status string) v1.Question {
	d.T.Helper()
	perchtest.Eventually(d.T, fmt.Sprint(n, " ", status), func() bool { return len(d.questions(status)) == n })
	return d.questions(status)[0]
}

func (d *dialogs) approve(q v1.Question) {
	apptest.Must(d.Ask.Answer(d.T.Context(), d.ana.Principal, q.ID, ask.Reply{Approve: new(true)}))
}

// expectSilence closes the dialog at the terminal, after which its hook must leave without a word.
func (d *dialogs) expectSilence(reply func() string) {
	d.T.Helper()
	time.Sleep(100 * time.Millisecond) // in which a wrong hook would speak or ask
	d.status("idle")
	if said := reply(); said != "" {
		d.T.Errorf("the hook said %s", said)
	}
	d.status("waiting")
}

func TestOnlyTheOwnerSeesAndAnswersAPrompt(t *testing.T) {
	t.Parallel()
	d := newDialogs(t)
	reply := d.prompt("t1", "rm -rf build &&\n  make <all>")
	q := d.await(1, "pending")
	d.Do(d.Admin, "POST /questions/"+q.ID+"/answer", `{"approve": true}`).Expect(404)
	d.Do(d.ana.Key, "POST /questions/"+q.ID+"/answer", `{"approve": true}`).Expect(403)
	if history := d.history("shop"); strings.Contains(history, "build") || strings.Contains(filesUnder(t, d.machine.Dirs.State), "build") {
		t.Errorf("the command is on disk, or in the history: %s", history)
	}

	page := webtest.As(t, apptest.Must(d.Dashboard()), d.ana.SignIn).Open("/inbox")
	page.Expect(".question", "claude-code asks to use Bash in /src/shop")
	if shown := strings.TrimSpace(page.Find(".payload").Text()); shown != "rm -rf build &&\n  make <all>" {
		t.Errorf("the inbox shows %q", shown)
	}
	page.Submit("/inbox/"+q.ID+"/answer", "decision", "approve")
	if said := reply(); !strings.Contains(said, `"decision":{"behavior":"allow"}`) {
		t.Errorf("the hook said %q", said)
	}
}

func TestAPromptWithNoAnswerIsLeftToTheTerminal(t *testing.T) {
	t.Parallel()
	d := newDialogs(t)
	reply := d.prompt("t1", "make")
	apptest.Must(d.Ask.Withdraw(t.Context(), d.ana.Principal, d.await(1, "pending").ID, ""))
	time.Sleep(300 * time.Millisecond) // Perch looks for an answer every 250 ms
	d.expectSilence(reply)

	reply = d.prompt("t2", "make")
	q := d.await(1, "pending")
	if err := config.SaveAnswerInPerch(d.machine.Dirs, false); err != nil {
		t.Fatal(err)
	}
	d.approve(q)
	time.Sleep(300 * time.Millisecond)
	d.expectSilence(reply)
}

func TestEachCallHasOnePromptHoweverManyHooksSeeIt(t *testing.T) {
	t.Parallel()
	d := newDialogs(t)
	first := d.prompt("t1", "make")
	d.await(1, "pending")
	second := d.prompt("t2", "make")
	d.await(2, "pending")
	projects := d.hold("make")

	// The terminal approves one, and shows the other's dialog at once.
	d.claude("s1", "PostToolUse", bash("t1", "make"))
	if said := first(); said != "" || len(d.questions("withdrawn")) != 1 {
		t.Errorf("the first hook said %q, and left %+v", said, d.questions("pending"))
	}
	d.approve(d.await(1, "pending"))
	if said := second(); !strings.Contains(said, "allow") {
		t.Errorf("the second hook said %q", said)
	}
	d.expectSilence(projects)
}

func TestOnlyTheUsersOwnChoiceSendsAPrompt(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*dialogs) (command string){
		"a project's settings": func(d *dialogs) string {
			d.machine.Write(d.machine.Dirs.SettingsFile(), fmt.Sprintf("url: %s\napi_key: %s\n", d.URL, d.Agent))
			d.machine.Write(".perch/settings.yml", "hooks: {answer_in_perch: true}")
			if settings, _ := d.invocation("claude").Settings(d.machine.Project); settings.Inbox != nil {
				d.T.Error("the project has turned it on")
			}
			return "make"
		},
		"another key in the environment": func(d *dialogs) string {
			other := apptest.Must(d.Access.OrderKey(d.T.Context(), d.ana.Principal, access.KeyOrder{Label: "other", Owner: "ana@example.com"}))
			d.machine.Use(d.URL, other.Secret)
			return "make"
		},
		"a command that was not read whole": func(*dialogs) string { return "echo " + strings.Repeat(" ", hook.MaxString) + "; rm -rf ~" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDialogs(t)
			d.expectSilence(d.prompt("t1", spoil(d)))
			if asked := d.questions(""); len(asked) > 0 {
				t.Errorf("Perch was asked %+v", asked)
			}
		})
	}
}

// interposed is an inbox with its own Withdraw, and something to do once an answer has come.
type interposed struct {
	hook.Inbox
	withdraw func() error
	answered func()
}

func (i interposed) Withdraw(context.Context, string, string) error { return i.withdraw() }

func (i interposed) WaitForAnswer(ctx context.Context, id string) (v1.Question, error) {
	q, err := i.Inbox.WaitForAnswer(ctx, id)
	if q.Status == v1.QuestionAnswered {
		i.answered()
	}
	return q, err
}

func TestAnApprovalThatAStopOrTheClockOvertakesIsNotUsed(t *testing.T) {
	t.Parallel()
	d := newDialogs(t)
	overtake := make(chan func(), 2)
	overtake <- func() { d.Clock.Add(16 * time.Minute) } // the machine has slept
	overtake <- func() { d.stop(`{}`) }
	d.inbox = func(inbox hook.Inbox) hook.Inbox {
		return interposed{Inbox: inbox, withdraw: func() error { return nil }, answered: func() { (<-overtake)() }}
	}
	reply := d.prompt("t1", "make")
	d.approve(d.await(1, "pending"))
	d.approve(d.await(1, "pending"))
	perchtest.Eventually(t, "the second answer to arrive", func() bool { return len(overtake) == 0 })
	d.expectSilence(reply)
}

func TestTheSenderWithdrawsWhatAHookCouldNot(t *testing.T) {
	t.Parallel()
	d := newDialogs(t)
	d.inbox = func(inbox hook.Inbox) hook.Inbox {
		return interposed{Inbox: inbox, withdraw: func() error { return os.ErrDeadlineExceeded }}
	}
	withdrawOrphans := func() {
		d.store.WithdrawOrphans(t.Context(), hook.Destination(d.machine.Getenv), client.New(d.URL, d.Agent))
	}
	reply := d.prompt("t1", "make")
	d.await(1, "pending")
	withdrawOrphans()
	d.expectSilence(reply)
	d.await(1, "pending")
	withdrawOrphans()
	d.await(1, "withdrawn")
}
