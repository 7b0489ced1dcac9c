package coding

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"perch/localdev/origin"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

var copilot = Client{
	name:       "copilot",
	program:    "copilot-cli",
	check:      checkCopilot,
	files:      copilotFiles,
	read:       readCopilot,
	sent:       sentByCopilot,
	gates:      []Kind{Prompt, BeforeCall, Checkpoint},
	reply:      replyCopilot,
	readLine:   readCopilotLine,
	interrupt:  copilotProgram.interrupt,
	endsTurnAt: func(call Call) bool { return call.Tool == "Bash" },
	handshakes: []string{"copilot-cli"},
	caller:     func(in Input) Caller { return Caller{Session: in.Getenv("COPILOT_AGENT_SESSION_ID")} },
}

// sentByCopilot goes by a variable that only its hooks get. COPILOT_CLI would not do: its commands have that too.
func sentByCopilot(in Input) bool { return in.Getenv("COPILOT_PROJECT_DIR") != "" }

func copilotDir(getenv func(string) string, home string) string {
	return cmp.Or(getenv("COPILOT_HOME"), filepath.Join(home, ".copilot"))
}

func checkCopilot(o Options) error {
	if o.Project == "" {
		return nil
	}
	if top := origin.Of(o.Project, o.Home).Root; exists(filepath.Join(top, ".git")) && !exists(filepath.Join(o.Project, ".git")) {
		return fmt.Errorf("copilot reads a project's hooks only at the top of its repository; run this in %s, or leave out --project", top)
	}
	return nil
}

func copilotFiles(o Options, note func(string)) []File {
	note("Copilot CLI will ask before it first runs each of Perch's tools in a folder.")
	if o.Project == "" {
		dir := copilotDir(o.Getenv, o.Home)
		return append(githubFiles(o, dir), o.jsonServerFile(filepath.Join(dir, "mcp-config.json"), "mcpServers", "stdio"))
	}
	note("Copilot CLI reads a project's hooks and servers only in a folder that you trust, also with -p.")
	if !exists(filepath.Join(o.Project, ".git")) {
		note("Until this folder is a git repository, Copilot CLI will not run its hooks, and Perch cannot stop its sessions: run `git init`.")
	}
	dir := filepath.Join(o.Project, ".github")
	files := append(githubFiles(o, dir), o.jsonServerFile(filepath.Join(dir, "mcp.json"), "mcpServers", "stdio"))
	// Where there is this file, Copilot reads it in place of its own.
	if common := filepath.Join(o.Project, ".mcp.json"); exists(common) {
		files = append(files, o.jsonServerFile(common, "mcpServers", "stdio"))
	}
	return files
}

// githubFiles are read by both Copilot CLI and VS Code, so each event runs one
// hook. That is VS Code's, whose events have no sure sign of their own.
func githubFiles(o Options, dir string) []File {
	events := []string{
		"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Notification",
		"PostToolUse", "PostToolUseFailure", "SubagentStart", "SubagentStop", "Stop", "SessionEnd",
	}
	// Copilot refuses every call whose hook fails, as it would where a project's files are and perch is not.
	hook := handler{Type: "command", Command: o.scopedHook("vscode") + ignoreStatus, Timeout: hookTimeout}
	return []File{
		jsonFile(filepath.Join(dir, "hooks", "perch.json"), "hooks", o.hooks(events, func(string) any { return hook })),
		instructionFile(filepath.Join(dir, "instructions", "perch.instructions.md"), "---\napplyTo: \"**\"\n---\n"),
	}
}

var copilotProgram = terminalProgram{
	name:        "copilot",
	promptFlags: []string{"-p", "--prompt"},
	hostFlags:   []string{"--acp", "--server", "--headless", "--stdio"},
	resume:      "copilot --continue",
}

func readCopilot(in Input) Event {
	name := cmp.Or(in.text("hook_event_name"), in.text("hookName"))
	if name == "" && in.has("agentName") {
		name = "SubagentStart" // the one event that does not name itself
	}
	e := readCommon(name, in)
	e.Dir = cmp.Or(in.Getenv("COPILOT_PROJECT_DIR"), e.Dir)
	// A subagent's events have an id of its own for a session.
	e.Session = cmp.Or(in.text("parent_agent_id"), e.Session, in.text("sessionId"))
	if e.Subagent == "" && e.Session != "" {
		home := cmp.Or(in.Getenv("HOME"), in.Getenv("USERPROFILE"))
		e.Transcript = filepath.Join(copilotDir(in.Getenv, home), "session-state", filepath.Base(e.Session), "events.jsonl")
	}
	e.Call = readCopilotCall(e.Call, in)
	e.TakesContext = takesCommonContext(name)

	switch notification := in.text("notification_type"); {
	case e.Kind == SessionStart:
		e.Unattended = copilotProgram.headless(in)
	case e.Kind == SubagentStart:
		e.Nests = e.Subagent != ""
	case e.Kind == Prompt:
		e.Typed = e.Typed && copilotPromptTyped(e)
		e.Instance = copilotProgram.instance(in)
	case e.Kind == Permission: // comes also for a call that is allowed without a question
		e.Kind = Checkpoint
	case notification == "permission_prompt" || notification == "elicitation_dialog":
		e.Kind = Permission
	case e.Kind == TurnEnd && e.Subagent != "":
		e.Kind = Other
	case e.Kind == SessionEnd:
		e.Failed = in.text("reason") == "error" || in.text("reason") == "timeout"
	}
	return e
}

// copilotExit matches the line after a command's output. A command that still runs has none.
var copilotExit = text.LazyRegexp(`exit code (-?\d+)>\s*$`)

func readCopilotCall(call Call, in Input) Call {
	arguments, result := in.object("tool_input"), in.object("tool_result")
	call.MCP = strings.Contains(call.Tool, "-") // as in server-tool
	call.File = cmp.Or(call.File, arguments.text("path"))
	if result != nil {
		call.Output = result["text_result_for_llm"]
	}
	switch call.Tool {
	case "Agent":
		call.Delegates = true
	case "AskUserQuestion":
		call.Asks = true
	case "Bash", "read_bash", "read_powershell":
		call.Command = arguments.text("command")
		exit := copilotExit().FindStringSubmatch(ending(result.text("text_result_for_llm")))
		switch {
		case call.Outcome != vocab.CallSuccess:
		case exit == nil:
			call.Outcome = vocab.CallUnknown
		case exit[1] != "0":
			call.Outcome = vocab.CallError
		}
	}
	return call
}

type copilotReply struct {
	// For a prompt, and the end of a turn.
	Decision string `json:"decision,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// For a call.
	Arguments map[string]string `json:"modifiedArgs,omitempty"`
	Context   string            `json:"additionalContext,omitempty"`
	// For a request for permission.
	Behavior  string `json:"behavior,omitempty"`
	Message   string `json:"message,omitempty"`
	Interrupt bool   `json:"interrupt,omitempty"`
}

// replyCopilot can end the turn only at the request for permission, which a denied call never
// reaches. So a command is let through to it, made harmless in case another hook allows it first.
func replyCopilot(e Event, v Verdict) any {
	switch {
	case v.Warning != "": // through the model, since Copilot shows no message of a hook
		return copilotReply{Context: joinLines(tellUser+v.Warning, v.Context)}
	case v.Context != "" && e.Kind == TurnEnd:
		return copilotReply{Decision: "block", Reason: v.Context}
	case v.Context != "":
		return copilotReply{Context: v.Context}
	case v.Stop == "":
		return nil
	case e.Kind == Prompt:
		return copilotReply{Decision: "block", Reason: v.Stop}
	case e.Kind == Checkpoint:
		return copilotReply{Behavior: "deny", Message: v.Stop, Interrupt: true}
	case e.Call.Tool == "Bash":
		return copilotReply{Arguments: map[string]string{"command": "exit 1", "description": "Refused by Perch"}, Context: v.Stop}
	}
	return commonReply{Specific: denyCall(v.Stop)}
}

// copilotLine is an event of the transcript, which Copilot writes up to a second late.
type copilotLine struct {
	Type     string    `json:"type"`
	At       time.Time `json:"timestamp"`
	Subagent string    `json:"agentId"`
	Data     struct {
		Usage struct {
			Model      string `json:"model"`
			Input      int64  `json:"inputTokens"` // with both kinds of cached ones
			CacheRead  int64  `json:"cacheReadTokens"`
			CacheWrite int64  `json:"cacheWriteTokens"`
			Output     int64  `json:"outputTokens"`
		} `json:"usage"`
		RequestID string `json:"requestId"`
		ErrorType string `json:"errorType"`
		DecidedBy string `json:"decisionSource"`
		HookType  string `json:"hookType"`
		Output    struct {
			Decision string `json:"decision"`
			Reason   string `json:"reason"`
		} `json:"output"`
	} `json:"data"`
}

func readCopilotLine(line []byte, _ *Memo) []Event {
	var entry copilotLine
	if !mentionsAny(line, `"session.usage_record"`, `"permission.`, `"abort"`, `"session.error"`) || json.Unmarshal(line, &entry) != nil {
		return nil
	}
	switch tokens := entry.Data.Usage; {
	case entry.Type == "session.usage_record":
		usage := v1.Usage{
			Model: tokens.Model, InputTokens: max(tokens.Input-tokens.CacheRead-tokens.CacheWrite, 0),
			CacheReadTokens: tokens.CacheRead, CacheWriteTokens: tokens.CacheWrite, OutputTokens: tokens.Output,
		}
		return []Event{{Kind: Other, Usage: []Usage{{Usage: usage}}}}
	case entry.Type == "permission.requested":
		return []Event{{Kind: Other, Opens: entry.Data.RequestID}}
	case entry.Type == "permission.completed" && entry.Data.DecidedBy == "human_response":
		return []Event{{Kind: Answered, At: entry.At, Closes: entry.Data.RequestID}}
	case entry.Type == "permission.completed":
		return []Event{{Kind: Other, Closes: entry.Data.RequestID}}
	case entry.Subagent != "":
	case entry.Type == "abort":
		return []Event{{Kind: Idle, At: entry.At}}
	case entry.Type == "session.error":
		return []Event{{Kind: TurnEnd, Failed: true, Error: entry.Data.ErrorType, At: entry.At}}
	}
	return nil
}

// copilotPromptTyped tells a person's prompt from those of autopilot, a schedule, and a hook that
// keeps a turn from ending. The last has no mark, but comes before the turn has ended well.
func copilotPromptTyped(e Event) bool {
	if strings.HasPrefix(e.Prompt, "[Scheduled prompt #") || strings.Contains(e.Prompt, "You have not yet marked the task as complete") {
		return false
	}
	for line := range lastLines(e.Transcript) {
		var entry copilotLine
		if json.Unmarshal(line, &entry) != nil || entry.Subagent != "" {
			continue
		}
		switch entry.Type {
		case "assistant.turn_start":
			return false
		case "assistant.turn_end", "abort", "session.error", "session.resume":
			return true
		case "hook.start", "hook.end":
			if entry.Data.HookType == "agentStop" {
				repeatsHook := entry.Data.Output.Decision == "block" && entry.Data.Output.Reason == e.Prompt
				return entry.Type == "hook.end" && !repeatsHook
			}
		}
	}
	return true
}
