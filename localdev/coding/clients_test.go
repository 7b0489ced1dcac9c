package coding

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

func inputOf(t testing.TB, object string, env map[string]string) Input {
	in := Input{Getenv: func(name string) string { return env[name] }}
	if err := json.Unmarshal([]byte(object), &in.Fields); err != nil {
		t.Fatal(err)
	}
	return in
}

func TestHeadlessIsToldByTheClientsProcess(t *testing.T) {
	shell := Process{Args: []string{"bash", "-c", "/opt/perch hook gemini; exit 0"}}
	for _, c := range []struct {
		line               string
		terminal, headless bool
	}{
		{"node --max-old-space-size=4096 /usr/bin/gemini -p hello", true, true},
		{"gemini --prompt=hello", true, true},
		{"gemini", false, true}, // the prompt is piped in
		{"gemini hello", true, false},
		{"gemini --prompt-interactive hello", true, false},
		{"gemini --acp", false, false},
		{"python3 -p run.py gemini", false, false},
	} {
		in := Input{Ancestors: func() []Process { return []Process{shell, {Args: strings.Fields(c.line), Terminal: c.terminal}} }}
		if geminiProgram.headless(in) != c.headless {
			t.Errorf("%+v", c)
		}
	}
}

func TestOnlyAClientThatServesNoEditorMayBeEnded(t *testing.T) {
	for line, want := range map[string]Instance{
		"node /usr/bin/gemini": {PID: 7, ExitsOnInterrupt: true},
		"gemini --acp":         {},
		"python3 run.py":       {},
	} {
		in := Input{Ancestors: func() []Process { return []Process{{PID: 7, Args: strings.Fields(line), Terminal: true}} }}
		if got := geminiProgram.instance(in); got != want {
			t.Errorf("%s is %+v", line, got)
		}
	}
}

func TestCopilotsMachineMadePromptsAreNotTyped(t *testing.T) {
	const (
		turnStart = `{"type":"assistant.turn_start","data":{}}` + "\n"
		turnEnd   = turnStart + `{"type":"assistant.turn_end","data":{}}` + "\n"
		hookStart = turnEnd + `{"type":"hook.start","data":{"hookType":"agentStop"}}` + "\n"
		ended     = hookStart + `{"type":"hook.end","data":{"hookType":"agentStop","success":true}}` + "\n"
		blocked   = hookStart + `{"type":"hook.end","data":{"hookType":"agentStop","output":{"decision":"block","reason":"keep going"}}}` + "\n"
		subagent  = `{"type":"assistant.turn_start","data":{},"agentId":"a1"}` + "\n"
	)
	for name, c := range map[string]struct {
		transcript, prompt string
		typed              bool
	}{
		"the first":                    {"", "hello", true},
		"after a turn":                 {ended, "keep going", true},
		"after a stop ended a turn":    {turnEnd, "keep going", true},
		"beside a background subagent": {ended + subagent, "keep going", true},
		"of a hook":                    {blocked, "keep going", false},
		"of a hook not yet written":    {hookStart, "keep going", false},
		"of a turn not yet written":    {ended + turnStart, "keep going", false},
		"of autopilot":                 {ended, "You have not yet marked the task as complete using the task_complete tool.", false},
		"of a schedule":                {ended, "[Scheduled prompt #1]\nping", false},
	} {
		home := t.TempDir()
		path := filepath.Join(home, "session-state", "s1", "events.jsonl")
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(c.transcript), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
		event := `{"hook_event_name": "UserPromptSubmit", "session_id": "s1", "prompt": ` + string(text.MustJSON(c.prompt)) + "}"
		if readCopilot(inputOf(t, event, map[string]string{"COPILOT_HOME": home})).Typed != c.typed {
			t.Errorf("%s: want typed %v", name, c.typed)
		}
	}
}

func TestOpencodesOwnPromptsAreNotTyped(t *testing.T) {
	for parts, typed := range map[string]bool{
		`[{"type": "text", "text": "Background task completed", "synthetic": true}]`:                     false,
		`[{"type": "text", "text": "Look"}, {"type": "text", "text": "Called Read", "synthetic": true}]`: true,
	} {
		if e := readOpencode(inputOf(t, `{"event": "chat.message", "session": "s1", "data": {"parts": `+parts+`}}`, nil)); e.Kind != Prompt || e.Typed != typed {
			t.Errorf("%s gave %+v", parts, e)
		}
	}
}

func TestACommandsOutcomeIsNotReadFromItsOutput(t *testing.T) {
	copilotCall := func(result string) Call {
		return readCopilot(inputOf(t, `{"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_result": {"text_result_for_llm": "`+result+`"}}`, nil)).Call
	}
	geminiCall := func(result string) Call {
		return readGemini(inputOf(t, `{"hook_event_name": "AfterTool", "tool_name": "run_shell_command", "tool_response": {"llmContent": "`+result+`"}}`, nil)).Call
	}
	for _, c := range []struct {
		call Call
		want vocab.CallStatus
	}{
		{copilotCall(`<exited with exit code 1>\n<shellId: 0 completed with exit code 0>`), vocab.CallSuccess},
		{copilotCall(`<command started in background with shellId: 0>`), vocab.CallUnknown},
		{geminiCall(`Output: log\nExit Code: 1\nretried\nProcess Group PGID: 7`), vocab.CallSuccess},
		{geminiCall(`Output: (empty)\nSignal: 9\nProcess Group PGID: 7`), vocab.CallError},
	} {
		if c.call.Outcome != c.want {
			t.Errorf("%s is %q, want %q", c.call.Output, c.call.Outcome, c.want)
		}
	}
}

// These events are as Cursor's documentation gives them.
func TestCursorsSubagentsAndSessionEnds(t *testing.T) {
	read := func(name, more string) Event {
		return readCursor(inputOf(t, `{"conversation_id": "c1", "hook_event_name": "`+name+`", `+more+`}`, nil))
	}
	start := read("subagentStart", `"subagent_id": "a1", "subagent_type": "explore", "task": "Find it", "parent_conversation_id": "c1"`)
	end := read("subagentStop", `"subagent_type": "explore", "task": "Find it", "status": "error", "duration_ms": 5`)
	other := read("subagentStop", `"subagent_type": "explore", "task": "Another", "status": "completed"`)
	if start.Subagent == "" || end.Subagent != start.Subagent || !end.Failed || other.Subagent == start.Subagent || other.Failed {
		t.Errorf("got %+v, %+v and %+v", start, end, other)
	}
	if !read("sessionEnd", `"reason": "error", "final_status": "failed"`).Failed || read("sessionEnd", `"reason": "user_close", "final_status": "completed"`).Failed {
		t.Error("a session's end does not go by its reason")
	}
}

func FuzzEveryClientReadsAnyInput(f *testing.F) {
	paths, _ := filepath.Glob("hook/testdata/recorded/*-work/*.jsonl")
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		for line := range strings.Lines(string(data)) {
			f.Add([]byte(line))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in := Input{Fields: fieldsOf(data), Getenv: func(string) string { return "" }}
		for _, name := range HookNames() {
			client := Named(name)
			e := client.Read(in)
			if reply := client.Reply(e, Verdict{}); strings.Contains(string(reply), "allow") || reply != nil && !json.Valid(reply) {
				t.Errorf("%s answered %s", name, reply)
			}
			client.ReadLine(data, &Memo{})
		}
	})
}
