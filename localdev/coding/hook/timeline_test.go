package hook_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// moment is a line of a file in testdata/timelines: what the real Claude Code or
// Codex gave a hook, or added to a transcript, or what its person did. Lines and
// fields that only hold prompts and settings are left out.
type moment struct {
	Millis     int64 `json:"ms"`
	Hook, Line json.RawMessage
	File       string
	Person     string
}

// timeline plays moments at their own times.
type timeline struct {
	*replay
	client  string
	began   time.Time
	moments []moment
	// replies has all that the hooks printed.
	replies string
}

func newTimeline(t *testing.T, name string) *timeline {
	t.Parallel()
	l := &timeline{replay: newReplay(t)}
	l.client, _, _ = strings.Cut(name, "-")
	l.began = l.Clock.Now()
	data := apptest.Must(os.ReadFile(filepath.Join("testdata", "timelines", name+".jsonl")))
	for line := range strings.Lines(strings.ReplaceAll(string(data), "/home/ann", l.machine.Home)) {
		var m moment
		apptest.Must(0, json.Unmarshal([]byte(line), &m))
		l.moments = append(l.moments, m)
	}
	return l
}

var lineTime = regexp.MustCompile(`"timestamp":"[^"]+"`)

// playBefore plays up to the next hook that holds a text, or the person's next act of that name, or else to the end.
func (l *timeline) playBefore(text string) {
	l.T.Helper()
	for first := true; len(l.moments) > 0; first, l.moments = false, l.moments[1:] {
		m := l.moments[0]
		if !first && text != "" && (m.Person == text || strings.Contains(string(m.Hook), text)) {
			break
		}
		l.Clock.Add(max(l.began.Add(time.Duration(m.Millis)*time.Millisecond).Sub(l.Clock.Now()), 0))
		if m.File != "" {
			written, _ := os.ReadFile(m.File) // empty at first
			line := lineTime.ReplaceAllString(string(m.Line), fmt.Sprintf(`"timestamp":%q`, l.Clock.Now().Format(time.RFC3339Nano)))
			l.machine.Write(m.File, string(written)+line+"\n")
		}
		if m.Hook != nil {
			l.replies += apptest.Must(l.handle(l.client, strings.NewReader(string(m.Hook))))
		}
	}
	if text != "" && len(l.moments) == 0 {
		l.T.Fatalf("no moment holds %s", text)
	}
	l.follow()
}

func (l *timeline) run() v1.Run {
	l.T.Helper()
	all := apptest.Get[[]v1.Run](l.Perch, agentPath(l.Perch, "shop")+"/runs")
	if len(all) != 1 {
		l.T.Fatalf("want one run, got %+v", all)
	}
	return all[0]
}

// expectBefore checks the run's health just before the moment that playBefore finds.
func (l *timeline) expectBefore(text, health string) {
	l.T.Helper()
	l.playBefore(text)
	l.expect(l.run().RunID + " " + health)
}

func (l *timeline) expectRows(want ...string) {
	l.T.Helper()
	var got []string
	for _, c := range calls(l.Perch, "shop") {
		row := c.ToolName + " " + string(c.Status)
		if c.ParentSpanID != nil {
			row += " nested"
		}
		got = append(got, row)
	}
	if !slices.Equal(got, want) {
		l.T.Errorf("the calls are\n%q, want\n%q", got, want)
	}
}

const promptHook, endHook = `"UserPromptSubmit"`, `"SessionEnd"`

func TestClaudeCodeHasOneRowForASubagentAndWorksWhileOneDoes(t *testing.T) {
	l := newTimeline(t, "claude-work")
	l.playBefore(`"hook_event_name":"Stop"`)
	l.expectBefore(`"PostToolUse"`, "working") // the turn has ended, and a subagent goes on
	l.expectBefore(endHook, "waiting/turn")
	l.expectRows("Bash success", "Bash error", "Bash success nested", "subagent success", "Bash success nested", "Bash success nested", "subagent success")
}

func TestASubagentsEndPromptsClaudeCodeAndLiftsNoStop(t *testing.T) {
	l := newTimeline(t, "claude-work")
	l.playBefore("<task-notification>")
	l.stop("{}")
	l.playBefore("")
	if run := l.run(); run.Outcome != "stopped" || !strings.Contains(l.replies, `"continue":false`) {
		t.Errorf("the hooks printed %q, and the run is %+v", l.replies, run)
	}
}

// Headless, neither client has a hook that lives to tell of it.
func TestABillingErrorIsWhatAHeadlessRunFailedOf(t *testing.T) {
	for name, kind := range map[string]string{"claude-billing": "billing_error", "codex-billing": "invalid_request_error"} {
		t.Run(name, func(t *testing.T) {
			l := newTimeline(t, name)
			l.playBefore("")
			if run := l.run(); run.Outcome != "failed" || run.Failure != "The turn ended in an error: "+kind {
				t.Errorf("the run is %+v", run)
			}
			l.RunJobs()
			if page := webtest.SignIn(t, apptest.Must(l.Dashboard()), l.Admin).Open("/").Says("main"); !strings.Contains(page, kind) || strings.Contains(page, "Session ended") {
				t.Errorf("the overview says %s", page)
			}
		})
	}
}

func TestClaudeCodeWaitsForItsTurnAfterEscOrARefusal(t *testing.T) {
	l := newTimeline(t, "claude-terminal")
	l.expectBefore("refuse", "waiting/permission")
	l.expectBefore(promptHook, "waiting/turn")
	l.expectBefore(promptHook, "failed")
	l.expectBefore("approve", "waiting/permission")
	l.expectBefore(promptHook, "waiting/turn") // Esc while the command ran
	l.expectBefore("refuse-sub", "waiting/permission")
	l.expectBefore(`"prompt":"Play cc-cron"`, "waiting/turn")
	if errors := apptest.Get[[]json.RawMessage](l.Perch, agentPath(l.Perch, "shop")+"/errors"); len(errors) != 1 {
		t.Errorf("the error that a hook and the transcript told of is there %d times", len(errors))
	}

	l.playBefore(promptHook) // which a schedule sends
	l.stop("{}")
	l.playBefore("")
	if run := l.run(); run.Outcome != "stopped" {
		t.Errorf("a scheduled prompt lifted the stop: %+v", run)
	}
}

// claudeStatus gives the machine a Claude Code, and returns what sets its status, as the real one writes it.
func (r *replay) claudeStatus() func(status string) {
	r.machine.Env = append(r.machine.Env, fmt.Sprint("CLAUDE_PID=", os.Getpid()))
	return func(status string) {
		r.Clock.Add(time.Second)
		const file = `{"pid":%d,"sessionId":"s1","cwd":"/src/shop","kind":"interactive","status":%q,"updatedAt":%d,"statusUpdatedAt":%[3]d}`
		path := filepath.Join(r.machine.Home, ".claude", "sessions", fmt.Sprint(os.Getpid(), ".json"))
		r.machine.Write(path, fmt.Sprintf(file, os.Getpid(), status, r.Clock.Now().UnixMilli()))
	}
}

func TestClaudeCodesStatusTellsOfAnEarlyEscAndOfAnApproval(t *testing.T) {
	r := newReplay(t)
	setStatus := r.claudeStatus()
	for _, step := range []struct{ status, event, want string }{
		{"idle", "UserPromptSubmit", "working"},
		{"idle", "", "waiting/turn"},
		{"busy", "UserPromptSubmit", "working"},
		{"busy", "PreToolUse", "working"},
		{"waiting", "PermissionRequest", "waiting/permission"},
		{"busy", "", "working"},
	} {
		setStatus(step.status)
		if step.event != "" {
			r.claude("s1", step.event, bash("t1", "make"))
		}
		r.follow()
		r.expect("s1 " + step.want)
	}
}

func TestAStopWithdrawsClaudeCodesQuestion(t *testing.T) {
	r := newReplay(t)
	setStatus := r.claudeStatus()
	question := claudeEvent("s1", "PermissionRequest", bash("", "make"))
	hold := func() string {
		var reply strings.Builder
		r.store.Hold(t.Context(), r.invocation("claude"), strings.NewReader(question), &reply)
		return reply.String()
	}
	r.claude("s1", "UserPromptSubmit", "")
	setStatus("busy")
	if reply := hold(); reply != "" {
		t.Fatalf("with no question shown, it printed %q", reply)
	}
	setStatus("waiting")
	r.claude("s1", "PermissionRequest", bash("", "make"))
	replied := make(chan string)
	go func() { replied <- hold() }()
	r.stop("{}")
	r.follow()
	if reply := <-replied; !strings.Contains(reply, `"behavior":"deny"`) || !strings.Contains(reply, `"interrupt":true`) {
		t.Errorf("it printed %q", reply)
	}
}

func TestNoSessionIsFollowedForEver(t *testing.T) {
	for name, c := range map[string]struct {
		pid, last string
		after     time.Duration
	}{
		"it has ended its turn":     {fmt.Sprint(os.Getpid()), "Stop", 3 * time.Second},
		"its client has died":       {"2147483000", "PreToolUse", 3 * time.Second},
		"its client is unknown":     {"", "PreToolUse", 20 * time.Minute},
		"its person never comes by": {fmt.Sprint(os.Getpid()), "PermissionRequest", 12 * time.Hour},
	} {
		r := newReplay(t)
		r.machine.Env = append(r.machine.Env, "CLAUDE_PID="+c.pid)
		r.claude("s1", "UserPromptSubmit", "")
		r.claude("s1", c.last, "")
		r.Clock.Add(c.after - time.Second)
		before := r.follow()
		r.Clock.Add(time.Second)
		if after := r.follow(); before != 1 || after != 0 {
			t.Errorf("%s: %d sessions were followed, and then %d", name, before, after)
		}
	}
}

func TestACommandThatBeginsNoSessionIsNoRun(t *testing.T) {
	r := newReplay(t)
	r.claude("s1", "SessionEnd", `, "reason": "other"`) // as `claude mcp list` sends
	r.expectAgentCount(0)
}

func TestCodexsTranscriptTellsItsFailuresAndTokens(t *testing.T) {
	l := newTimeline(t, "codex-work")
	l.playBefore("")
	// The fifth command failed after its call had returned, which fires no hook.
	l.expectRows("Bash success", "Bash error", "Bash success nested", "subagent success", "Bash success", "Bash error", "Bash success")
	// Codex counted nine replies for the session, and three for its subagent.
	run := l.run()
	if u := run.Usage; u.InputTokens != 12000 || u.CacheReadTokens != 2400 || u.OutputTokens != 600 || run.Interactive || run.Outcome != "succeeded" {
		t.Errorf("the run is %+v", run)
	}
}

func TestCodexsTokensCountAgainstABudget(t *testing.T) {
	l := newTimeline(t, "codex-work")
	rule := `{"name": "budget", "condition": "budget_exceeded", "max_tokens": 1000, "stop_run": true, "channel_type": "generic", "webhook_url": %q}`
	l.Do(l.Admin, "POST /alerts", fmt.Sprintf(rule, apptest.Down(t))).Expect(201)
	l.playBefore("ls /no/such")
	l.RunJobs()
	l.playBefore("mcp__perch__")
	if !strings.Contains(l.replies, `"deny"`) {
		t.Errorf("no call was refused in %+v", l.run())
	}
}

func TestAResumedCodexSessionCountsNoOldTokenAgain(t *testing.T) {
	l := newTimeline(t, "codex-work")
	start := l.moments[slices.IndexFunc(l.moments, func(m moment) bool { return m.Hook != nil })]
	l.playBefore("")
	apptest.Must(0, os.RemoveAll(filepath.Join(l.machine.Dirs.State, "hooks", "sessions"))) // as after a week
	l.spool("codex", strings.Replace(string(start.Hook), `"startup"`, `"resume"`, 1))

	var hook struct {
		Transcript string `json:"transcript_path"`
	}
	apptest.Must(0, json.Unmarshal(start.Hook, &hook))
	const more = `{"type":"event_msg","payload":{"type":"token_count","info":{"total_token_usage":{"input_tokens":10807,"cached_input_tokens":1800,"output_tokens":450}}}}`
	written := string(apptest.Must(os.ReadFile(hook.Transcript)))
	for _, text := range []string{"\xff\x00\n" + more[:40], "\xff\x00\n" + more + "\r\n"} { // a line is read once it is whole
		l.machine.Write(hook.Transcript, written+text)
		l.follow()
	}
	if got := l.run().Usage.InputTokens; got != 12007 {
		t.Errorf("the run has %d input tokens, want 12007", got)
	}
}

func TestCodexAtATerminal(t *testing.T) {
	l := newTimeline(t, "codex-terminal")
	l.expectBefore("esc", "working")
	l.expectBefore(promptHook, "waiting/turn")
	l.expectBefore("refuse", "waiting/permission")
	l.expectBefore(promptHook, "waiting/turn")
	l.expectBefore(promptHook, "failed")
	l.expectBefore("approve", "waiting/permission")
	l.expectBefore(endHook, "waiting/turn")
	l.expectRows("Bash error", "Bash success") // Codex counts the refused one as failed
	if !l.run().Interactive {
		t.Error("the run is unattended")
	}
}

func TestACodexCommandIsUnknownIfItsTranscriptNeverTells(t *testing.T) {
	r := newReplay(t)
	r.parent = []string{"/usr/bin/codex", "exec", "Go"}
	for _, event := range []string{"UserPromptSubmit", "PreToolUse", "PostToolUse"} {
		r.spool("codex", claudeEvent("s1", event, bash("t1", "make")))
	}
	r.follow()
	r.expectCalls()
	r.Clock.Add(2 * time.Second)
	r.follow()
	r.expectCalls("Bash(make) unknown 1000ms")
	if apptest.Get[[]v1.Run](r.Perch, agentPath(r.Perch, "shop")+"/runs")[0].Interactive {
		t.Error("codex exec is interactive")
	}
}
