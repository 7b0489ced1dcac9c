package coding

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"perch/localdev/config/datafile"
	"perch/shared/base/text"
)

var claude = Client{
	name:       "claude",
	program:    "claude-code",
	files:      claudeFiles,
	read:       readClaude,
	gates:      []Kind{Prompt, BeforeCall, Permission, AfterCall},
	reply:      replyClaude,
	readLine:   readClaudeLine,
	readStatus: readClaudeStatus,
	interrupt:  claudeProgram.interrupt,
	holds:      true,
	handshakes: []string{"claude-code"},
	caller:     claudeCaller,
}

func claudeDir(o Options) string {
	return cmp.Or(o.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(o.Home, ".claude"))
}

func claudeFiles(o Options, note func(string)) []File {
	// Each hook is waited for, as one in the background is killed when a headless session ends.
	events := []string{
		"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop", "StopFailure", "SessionEnd",
		"PostToolUse", "PostToolUseFailure", "Notification", "SubagentStart", "SubagentStop",
	}
	hooks := o.hooks(events, func(event string) any {
		group := handlerGroup{Hooks: []handler{o.handler("command")}}
		// Copilot runs a project's hooks too, and would refuse every call of a teammate who has no perch.
		if event == "PreToolUse" && o.Project != "" {
			group.Hooks[0].Command += ignoreStatus
		}
		// Claude Code asks its person while these hooks run, so one can stay to answer or withdraw the question.
		if event == "PermissionRequest" {
			group.Hooks = append(group.Hooks, handler{Type: "command", Command: o.command("hook", o.Client, HoldArg), Timeout: holdTimeout})
		}
		return group
	})
	allow := allowList("mcp__perch__", "permissions", "allow")
	if o.Project == "" {
		servers := o.jsonServerFile(filepath.Join(cmp.Or(o.Getenv("CLAUDE_CONFIG_DIR"), o.Home), ".claude.json"), "mcpServers", "stdio")
		servers.Private = true // Claude Code goes on to keep account details in it
		return []File{
			servers,
			jsonFile(filepath.Join(claudeDir(o), "settings.json"), "hooks, tool permissions, telemetry", allow, hooks, claudeTelemetry(o, note)),
			instructionFile(filepath.Join(claudeDir(o), "CLAUDE.md"), ""),
		}
	}
	dir := filepath.Join(o.Project, ".claude")
	files := []File{
		o.jsonServerFile(filepath.Join(o.Project, ".mcp.json"), "mcpServers", "stdio"),
		jsonFile(filepath.Join(dir, "settings.json"), "hooks, tool permissions", allow, hooks),
		instructionFile(filepath.Join(o.Project, "CLAUDE.md"), ""),
	}
	const local = "settings.local.json"
	if exec.Command("git", "-C", dir, "ls-files", "--error-unmatch", local).Run() == nil {
		note("Telemetry was left out: it needs Perch's URL in .claude/" + local + ", which this project commits.")
		return files
	}
	return append(files,
		blockFile(filepath.Join(dir, ".gitignore"), "keeps your own settings out of git", hashMarkers, "", local+"\n"),
		jsonFile(filepath.Join(dir, local), "telemetry", claudeTelemetry(o, note)))
}

// claudeTelemetry points Claude Code's event export at Perch. The key stays out of
// the file: Claude Code asks a helper command for it. Another collector's settings are never replaced.
func claudeTelemetry(o Options, note func(string)) part {
	const helper = "otelHeadersHelper"
	env := [][2]string{
		{"CLAUDE_CODE_ENABLE_TELEMETRY", "1"},
		{"OTEL_LOGS_EXPORTER", "otlp"},
		{"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "http/protobuf"},
		{"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", o.URL + "/v1/logs"},
	}
	ours := func(f *datafile.File) bool { return o.isOwnHook(f.Get(helper)) }
	theirs := func(f *datafile.File) bool {
		variables, _ := f.Get("env").(map[string]any)
		for name := range variables {
			if strings.HasPrefix(name, "OTEL_EXPORTER_") || name == env[0][0] || name == env[1][0] {
				return !ours(f)
			}
		}
		// The helper's headers go with every signal, so they would hand the key to a collector named in the shell.
		return !ours(f) && (f.Get(helper) != nil || o.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || o.Getenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT") != "")
	}
	userSettings := func() *datafile.File {
		text, _ := os.ReadFile(filepath.Join(claudeDir(o), "settings.json")) // without one, the user has no collector
		return datafile.Open(datafile.JSON, strings.TrimLeft(string(text), "\ufeff"))
	}
	remove := func(f *datafile.File) {
		if ours(f) {
			f.Remove(helper)
			for _, pair := range env {
				f.Remove("env", pair[0])
			}
		}
	}
	install := func(f *datafile.File) {
		switch {
		case o.URL == "":
			remove(f)
		case theirs(f) || o.Project != "" && !ours(f) && theirs(userSettings()):
			note("Claude Code's telemetry is already set up for another collector and was left alone, so Perch will show no tokens or cost. To get them, have that collector forward logs to " + o.URL + "/v1/logs.")
		default:
			for _, pair := range env {
				f.Set(pair[1], "env", pair[0])
			}
			f.Set(o.command("hook", "otel-headers", o.URL), helper)
		}
	}
	return part{install: install, remove: remove}
}

func readClaude(in Input) Event {
	name := in.text("hook_event_name")
	e := readCommon(name, in)
	e.Dir = claudeProject(in.Getenv("CLAUDE_PROJECT_DIR"), e.Dir)
	e.Instance, e.Unattended = claudeInstance(in), claudeUnattended(in)
	e.TakesContext = takesCommonContext(name)
	if e.Subagent == "" { // a subagent's events name the session's
		e.Transcript = in.text("transcript_path")
	}
	switch e.Call.Tool {
	case "Bash", "PowerShell":
		e.Call.Command = in.object("tool_input").text("command")
	case "AskUserQuestion", "ExitPlanMode":
		e.Call.Asks = true
	case "Agent", "Task":
		e.Call.Delegates = true
	case "CronCreate", "ScheduleWakeup":
		e.Scheduled = []string{in.object("tool_input").text("prompt")}
	}
	if e.Kind == Permission {
		e.Dialog = claudeDialog(e.Call, in)
	}
	for _, cron := range get[[]Fields](in.Fields, "session_crons") {
		e.Scheduled = append(e.Scheduled, cron.text("prompt"))
	}
	if in.has("background_tasks") {
		e.Background = []string{}
		for _, task := range get[[]Fields](in.Fields, "background_tasks") {
			e.Background = append(e.Background, task.text("id"))
		}
	}
	switch notification := in.text("notification_type"); {
	case name == "StopFailure":
		e.Kind, e.Failed, e.Error = TurnEnd, true, in.text("error")
	case notification == "permission_prompt" || notification == "elicitation_dialog":
		e.Kind = Permission
	case notification == "idle_prompt":
		e.Kind = Idle
	}
	return e
}

func claudeDialog(call Call, in Input) *Dialog {
	if call.Tool == "AskUserQuestion" {
		return readQuestions(get[[]Fields](in.object("tool_input"), "questions"), "question")
	}
	return &Dialog{Tool: call.Tool, Arguments: call.Input, Dir: in.text("cwd")}
}

// answerClaude answers a dialog. Claude Code takes the approval of a tool that asks only with its input.
func answerClaude(e Event, a Answer) *specificOutput {
	allow := &permissionDecision{Behavior: "allow"}
	switch {
	case len(e.Dialog.Questions) > 0:
		answers := map[string]string{}
		for i, question := range e.Dialog.Questions {
			answers[question.Key] = a.Texts[i]
		}
		input := fieldsOf(e.Call.Input)
		input["answers"] = text.MustJSON(answers)
		allow.Input = text.MustJSON(input)
	case !a.Approved:
		return denyPermission(a.denial(), false)
	case e.Call.Asks:
		allow.Input = e.Call.Input
	}
	return &specificOutput{Event: "PermissionRequest", Decision: allow}
}

func claudeInstance(in Input) Instance {
	pid, err := strconv.Atoi(in.Getenv("CLAUDE_PID"))
	if err != nil {
		return Instance{}
	}
	dir := cmp.Or(in.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(cmp.Or(in.Getenv("HOME"), in.Getenv("USERPROFILE")), ".claude"))
	return Instance{
		PID: pid, StatusFile: filepath.Join(dir, "sessions", strconv.Itoa(pid)+".json"),
		ExitsOnInterrupt: in.Getenv("CLAUDE_CODE_ENTRYPOINT") == "cli" && !claudeUnattended(in),
	}
}

var claudeProgram = terminalProgram{name: "claude", resume: "claude --continue"}

func claudeUnattended(in Input) bool {
	if attended := in.Getenv("CLAUDE_CODE_SESSION_ATTENDED"); attended != "" {
		return attended == "0"
	}
	return strings.HasPrefix(in.Getenv("CLAUDE_CODE_ENTRYPOINT"), "sdk")
}

// replyClaude ends the turn, since after a mere denial the model goes on, and
// spends. Claude Code ignores that after a call that failed, and obeys at the next.
func replyClaude(e Event, v Verdict) any {
	switch {
	case v.Answer != nil:
		return commonReply{Specific: answerClaude(e, *v.Answer)}
	case v.Context != "" && e.Kind == TurnEnd: // a reason to block would reach the model twice, and as an error
		return commonReply{SystemMessage: v.Notice, Specific: &specificOutput{Event: e.Name, Context: v.Context}}
	case v.Stop == "":
		return replyCommon(e, v)
	case e.Kind == Permission && e.Call.Tool != "":
		return commonReply{Specific: denyPermission(v.Stop, true)}
	case e.Kind == BeforeCall:
		return commonReply{Continue: new(false), StopReason: v.Stop, Specific: denyCall(v.Stop)}
	}
	return commonReply{Continue: new(false), StopReason: v.Stop}
}

// claudeLine is an entry of the transcript.
type claudeLine struct {
	Type      string    `json:"type"`
	Subtype   string    `json:"subtype"`
	At        time.Time `json:"timestamp"`
	Sidechain bool      `json:"isSidechain"`
	APIError  bool      `json:"isApiErrorMessage"`
	Error     string    `json:"error"`
	Prompt    string    `json:"prompt"`
	Message   Fields    `json:"message"`
}

const claudeInterrupted = "[Request interrupted by user"

// readClaudeLine finds an interruption, for which no hook fires, and an API
// error, whose hook is killed in a headless session. Tokens come by telemetry.
func readClaudeLine(line []byte, _ *Memo) []Event {
	var entry claudeLine
	if !mentionsAny(line, claudeInterrupted, "isApiErrorMessage", "scheduled_task_fire") || json.Unmarshal(line, &entry) != nil || entry.Sidechain {
		return nil
	}
	said := entry.Message.text("content")
	if blocks := get[[]Fields](entry.Message, "content"); len(blocks) > 0 {
		said = blocks[len(blocks)-1].text("text")
	}
	switch {
	case entry.APIError:
		return []Event{{Kind: ModelError, Error: entry.Error, At: entry.At}}
	case entry.Subtype == "scheduled_task_fire":
		return []Event{{Kind: Other, Scheduled: []string{entry.Prompt}}}
	case entry.Type == "user" && strings.HasPrefix(said, claudeInterrupted):
		return []Event{{Kind: Idle, At: entry.At}}
	}
	return nil
}

// readClaudeStatus reads the one sign of an interruption before the model has said anything, and of an approval.
func readClaudeStatus(content []byte) Event {
	status := fieldsOf(content)
	e := Event{Session: status.text("sessionId"), At: time.UnixMilli(get[int64](status, "statusUpdatedAt"))}
	switch status.text("status") {
	case "idle", "shell": // it is busy for as long as any subagent is
		e.Kind, e.Background = Idle, []string{}
	case "waiting":
		e.Kind = Permission
	case "busy":
		e.Kind = Answered
	}
	return e
}

// claudeProject is the folder that the session was opened in, though the agent may have moved below it since.
func claudeProject(root, dir string) string {
	below, err := filepath.Rel(root, cmp.Or(dir, root))
	if root != "" && err == nil && filepath.IsLocal(below) {
		return root
	}
	return dir
}

// claudeCaller gives the session in which the server was started, which goes stale at /clear or a resume.
func claudeCaller(in Input) Caller {
	return Caller{Session: in.Getenv("CLAUDE_CODE_SESSION_ID"), CallID: in.text("claudecode/toolUseId")}
}
