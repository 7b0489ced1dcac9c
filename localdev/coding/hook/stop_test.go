package hook_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/localdev/coding/hook"
	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// stoppedSession has the session s1 in mid-turn, and stopped, of which no report has brought it news.
func stoppedSession(t *testing.T, client string) *replay {
	r := newReplay(t)
	r.spool(client, claudeEvent("s1", "UserPromptSubmit", ""))
	r.deliver()
	r.stop(`{"reason": "Wrong branch"}`)
	return r
}

func (r *replay) refuses(client string) bool {
	r.T.Helper()
	return strings.Contains(r.spool(client, claudeEvent("s1", "PreToolUse", bash("", "ls"))), `"deny"`)
}

// askThrough handles an event with ask in the place of Perch.
func (r *replay) askThrough(ask hook.Ask, event string) (answer string) {
	in := r.invocation("claude")
	read := in.Settings
	in.Settings = func(dir string) (hook.Settings, error) {
		settings, err := read(dir)
		settings.Ask = ask
		return settings, err
	}
	var reply strings.Builder
	if err := r.store.Handle(in, strings.NewReader(event), &reply); err != nil {
		r.T.Error(err)
	}
	return reply.String()
}

func TestEightCallsAtOnceAfterAStopAreAllRefused(t *testing.T) {
	r := stoppedSession(t, "claude")
	var hooks sync.WaitGroup
	for i := range 8 {
		hooks.Go(func() {
			answer, err := r.handle("claude", strings.NewReader(claudeEvent("s1", "PreToolUse", bash(fmt.Sprint("t", i), "ls"))))
			if err != nil || !strings.Contains(answer, `"continue":false`) || !strings.Contains(answer, `"deny"`) {
				t.Errorf("call %d got %q, %v", i, answer, err)
			}
		})
	}
	hooks.Wait()
	r.deliver()
	r.expect("s1 done")
}

func TestOnlyATypedPromptLiftsAStop(t *testing.T) {
	r := newReplay(t)
	r.claude("s1", "UserPromptSubmit", "")
	r.claude("s1", "PreToolUse", `, "tool_name": "CronCreate", "tool_input": {"prompt": "Check the build"}`)
	r.claude("s1", "Stop", `, "session_crons": [{"prompt": "Look at the queue"}]`)
	r.stop("{}")
	for _, prompt := range []string{
		`"<task-notification>\n<task-id>a1</task-id>"`, `"<teammate-message from=\"x\">Go on"`, `"Check the build"`, `"Look at the queue"`, `"Go on", "agent_id": "c1"`,
	} {
		if answer := r.claude("s1", "UserPromptSubmit", `, "prompt": `+prompt); !strings.Contains(answer, `"continue":false`) || !r.refuses("claude") {
			t.Fatalf("%s got %q, and lifted the stop", prompt, answer)
		}
	}
	r.deliver()
	// The call comes before the prompt's report has reached Perch.
	if answer := r.spool("claude", claudeEvent("s1", "UserPromptSubmit", `, "prompt": "<div> is broken"`)); answer != "" || r.refuses("claude") {
		t.Fatalf("a typed prompt got %q, and lifted nothing", answer)
	}
	r.deliver()
	r.expect("s1 working")
	r.stop("{}")
	if !r.refuses("claude") {
		t.Error("the prompt lifted a later stop too")
	}
}

func TestNoPromptLiftsABudgetsStopOrThatOfAnUnattendedRun(t *testing.T) {
	for name, prepare := range map[string]func(*replay){
		"budget": func(r *replay) {
			r.claude("s1", "UserPromptSubmit", "")
			apptest.Must(r.Fleet.RequestStop(t.Context(), access.System(access.DefaultWorkspace, "a rule"), fleet.Stop{AgentID: r.Register("shop"), Budget: true}))
		},
		"unattended": func(r *replay) {
			r.machine.Env = append(r.machine.Env, "CLAUDE_CODE_SESSION_ATTENDED=0")
			r.claude("s1", "UserPromptSubmit", "")
			r.stop("{}")
		},
	} {
		r := newReplay(t)
		prepare(r)
		if answer := r.claude("s1", "UserPromptSubmit", `, "prompt": "Go on"`); !strings.Contains(answer, "holds until it is cancelled") || !r.refuses("claude") {
			t.Errorf("%s: the prompt got %q", name, answer)
		}
		r.expect("s1 done")
		r.Do(r.Admin, "DELETE "+agentPath(r.Perch, "shop")+"/stop?run_id=s1", nil).Expect(200)
		if r.refuses("claude") {
			t.Errorf("%s: refused after the stop was cancelled", name)
		}
		r.deliver()
		r.expect("s1 working")
	}
}

func TestCodexIsNeverToldToContinueAboutACall(t *testing.T) {
	r := stoppedSession(t, "codex")
	for event, want := range map[string]string{"PreToolUse": `"permissionDecision":"deny"`, "PermissionRequest": `"behavior":"deny"`} {
		answer := r.spool("codex", claudeEvent("s1", event, bash("t1", "ls")))
		if !strings.Contains(answer, want) || strings.Contains(answer, `"continue"`) || strings.Contains(answer, "stopReason") || strings.Contains(answer, "interrupt") {
			t.Errorf("%s got %s", event, answer)
		}
	}
}

func TestWithoutAnAnswerAHookGoesByWhatItLastHeard(t *testing.T) {
	r := stoppedSession(t, "claude")
	r.refuses("claude")
	for name, ask := range map[string]hook.Ask{
		"down":     func(context.Context, string, string) (v1.Signal, error) { return v1.Signal{}, errors.New("refused") },
		"nonsense": func(context.Context, string, string) (v1.Signal, error) { return v1.Signal{}, nil },
	} {
		if answer := r.askThrough(ask, claudeEvent("s1", "PreToolUse", bash("", "ls"))); !strings.Contains(answer, "Wrong branch") {
			t.Errorf("with Perch %s, a stopped call got %q", name, answer)
		}
		if answer := r.askThrough(ask, claudeEvent("s2", "PreToolUse", bash("", "ls"))); answer != "" {
			t.Errorf("with Perch %s, another session's call got %q", name, answer)
		}
	}
}

func TestAnOutageDelaysOneCallInThirtySeconds(t *testing.T) {
	r := newReplay(t)
	r.machine.Env = append(r.machine.Env, "CLAUDE_PID=1")
	r.claude("s1", "UserPromptSubmit", "")
	r.store.GiveUpAfter(time.Minute, 150*time.Millisecond)
	var waited atomic.Int32
	mute := func(ctx context.Context, _, _ string) (v1.Signal, error) {
		waited.Add(1)
		<-ctx.Done()
		return v1.Signal{}, ctx.Err()
	}
	for _, c := range []struct {
		after       time.Duration
		calls, want int32
	}{{0, 1, 1}, {29 * time.Second, 8, 1}, {time.Second, 8, 2}, {29 * time.Second, 8, 2}} {
		r.Clock.Add(c.after)
		var hooks sync.WaitGroup
		for range c.calls {
			hooks.Go(func() { r.askThrough(mute, claudeEvent("s1", "PreToolUse", bash("", "ls"))) })
		}
		hooks.Wait()
		if waited.Load() != c.want {
			t.Fatalf("%d calls have waited, want %d", waited.Load(), c.want)
		}
	}

	// Meanwhile the sender, which can wait, keeps asking.
	r.deliver()
	r.stop("{}")
	r.follow()
	if answer := r.askThrough(mute, claudeEvent("s1", "PreToolUse", bash("", "ls"))); !strings.Contains(answer, "deny") {
		t.Errorf("during the pause, a stopped call got %q", answer)
	}
}

func TestAMistakeInAProjectsSettingsHidesNoStop(t *testing.T) {
	r := newReplay(t)
	r.machine.Env = append(r.machine.Env, "PERCH_URL=", "PERCH_API_KEY=")
	r.machine.Settings(fmt.Sprintf("url: %s\napi_key: %s\n", r.URL, r.Agent))
	r.promptIn("shop", "s1")
	r.stop("{}")
	r.machine.Write(r.machine.Home+"/shop/.perch/settings.yml", "agent: [")
	if answer, err := r.handle("codex", strings.NewReader(claudeEvent("s1", "PreToolUse", bash("", "ls")))); err == nil || !strings.Contains(answer, "deny") {
		t.Errorf("got %q, %v", answer, err)
	}
}
