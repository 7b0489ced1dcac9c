package hook_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"perch/localdev/coding/hook"
	"perch/localdev/coding/setup"
	"perch/localdev/perchtest"
)

func TestPromptsInputAndOutputStayOnTheMachine(t *testing.T) {
	r := newReplay(t)
	r.machine.Write(".perch/settings.yml", "hooks: {record_prompts: true, record_output: true}\nagent: shop\n") // which a project cannot do
	const command = "TOKEN=CANARYWORD curl -H CANARYWORD"
	for _, event := range [][2]string{
		{"UserPromptSubmit", `, "prompt": "CANARYWORD"`},
		{"PreToolUse", bash("t1", command)},
		{"PermissionRequest", bash("", command)},
		{"Notification", `, "message": "CANARYWORD"`},
		{"PostToolUse", bash("t1", command) + `, "tool_response": "CANARYWORD` + strings.Repeat("z", 8<<20) + `"`},
		{"PostToolUseFailure", `, "tool_name": "mcp__db__query", "tool_input": {"sql": "CANARYWORD"}, "error": "CANARYWORD"`},
		{"StopFailure", `, "error": "CANARYWORD", "last_assistant_message": "CANARYWORD"`},
	} {
		r.spool("claude", strings.Replace(claudeEvent("s1", event[0], event[1]), "/src/shop", r.machine.Project, 1))
	}
	stored := filesUnder(t, r.machine.Dirs.State)
	r.deliver()
	r.expectCalls("Bash(curl) success 3000ms", "mcp__db__query error")
	if strings.Contains(stored+r.history("shop"), "CANARYWORD") || len(stored) > 8<<10 {
		t.Errorf("too much was kept:\n%.9000s\n%.9000s", stored, r.history("shop"))
	}
}

func TestPromptsAndOutputAreOptInRedactedAndCut(t *testing.T) {
	r := newReplay(t)
	r.machine.Settings("hooks: {record_prompts: true, record_output: true}\n")
	secret := "ghp_" + strings.Repeat("a1B2", 9)
	r.spool("claude", claudeEvent("s1", "UserPromptSubmit", `, "prompt": "Deploy with `+secret+`"`))
	r.spool("claude", claudeEvent("s1", "PostToolUse", bash("t1", "ls")+`, "tool_response": "`+strings.Repeat("é ", 9000)+`"`))
	stored := filesUnder(t, r.machine.Dirs.State)
	r.deliver()
	if history := r.history("shop"); !strings.Contains(history, "Deploy with") || !strings.Contains(history, "… [cut]") || strings.Contains(stored+history, secret) {
		t.Errorf("got %.600s", history)
	}
}

func TestOnlyTheProgramOfACommandIsKept(t *testing.T) {
	r := newReplay(t)
	var want []string
	for i, c := range [][2]string{
		{"/usr/bin/git commit -m secret", "Bash(git)"},
		{`cd "my app" && KEY='a b' ./run.sh --pass x`, "Bash(run.sh)"},
		{"ls|wc", "Bash(ls)"},
		{"PASSWORD=hunter2", "Bash"},
		{`PASSWORD=a\ hunter2 make`, "Bash"},
		{"KEY=$(cat hunter2 ) make", "Bash"},
		{"# hunter2\nmake", "Bash"},
	} {
		r.spool("claude", claudeEvent("s1", "PostToolUse", bash(fmt.Sprint("t", i), c[0])))
		want = append(want, c[1]+" success")
	}
	r.deliver()
	r.expectCalls(want...)
}

func TestRepeatedCommandIsALoopThoughOnlyItsHashIsSent(t *testing.T) {
	r := newReplay(t)
	for i := range 5 {
		r.claude("same", "PostToolUseFailure", fmt.Sprintf(`, "tool_name": "Bash", "tool_input": {"command": "make a", "description": "Try %d"}`, i))
		r.claude("varied", "PostToolUseFailure", bash("", fmt.Sprint("make ", i)))
	}
	r.expect("same looping, varied working")
}

// No input panics the hook, or makes it print anything that a client could take for an approval.
func FuzzHandle(f *testing.F) {
	for _, seed := range []string{
		claudeEvent("s1", "PreToolUse", bash("t1", "cd a && X=1 make")), claudeEvent("s1", "PostToolUse", `, "tool_name": "mcp__a__b", "duration_ms": 1e300`),
		"\ufeff" + `{"hook_event_name": "preToolUse", "conversation_id": "../c", "workspace_roots": [""], "tool_input": "{\"file_path\": 1}"}`,
		`{"hook_event_name": "SessionEnd", "session_id": 4}`, "[]", "null", "\xff\xfe{\x00", "",
	} {
		f.Add([]byte(seed))
	}
	m := perchtest.New(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		var answer strings.Builder
		store := hook.OpenAt(t.TempDir(), time.Now)
		err := store.Handle(setup.HookInvocation("claude", m.Dirs, m.Getenv), bytes.NewReader(input), &answer)
		if answer.Len() > 0 && answer.String() != "{}\n" {
			t.Fatalf("printed %q", answer.String())
		}
		if err == nil && bytes.Contains(bytes.ToLower(input), []byte("sessionend")) {
			return // of a session that never began
		}
		if !store.NeedsSender(hook.Destination(m.Getenv)) && (err == nil || !strings.Contains(store.Summary(), "1 unreadable")) {
			t.Fatalf("neither spooled nor counted: %v", err)
		}
		if err == nil {
			for line := range strings.Lines(strings.TrimSpace(filesUnder(t, store.SpoolDir(hook.Destination(m.Getenv))))) {
				if !json.Valid([]byte(line)) {
					t.Fatalf("spooled %q", line)
				}
			}
		}
	})
}
