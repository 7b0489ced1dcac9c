package coding

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"perch/localdev/config/datafile"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

var codex = Client{
	name:       "codex",
	program:    "codex",
	files:      codexFiles,
	read:       readCodex,
	gates:      []Kind{Prompt, BeforeCall, Permission, AfterCall},
	reply:      replyCodex,
	readLine:   readCodexLine,
	interrupt:  interruptCodex,
	attach:     attachCodex,
	caller:     codexCaller,
	handshakes: []string{"codex-mcp-client"},
}

func codexFiles(o Options, note func(string)) []File {
	dir := cmp.Or(o.Getenv("CODEX_HOME"), filepath.Join(o.Home, ".codex"))
	agents := filepath.Join(dir, "AGENTS.md")
	if o.Project != "" {
		dir, agents = filepath.Join(o.Project, ".codex"), filepath.Join(o.Project, "AGENTS.md")
	}
	note("Codex skips hooks until you trust them: open Codex and run /hooks.")
	// Codex starts a server with a bare environment, but for the variables named here.
	entry := server{EnvVars: []string{"PERCH_URL", "PERCH_API_KEY", "PERCH_AGENT_ID", "PERCH_RUN_ID", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"}}
	approvals := part{
		install: func(f *datafile.File) {
			for _, tool := range AllowedTools {
				if path := []string{"mcp_servers", serverName, "tools", tool}; f.Get(path...) == nil {
					f.Set(map[string]string{"approval_mode": "approve"}, path...)
				}
			}
		},
		remove: func(*datafile.File) {}, // they go with the server
	}
	config := o.serverFile(datafile.TOML, filepath.Join(dir, "config.toml"), "mcp_servers", entry, approvals)
	config.Purpose += ", tool permissions"
	events := []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "SubagentStart", "SubagentStop", "Stop", "SessionEnd"}
	hooks := o.hooks(events, func(string) any { return handlerGroup{Hooks: []handler{o.handler("command")}} })
	return []File{config, jsonFile(filepath.Join(dir, "hooks.json"), "hooks", hooks), instructionFile(agents, "")}
}

func readCodex(in Input) Event {
	e := readCommon(in.text("hook_event_name"), in)
	e.TakesContext = takesCommonContext(e.Name)
	e.Turn, e.Transcript = in.text("turn_id"), cmp.Or(in.text("agent_transcript_path"), in.text("transcript_path"))
	if e.Kind == SessionStart || e.Kind == Prompt {
		e.Instance, e.Unattended = codexInstance(in)
	}
	switch e.Call.Tool {
	case "Bash":
		e.Call.Command, e.Call.Outcome = in.object("tool_input").text("command"), "" // only the transcript has the exit code
	case "apply_patch":
		if file := patchedFile().FindStringSubmatch(in.object("tool_input").text("command")); file != nil {
			e.Call.File = file[1]
		}
	case "spawn_agent":
		e.Call.Delegates = true
	}
	e.Call.ParentID = in.text("parent_tool_use_id")
	// No hook fires for a question but that of its tool.
	if e.Kind == Permission || e.Kind == BeforeCall && e.Call.Tool == "request_user_input" {
		e.Dialog = &Dialog{Tool: e.Call.Tool, Arguments: e.Call.Input, Dir: e.Dir}
	}
	return e
}

var patchedFile = text.LazyRegexp(`\A\s*\*\*\* Begin Patch\n\*\*\* (?:Add|Update|Delete) File: (.+)`)

// replyCodex never says "continue" about a call: Codex would fail the hook for it, and run the tool.
func replyCodex(e Event, v Verdict) any {
	switch {
	case v.Stop != "" && e.Kind == Prompt:
		return commonReply{Continue: new(false), StopReason: v.Stop}
	case v.Stop != "" && e.Kind == Permission:
		return commonReply{Specific: denyPermission(v.Stop, false)}
	}
	return replyCommon(e, v)
}

func codexCaller(in Input) Caller {
	turn := in.object("x-codex-turn-metadata")
	if turn == nil {
		return Caller{}
	}
	return Caller{Session: turn.text("session_id"), CallID: in.text("callId")}
}

// codexTokens counts the cached tokens among the input, and reasoning among the output.
type codexTokens struct {
	Input      int64 `json:"input_tokens"`
	CacheRead  int64 `json:"cached_input_tokens"`
	CacheWrite int64 `json:"cache_write_input_tokens"`
	Output     int64 `json:"output_tokens"`
}

// readCodexLine finds what no hook tells: tokens, how a call went, and a turn that failed or was interrupted.
func readCodexLine(line []byte, memo *Memo) []Event {
	var entry struct {
		Type    string    `json:"type"`
		At      time.Time `json:"timestamp"`
		Payload Fields    `json:"payload"`
	}
	if mentionsAny(line[:min(len(line), 100)], `"response_item"`) || json.Unmarshal(line, &entry) != nil {
		return nil
	}
	payload := entry.Payload
	switch cmp.Or(payload.text("type"), entry.Type) {
	case "session_meta":
		if memo.Thread == "" { // a fork's transcript goes on with a copy of its parent's
			memo.Thread, memo.Unattended = payload.text("id"), payload.text("source") == "exec"
		}
	case "task_started":
		if trigger := payload.object("turn_attribution").text("turn_trigger"); trigger == "exec" || trigger == "user" {
			memo.Unattended = trigger == "exec"
		}
	case "turn_context":
		memo.Model = payload.text("model")
	case "token_usage_record": // as soon as a reply has come; token_count follows only after its calls
		if payload.text("thread_id") == memo.Thread {
			return codexUsage(get[codexTokens](payload, "thread_token_usage"), cmp.Or(payload.text("model"), memo.Model), memo)
		}
	case "token_count":
		return codexUsage(get[codexTokens](payload.object("info"), "total_token_usage"), memo.Model, memo)
	case "item_completed":
		return codexCallEnd(payload.object("item"))
	case "turn_aborted":
		return []Event{{Kind: Idle, At: entry.At}}
	case "task_complete":
		cause := payload.object("error")
		return []Event{{Kind: TurnEnd, At: entry.At, Failed: cause != nil, Error: codexErrorKind(cause)}}
	}
	return nil
}

func codexUsage(total codexTokens, model string, memo *Memo) []Event {
	usage := v1.Usage{
		Model: model, InputTokens: total.Input - total.CacheRead - total.CacheWrite,
		CacheReadTokens: total.CacheRead, CacheWriteTokens: total.CacheWrite, OutputTokens: total.Output,
	}
	return []Event{{Kind: Other, Usage: []Usage{{Counter: "thread " + memo.Thread, Usage: usage}}}}
}

// codexCallEnd reads a finished item. No hook fires for a tool that fails, or for a command that outlasts its call.
func codexCallEnd(item Fields) []Event {
	call := Call{ID: item.text("id"), Output: item["aggregated_output"]}
	switch status := item.text("status"); {
	case status == "failed" || status == "declined" || get[int](item, "exit_code") != 0:
		call.Outcome = vocab.CallError
	case status == "completed":
		call.Outcome = vocab.CallSuccess
	default:
		return nil
	}
	if duration := item.object("duration"); duration != nil {
		call.Millis = new(get[float64](duration, "secs")*1e3 + get[float64](duration, "nanos")/1e6)
	}
	return []Event{{Kind: AfterCall, Call: call}}
}

// codexErrorKind is Codex's name for an error, else the provider's.
func codexErrorKind(cause Fields) string {
	kind := cause.text("codex_error_info")
	for name := range cause.object("codex_error_info") { // one with details is an object of one member
		kind = name
	}
	if kind != "" && kind != "other" {
		return kind
	}
	provider := cause.object("message").object("error")
	return cmp.Or(provider.text("code"), provider.text("type"))
}

func isCodex(p Process) bool {
	return len(p.Args) > 0 && strings.TrimSuffix(filepath.Base(p.Args[0]), ".exe") == "codex"
}

// codexInstance tells apart the three ways in which Codex runs a session: in
// `codex exec`, in a server that several sessions share, or in its terminal's own process.
func codexInstance(in Input) (instance Instance, unattended bool) {
	home := cmp.Or(in.Getenv("CODEX_HOME"), filepath.Join(cmp.Or(in.Getenv("HOME"), in.Getenv("USERPROFILE")), ".codex"))
	socket := filepath.Join(home, "app-server-control", "app-server-control.sock")
	var ancestors []Process
	if in.Ancestors != nil {
		ancestors = in.Ancestors()
	}
	if len(ancestors) == 0 || !isCodex(ancestors[0]) {
		return Instance{Socket: socket}, false
	}
	parent, pid := ancestors[0], os.Getppid()
	switch {
	case parent.has([]string{"app-server", "mcp-server"}):
		return Instance{PID: pid, Socket: socket}, false
	case parent.has([]string{"exec", "e", "review"}):
		return Instance{PID: pid}, true
	}
	return Instance{PID: pid, ExitsOnInterrupt: true}, false
}

// interruptCodex does what Esc or Ctrl-C does. It signals no process that may have others' sessions.
func interruptCodex(ctx context.Context, i Interruption) error {
	if i.Instance.Socket != "" {
		return interruptCodexTurns(ctx, i)
	}
	return interruptProcess(ctx, i, isCodex, "codex resume")
}
