package hook_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"perch/localdev/coding/hook"
	"perch/localdev/coding/setup"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestClaudeSessionFromStartToEnd(t *testing.T) {
	r := newReplay(t)
	const edit = `, "tool_name": "Edit", "tool_input": {"file_path": "/src/shop/cart/total.go", "old_string": "a", "new_string": "b"}`
	const child = `, "agent_id": "c1", "agent_type": "Explore"`
	for _, step := range []struct{ event, more, want string }{
		{"SessionStart", `, "source": "startup"`, "waiting/turn"},
		{"UserPromptSubmit", `, "prompt": "Fix the total"`, "working"},
		{"PreToolUse", edit + `, "tool_use_id": "t1"`, "working"},
		{"PermissionRequest", edit, "waiting/permission"},
		{"Notification", `, "notification_type": "permission_prompt"`, "waiting/permission"},
		{"PostToolUse", edit + `, "tool_use_id": "t1", "tool_response": {"success": true}, "duration_ms": 12`, "working"},
		{"SubagentStart", child, "working"},
		{"PreToolUse", child + bash("t2", "go test ./..."), "working"},
		{"PostToolUseFailure", child + bash("t2", "go test ./...") + `, "error": "exit 1"`, "working"},
		{"SubagentStop", child, "working"},
		{"SessionStart", `, "source": "compact"`, "working"},
		{"AnEventOfNextMonth", `, "source": 7`, "working"},
		{"Stop", `, "stop_hook_active": false`, "waiting/turn"},
		{"PostToolUse", bash("t3", "ls"), "waiting/turn"}, // a hook in the background, which came late
		{"UserPromptSubmit", "", "working"},
		{"StopFailure", `, "error": "rate_limit"`, "failed"},
		{"Notification", `, "notification_type": "idle_prompt"`, "failed"},
		{"UserPromptSubmit", "", "working"},
		{"Notification", `, "notification_type": "idle_prompt"`, "waiting/turn"},
		{"SessionEnd", `, "reason": "prompt_input_exit"`, "done"},
		{"SubagentStop", `, "agent_id": "c2"`, "done"},
		{"SessionStart", `, "source": "resume"`, "waiting/turn"},
	} {
		if answer := r.claude("s1", step.event, step.more); answer != "" {
			t.Fatalf("%s printed %q", step.event, answer)
		}
		r.expect("s1 " + step.want)
	}
	r.expectCalls("Edit(cart/total.go) success 12ms", "Bash(go) error 1000ms under c1", "subagent(Explore) success 3000ms", "Bash(ls) success")
	if span := calls(r.Perch, "shop")[2].SpanID; span != "c1" {
		t.Errorf("the subagent's span is %q", span)
	}
	r.Do(r.Admin, "GET /errors", nil).Expect(200, "The turn ended in an error: rate_limit")
}

func TestEachClientsEventsAreReadAndItsCallsDenied(t *testing.T) {
	const cursor = `{"conversation_id": "s1", "generation_id": "g", "cursor_version": "2.4", "workspace_roots": ["/src/shop"], "cwd": "/tmp", "hook_event_name": `
	const code = `{"timestamp": "2026-02-09T10:30:00Z", "cwd": "C:\\src\\shop", "sessionId": "s1", "hookEventName": `
	const shell, terminal = `, "tool_name": "Shell", "tool_use_id": "t1", "tool_input": {"command": "npm test"}`, `, "tool_name": "run_in_terminal", "tool_use_id": "t1", "tool_input": {"command": "npm test"}`
	const reason = `This run was stopped in Perch: \"Wrong branch\". Do not try other tools: tell the user, whose next prompt lets you go on.`
	const denial = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"` + reason + `"}}` + "\n"
	const endTurn = `{"continue":false,"stopReason":"` + reason + `",`
	for name, c := range map[string]struct{ prompt, before, after, stop, call, consent, denial string }{
		"claude": {
			claudeEvent("s1", "UserPromptSubmit", ""), claudeEvent("s1", "PreToolUse", bash("t1", "npm test")),
			claudeEvent("s1", "PostToolUse", bash("t1", "npm test")+`, "tool_response": {"stdout": "ok"}`), claudeEvent("s1", "Stop", ""),
			"Bash(npm) success 1000ms", "", endTurn + denial[1:],
		},
		"codex": {
			claudeEvent("s1", "UserPromptSubmit", `, "turn_id": "1"`), claudeEvent("s1", "PreToolUse", bash("t1", "npm test")),
			claudeEvent("s1", "PostToolUse", bash("t1", "npm test")+`, "tool_response": "ok", "transcript_path": null`), claudeEvent("s1", "Stop", ""),
			"Bash(npm) unknown 1000ms", "", denial,
		},
		"cursor": {
			cursor + `"beforeSubmitPrompt", "prompt": "Go"}`, cursor + `"preToolUse"` + shell + "}",
			cursor + `"postToolUseFailure"` + shell + `, "error_message": "Timed out", "failure_type": "timeout", "duration": 5000}`, cursor + `"stop", "status": "completed"}`,
			"Shell(npm) timeout 5000ms", "{}\n", `{"permission":"deny","user_message":"` + reason + `","agent_message":"` + reason + `"}` + "\n",
		},
		"vscode": {
			code + `"UserPromptSubmit"}`, code + `"PreToolUse"` + terminal + "}", code + `"PostToolUse"` + terminal + `, "tool_response": "ok"}`, code + `"Stop"}`,
			"run_in_terminal(npm) unknown 1000ms", "", `{"continue":false,"stopReason":"` + reason + `",` + denial[1:],
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplay(t)
			send := func(input, answer, want string) {
				t.Helper()
				if got := r.spool(name, input); got != answer {
					t.Fatalf("%s printed %q, want %q", input, got, answer)
				}
				r.deliver()
				r.expect("s1 " + want)
			}
			send(c.prompt, c.consent, "working")
			send(c.before, c.consent, "working")
			send(c.after, "", "working")
			r.expectCalls(c.call)
			r.stop(`{"reason": "Wrong branch"}`)

			denied := strings.Replace(c.before, "t1", "t2", 1)
			send(denied, c.denial, "done")
			send(c.stop, "", "done")
			send(denied, c.denial, "done")
			if all := calls(r.Perch, "shop"); len(all) != 2 || !all[1].Refused {
				t.Errorf("want the denied call once, got %+v", all)
			}
			send(c.prompt, c.consent, "working")
			send(c.before, c.consent, "working")
			send(c.stop, "", "waiting/turn")
		})
	}
}

func TestTwoParallelSessionsAreTwoRuns(t *testing.T) {
	r := newReplay(t)
	r.claude("s1", "UserPromptSubmit", "")
	r.claude("s2", "UserPromptSubmit", "")
	r.claude("s2", "PermissionRequest", bash("", "rm -r build"))
	r.claude("s1", "PreToolUse", bash("t1", "make"))
	r.expect("s1 working, s2 waiting/permission")

	r.Do(r.Admin, "POST "+agentPath(r.Perch, "shop")+"/stop", `{"run_id": "s1"}`).Expect(200)
	r.claude("s1", "PostToolUse", bash("t1", "make"))
	r.claude("s2", "PostToolUse", bash("t2", "rm -r build"))
	if r.claude("s1", "PreToolUse", bash("t3", "ls")) == "" || r.claude("s2", "PreToolUse", bash("t4", "ls")) != "" {
		t.Error("a stop of one session must deny its calls, and only its")
	}
}

func TestSubagentsAndOtherSessionsEndNothing(t *testing.T) {
	r := newReplay(t)
	r.claude("s1", "UserPromptSubmit", "")
	r.claude("s2", "UserPromptSubmit", "")
	r.claude("s2", "SessionEnd", "")
	r.claude("s1", "SubagentStop", `, "agent_id": "c1"`)
	r.expect("s1 working, s2 done")
	r.claude("s1", "Stop", "")
	r.claude("s1", "PreToolUse", bash("t1", "ls")+`, "agent_id": "c2"`)
	r.claude("s1", "PostToolUse", bash("t1", "ls")+`, "agent_id": "c2"`)
	r.claude("s1", "SubagentStop", `, "agent_id": "c2"`)
	r.expect("s1 waiting/turn, s2 done")
}

func TestInterruptedSessionGoesSilentAndPagesNobody(t *testing.T) {
	r := newReplay(t)
	r.Do(r.Admin, "POST /alerts", `{"name": "quiet", "condition": "agent_silent", "channel_type": "generic", "webhook_url": "`+apptest.Down(t)+`"}`).Expect(201)
	r.claude("s3", "UserPromptSubmit", "")
	r.claude("s3", "PreToolUse", bash("t1", "make"))
	lastSeen := r.Clock.Now()
	r.Advance(45 * time.Minute)
	r.expect("s3 silent")
	if run := apptest.Get[[]v1.Run](r.Perch, agentPath(r.Perch, "shop")+"/runs")[0]; !run.LastSeenAt.Equal(lastSeen) {
		t.Errorf("last seen at %v, want %v", run.LastSeenAt, lastSeen)
	}
	if sent := apptest.Get[[]rest.Delivery](r.Perch, "/alerts/history"); len(sent) > 0 {
		t.Errorf("a session with a person at it paged: %+v", sent)
	}
	r.claude("s3", "PreToolUse", bash("t2", "ls"))
	r.expect("s3 working")
}

func TestCancelledStopAllowsCallsAgain(t *testing.T) {
	r := newReplay(t)
	r.claude("s1", "UserPromptSubmit", "")
	stop := agentPath(r.Perch, "shop") + "/stop"
	r.Do(r.Admin, "POST "+stop, "{}").Expect(200)
	r.claude("s1", "PreToolUse", bash("t1", "ls"))
	r.Do(r.Admin, "DELETE "+stop, nil).Expect(200)
	r.claude("s1", "PostToolUse", bash("t1", "ls"))
	if answer := r.claude("s1", "PreToolUse", bash("t2", "ls")); answer != "" {
		t.Errorf("denied after the stop was cancelled: %s", answer)
	}
	r.expect("s1 working")
}

func TestCursorRunningClaudesHooksTooCountsOnce(t *testing.T) {
	r := newReplay(t)
	for _, event := range []string{`"beforeSubmitPrompt"`, `"preToolUse", "tool_name": "Read"`, `"postToolUse", "tool_name": "Read", "duration": 3`} {
		for _, from := range []string{"cursor", "claude"} {
			r.spool(from, `{"conversation_id": "s1", "workspace_roots": ["/src/shop"], "hook_event_name": `+event+"}")
		}
	}
	r.deliver()
	r.expectCalls("Read success 3ms")
}

func TestSessionIsNamedAfterItsProject(t *testing.T) {
	r := newReplay(t)
	r.spool("cursor", "\ufeff\ufeff"+`{"hook_event_name":"stop","conversation_id":"c9","workspace_roots":[]}`)
	r.machine.Env = append(r.machine.Env, "CLAUDE_PROJECT_DIR=/src")
	r.spool("claude", claudeEvent("below", "Stop", ""))
	r.machine.Write(".perch/settings.yml", "agent: checkout\n")
	r.spool("claude", fmt.Sprintf(`{"hook_event_name": "Stop", "session_id": "named", "cwd": %q}`, r.machine.Project))
	r.machine.Env = append(r.machine.Env, "PERCH_AGENT_NAME=nightly", "PERCH_RUN_ID=wrapped")
	for _, event := range []string{"SessionStart", "PostToolUse", "Stop", "SessionEnd"} {
		r.spool("claude", claudeEvent("inner", event, bash("t1", "ls")))
	}
	r.deliver()
	for agent, want := range map[string]string{"cursor": "c9 waiting/turn", "src": "below waiting/turn", "checkout": "named waiting/turn", "nightly": "wrapped working"} {
		if got := runs(r.Perch, agent); got != want {
			t.Errorf("%s has %q, want %q", agent, got, want)
		}
	}
}

func TestConnectorJoinsTheSessionThatMadeTheCall(t *testing.T) {
	r := newReplay(t)
	search := func(session, query string) string {
		return fmt.Sprintf(`{"conversation_id": %q, "workspace_roots": ["/src/shop"], "tool_name": "MCP:search_embeddings", "tool_input": "{\"top_k\": 2, \"query\": \"%s\"}", "hook_event_name": `, session, query)
	}
	r.spool("cursor", search("s1", "tax")+`"preToolUse"}`)
	r.spool("cursor", search("s2", "refunds")+`"preToolUse"}`)
	call := hook.Call{Tool: "search_embeddings", Arguments: []byte(`{"query":"tax","top_k":2}`)}
	if run, ok := r.store.Join(call); !ok || run != (hook.Run{Agent: "shop", RunID: "s1"}) {
		t.Errorf("joined %+v, %v", run, ok)
	}
	if run, ok := r.store.Join(call); ok {
		t.Errorf("a call that no hook saw joined %+v", run)
	}
	r.spool("cursor", search("s1", "tax")+`"postToolUse"}`)
	r.spool("cursor", search("s2", "refunds")+`"postToolUse"}`)
	r.deliver()
	if all := calls(r.Perch, "shop"); len(all) != 1 || all[0].RunID != "s2" {
		t.Errorf("the hook must record only the call that the connector did not get: %+v", all)
	}
}

func TestConnectorFollowsItsSessionPastAClear(t *testing.T) {
	m := perchtest.New(t)
	store := hook.OpenAt(m.Dirs.State, time.Now)
	joins := func(event string, call hook.Call, want string) {
		t.Helper()
		if err := store.Handle(setup.HookInvocation("claude", m.Dirs, m.Getenv), strings.NewReader(event), io.Discard); err != nil {
			t.Fatal(err)
		}
		if run, _ := store.Join(call); run.RunID != want {
			t.Errorf("after %s: joined %q, want %q", event, run.RunID, want)
		}
	}
	stale := hook.Call{Tool: "post_status", SessionID: "old"} // the connector's environment never changes
	joins(claudeEvent("old", "SessionStart", ""), stale, "old")
	joins(claudeEvent("old", "SessionEnd", `, "reason": "clear"`), stale, "")
	joins(claudeEvent("new", "SessionStart", `, "source": "clear"`), stale, "new")
	joins(claudeEvent("other", "SessionStart", ""), stale, "") // no guess between two
	stale.ToolUseID = "t9"
	joins(claudeEvent("new", "PreToolUse", `, "tool_name": "mcp__perch__post_status", "tool_use_id": "t9", "tool_input": {"state": "running"}`), stale, "new")
}

func TestPerchsOwnToolsMakeNoLoopUnderAnyClientsName(t *testing.T) {
	for tool, want := range map[string]string{
		"MCP:check_stop_signal": "s1 working", "mcp_perch_check_stop_signal": "s1 working", "mcp__mcpolly__post_status": "s1 working",
		"MCP:list_agents": "s1 working", "MCP:search_embeddings": "s1 working",
		"MCP:get_issue": "s1 looping", "MCP:call_mcp_tool": "s1 looping", "read_document": "s1 looping",
	} {
		t.Run(tool, func(t *testing.T) {
			r := newReplay(t)
			for range 5 {
				r.spool("cursor", fmt.Sprintf(`{"conversation_id": "s1", "workspace_roots": ["/src/shop"], "hook_event_name": "postToolUse", "tool_name": %q, "tool_input": {"id": 1}}`, tool))
			}
			r.deliver()
			r.expect(want)
		})
	}
}
