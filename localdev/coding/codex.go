package coding

import (
	"cmp"
	"path/filepath"

	"perch/localdev/config/datafile"
	"perch/shared/fleet/vocab"
)

var codex = Client{
	name:       "codex",
	program:    "codex",
	files:      codexFiles,
	read:       readCodex,
	gates:      []Kind{BeforeCall},
	reply:      replyCommon,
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
	if e.Call.Tool == "Bash" {
		e.Call.Command = in.object("tool_input").text("command")
	}
	if get[int](in.object("tool_response"), "exit_code") != 0 {
		e.Call.Outcome = vocab.CallError
	}
	return e
}
