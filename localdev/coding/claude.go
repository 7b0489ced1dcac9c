package coding

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"perch/localdev/config/datafile"
)

var claude = Client{
	name:       "claude",
	program:    "claude-code",
	files:      claudeFiles,
	read:       readClaude,
	gates:      []Kind{BeforeCall},
	reply:      replyCommon,
	handshakes: []string{"claude-code"},
	caller:     claudeCaller,
}

func claudeDir(o Options) string {
	return cmp.Or(o.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(o.Home, ".claude"))
}

func claudeFiles(o Options, note func(string)) []File {
	// Events that only add to the history run in the background. Those that
	// can deny a call or that set the run's state must keep their order.
	background := []string{"PostToolUse", "PostToolUseFailure", "Notification", "SubagentStart", "SubagentStop"}
	ordered := []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop", "StopFailure", "SessionEnd"}
	hooks := o.hooks(slices.Concat(ordered, background), func(event string) any {
		h := o.handler("command")
		h.Async = slices.Contains(background, event)
		return handlerGroup{Hooks: []handler{h}}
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
	e.Unattended = strings.HasPrefix(in.Getenv("CLAUDE_CODE_ENTRYPOINT"), "sdk")
	switch e.Call.Tool {
	case "Bash", "PowerShell":
		e.Call.Command = in.object("tool_input").text("command")
	case "AskUserQuestion", "ExitPlanMode":
		e.Call.Asks = true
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
