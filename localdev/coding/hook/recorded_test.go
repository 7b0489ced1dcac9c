package hook_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// recording plays what a real client sent its hooks, and wrote meanwhile to its transcripts.
// The folders under testdata/recorded hold both, without the lines and fields that Perch does not read.
type recording struct {
	*replay
	hook   string
	events []string
	// alsoProject gives each event to the project's hook too.
	alsoProject bool
	// unwritten has the lines that each transcript is still to get.
	unwritten map[string][]string
}

var recordedTime = regexp.MustCompile(`"timestamp":"([^"]+)"`)

// newRecording takes the name of a recording, which begins with its client's, and the client's arguments.
func newRecording(t *testing.T, name string, args ...string) *recording {
	client, _, _ := strings.Cut(name, "-")
	r := &recording{replay: newReplay(t), hook: client, unwritten: map[string][]string{}}
	r.parent = append([]string{"/usr/bin/" + client}, args...)
	lines := func(file string) []string {
		data, _ := os.ReadFile(filepath.Join("testdata", "recorded", name, file)) // not every client has every file
		return slices.Collect(strings.Lines(strings.ReplaceAll(string(data), "/home/ann", r.machine.Home)))
	}
	r.events = lines("events.jsonl")
	var first struct {
		Session    string `json:"session_id"`
		Transcript string `json:"transcript_path"`
	}
	apptest.Must(0, json.Unmarshal([]byte(r.events[0]), &first))
	switch client {
	case "copilot":
		r.hook = "vscode"
		r.machine.Env = append(r.machine.Env, "COPILOT_PROJECT_DIR=/src/shop")
		r.unwritten[filepath.Join(r.machine.Home, ".copilot", "session-state", first.Session, "events.jsonl")] = lines("transcript.jsonl")
	case "gemini":
		r.unwritten[first.Transcript] = lines("transcript.jsonl")
		r.unwritten[filepath.Join(filepath.Dir(first.Transcript), first.Session, "subagent.jsonl")] = lines("subagent.jsonl")
	}
	return r
}

// writeUntil gives the transcripts their lines up to a recorded time. The lines get the test's time in place of their own.
func (r *recording) writeUntil(at string) {
	for path, lines := range r.unwritten {
		written, _ := os.ReadFile(path) // empty at first
		for len(lines) > 0 {
			stamp := recordedTime.FindStringSubmatch(lines[0])
			if stamp != nil && stamp[1] > at {
				break
			}
			written = append(written, recordedTime.ReplaceAllString(lines[0], `"timestamp":"`+r.Clock.Now().Format(time.RFC3339Nano)+`"`)...)
			lines = lines[1:]
		}
		r.unwritten[path] = lines
		r.machine.Write(path, string(written))
	}
}

// playBefore plays the events up to the next that holds all the texts, or all that are left.
func (r *recording) playBefore(texts ...string) {
	r.T.Helper()
	holds := func(event string) bool {
		return len(texts) > 0 && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event, text) })
	}
	for len(r.events) > 0 {
		if stamp := recordedTime.FindStringSubmatch(r.events[0]); stamp != nil {
			r.writeUntil(stamp[1])
		}
		if holds(r.events[0]) {
			r.follow()
			return
		}
		r.playNext()
	}
	if len(texts) > 0 {
		r.T.Fatalf("no event holds %q", texts)
	}
	r.writeUntil("9999")
	r.follow()
}

func (r *recording) playNext() string {
	r.T.Helper()
	reply := r.spool(r.hook, r.events[0])
	if r.alsoProject {
		project := r.invocation(r.hook)
		project.Args = []string{"--project"}
		apptest.Must(0, r.store.Handle(project, strings.NewReader(r.events[0]), io.Discard))
	}
	r.events = r.events[1:]
	r.deliver()
	return strings.TrimSpace(reply)
}

func (r *recording) onlyRun() v1.Run {
	r.T.Helper()
	all := apptest.Get[[]v1.Run](r.Perch, agentPath(r.Perch, "shop")+"/runs")
	if len(all) != 1 {
		r.T.Fatalf("want one run, got %+v", all)
	}
	return all[0]
}

func (r *recording) expectHealth(want string) {
	r.T.Helper()
	r.expect(r.onlyRun().RunID + " " + want)
}

// Each session ran a command, a failing one, a failing read, three tools of a server named perch, and a subagent with one command.
func TestRecordedSessionsAreOneRunWithEachCallAndToken(t *testing.T) {
	for name, c := range map[string]struct {
		program string
		calls   []string
	}{
		"gemini-work": {"gemini-cli", []string{
			"run_shell_command(echo) success", "run_shell_command(ls) error", "read_file(nope.txt) error",
			"mcp_perch_tracker__get_issue() success", "mcp_perch_bad_tool() error",
			"run_shell_command(echo) success", "complete_task() success", "invoke_agent() success",
		}},
		"opencode-work": {"opencode", []string{
			"bash(echo) success", "bash(ls) error", "read(nope.txt) error", "perch_tracker__get_issue() success", "perch_bad_tool() error",
			"bash(echo) success nested", "subagent(general) success",
		}},
		"copilot-work": {"copilot-cli", []string{
			"Bash(echo) success", "Bash(ls) error", "Read(nope.txt) error", "perch-tracker__get_issue() success", "perch-bad_tool() error",
			"Bash(echo) success nested", "subagent(general-purpose) success",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRecording(t, name, "-p", "Do the task")
			r.alsoProject = true
			r.playBefore()
			run := r.onlyRun()
			if run.Client != c.program || run.Interactive || run.Outcome != "succeeded" {
				t.Errorf("the run is %+v", run)
			}
			// What each of the clients itself counted.
			if u := run.Usage; u.InputTokens != 10000 || u.CacheReadTokens != 2000 || u.OutputTokens != 500 {
				t.Errorf("the usage is %+v", u)
			}
			var got []string
			for _, call := range calls(r.Perch, "shop") {
				line := fmt.Sprintf("%s(%s) %s", call.ToolName, *cmp.Or(call.InputSummary, new("")), call.Status)
				if call.ParentSpanID != nil {
					line += " nested"
				}
				got = append(got, line)
			}
			if !slices.Equal(got, c.calls) {
				t.Errorf("the calls are\n%q, want\n%q", got, c.calls)
			}
		})
	}
}

func TestRecordedRefusalsOfTheModelFailTheRun(t *testing.T) {
	for _, name := range []string{"gemini-refused", "opencode-refused", "copilot-refused"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRecording(t, name, "--prompt=Go")
			r.playBefore()
			if run := r.onlyRun(); run.Outcome != "failed" || !strings.Contains(run.Failure, "in an error") {
				t.Errorf("the run is %+v", run)
			}
		})
	}
}

// The person allowed one command and pressed Esc at the second. Their next prompt met an error.
func TestGeminiAtATerminal(t *testing.T) {
	r := newRecording(t, "gemini-terminal", "--acp")
	r.playBefore("AfterTool")
	r.expectHealth("waiting/permission")
	r.playBefore("BeforeAgent")
	r.expectHealth("waiting/turn")

	r.stop(`{}`)
	if reply := r.playNext() + r.playNext(); reply != "{}{}" {
		t.Errorf("after a typed prompt, the hook answered %s", reply)
	}
	r.playBefore("SessionEnd")
	r.expectHealth("failed")
	if !r.onlyRun().Interactive {
		t.Error("the run is unattended")
	}
}

// The person allowed one command, refused the second and left.
func TestOpencodeAtATerminal(t *testing.T) {
	r := newRecording(t, "opencode-terminal")
	r.playBefore("permission.replied")
	r.expectHealth("waiting/permission")
	r.playNext()
	r.expectHealth("working")
	r.playBefore(`"exit"`, `"data":{}`)
	r.expectHealth("waiting/turn")
	r.playBefore()
	if run := r.onlyRun(); run.Outcome != "succeeded" || !run.Interactive {
		t.Errorf("the run is %+v", run)
	}
}

func TestAStopHoldsEachClientBack(t *testing.T) {
	for _, c := range []struct{ recording, event, reply string }{
		{"gemini-work", "BeforeTool", `{"continue":false,"stopReason":"This run was stopped`},
		{"gemini-work", "BeforeModel", `{"continue":false,`},
		{"gemini-work", "AfterAgent", `{"continue":false,`},
		{"opencode-work", "tool.execute.before", `{"stop":"This run was stopped`},
		{"opencode-work", "chat.params", `{"stop":`},
		{"opencode-terminal", "shell.env", `{"stop":`}, // approved after the stop
		{"copilot-work", `"tool_name":"Read"`, `"permissionDecision":"deny"`},
		{"copilot-work", "permissionRequest", `"interrupt":true`},
		{"copilot-nested", "echo low", `{"modifiedArgs":{"command":"exit 1"`}, // of a subagent's subagent
	} {
		t.Run(c.recording+" "+c.event, func(t *testing.T) {
			t.Parallel()
			r := newRecording(t, c.recording, "-p", "Go")
			r.playBefore(c.event)
			r.stop(`{}`)
			if reply := r.playNext(); !strings.Contains(reply, c.reply) {
				t.Errorf("the hook answered %s", reply)
			}
			r.expectHealth("done")
		})
	}
}
