package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// files lists what setup changes for the client. note takes what the user should know or do besides.
func (o Options) files(note func(string)) ([]file, error) {
	switch o.Client {
	case "claude":
		return o.claude(note), nil
	case "claude-desktop":
		if o.Project != "" {
			return nil, errors.New("claude-desktop has no settings for a project; leave out --project")
		}
		note("Claude Desktop has no hooks: Perch sees the calls that pass through it, and what the model reports.")
		return []file{o.serverFile(filepath.Join(o.appData(), "Claude", "claude_desktop_config.json"), "mcpServers", "")}, nil
	case "cursor":
		return o.cursor(note), nil
	case "codex":
		return o.codex(note), nil
	case "vscode":
		return o.vscode(note), nil
	}
	return nil, fmt.Errorf("unknown client %q; use claude, claude-desktop, cursor, codex or vscode", o.Client)
}

// appData is where desktop applications keep a user's settings.
func (o Options) appData() string {
	switch o.OS {
	case "darwin":
		return filepath.Join(o.Home, "Library", "Application Support")
	case "windows":
		return cmp.Or(o.Getenv("APPDATA"), filepath.Join(o.Home, "AppData", "Roaming"))
	}
	return cmp.Or(o.Getenv("XDG_CONFIG_HOME"), filepath.Join(o.Home, ".config"))
}

func instructionFile(path, header string) file {
	return blockFile(path, "instructions", markdownMarkers, header, instructions)
}

func (o Options) claudeDir() string {
	return cmp.Or(o.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(o.Home, ".claude"))
}

// userSettingsHave asks a question of the user's own Claude Code settings.
func (o Options) userSettingsHave(test func(*jsonFile) bool) bool {
	found, err := read(filepath.Join(o.claudeDir(), "settings.json"))
	if err != nil {
		return false
	}
	f, err := parseJSON(found.Text)
	return err == nil && test(f)
}

func (o Options) claude(note func(string)) []file {
	// Events that only add to the history run in the background. Those that
	// can deny a call or that set the run's state must keep their order.
	background := []string{"PostToolUse", "PostToolUseFailure", "Notification", "SubagentStart", "SubagentStop"}
	ordered := []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop", "StopFailure", "SessionEnd"}
	hooks := o.hooks(slices.Concat(ordered, background), func(event string) any {
		return handlerGroup{[]handler{{"command", o.command("hook", "claude"), hookTimeout, slices.Contains(background, event)}}}
	})
	allow := allowList("mcp__perch__", "permissions", "allow")
	if o.Project == "" {
		return []file{
			o.serverFile(filepath.Join(cmp.Or(o.Getenv("CLAUDE_CONFIG_DIR"), o.Home), ".claude.json"), "mcpServers", "stdio"),
			jsonParts(filepath.Join(o.claudeDir(), "settings.json"), "hooks, tool permissions, telemetry", allow, hooks, o.telemetry(note)),
			instructionFile(filepath.Join(o.claudeDir(), "CLAUDE.md"), ""),
		}
	}
	dir := filepath.Join(o.Project, ".claude")
	files := []file{
		o.serverFile(filepath.Join(o.Project, ".mcp.json"), "mcpServers", "stdio"),
		jsonParts(filepath.Join(dir, "settings.json"), "hooks, tool permissions", allow, hooks),
		instructionFile(filepath.Join(o.Project, "CLAUDE.md"), ""),
	}
	const local = "settings.local.json"
	if exec.Command("git", "-C", dir, "ls-files", "--error-unmatch", local).Run() == nil {
		note("Telemetry was left out: it needs Perch's URL in .claude/" + local + ", which this project commits.")
		return files
	}
	return append(files,
		blockFile(filepath.Join(dir, ".gitignore"), "keeps your own settings out of git", ignoreMarkers, "", local+"\n"),
		jsonParts(filepath.Join(dir, local), "telemetry", o.telemetry(note)))
}

func (o Options) cursor(note func(string)) []file {
	dir := filepath.Join(cmp.Or(o.Project, o.Home), ".cursor")
	version := part{
		install: func(f *jsonFile) {
			if f.find("version") == nil {
				f.set(1, "version")
			}
		},
		remove: func(f *jsonFile) {
			if len(decode[map[string]any](&f.root)) == 1 {
				f.remove("version")
			}
		},
	}
	events := []string{"sessionStart", "beforeSubmitPrompt", "preToolUse", "postToolUse", "postToolUseFailure", "subagentStart", "subagentStop", "stop", "sessionEnd"}
	hooks := o.hooks(events, func(string) any { return handler{Command: o.command("hook", "cursor"), Timeout: hookTimeout} })
	// A list in this file replaces the one in Cursor's settings, so Perch adds to one but never starts one.
	allow := allowList("perch:", "mcpAllowlist")
	allowIfListed := part{remove: allow.remove, install: func(f *jsonFile) {
		if f.find("mcpAllowlist") != nil {
			allow.install(f)
		} else {
			note("Cursor will ask before it first runs each of Perch's tools: its allowlist is in its own settings, which a file would override.")
		}
	}}
	files := []file{
		o.serverFile(filepath.Join(dir, "mcp.json"), "mcpServers", "stdio"),
		jsonParts(filepath.Join(dir, "hooks.json"), "hooks", version, hooks),
		jsonParts(filepath.Join(dir, "permissions.json"), "tool permissions", allowIfListed),
	}
	if o.Project == "" {
		note("Cursor reads rules from projects only. To add Perch's, run `perch setup cursor --project` in one.")
		return files
	}
	return append(files, instructionFile(filepath.Join(dir, "rules", "perch.mdc"), "---\ndescription: Reporting to Perch\nalwaysApply: true\n---\n"))
}

func (o Options) codex(note func(string)) []file {
	dir := cmp.Or(o.Getenv("CODEX_HOME"), filepath.Join(o.Home, ".codex"))
	agents := filepath.Join(dir, "AGENTS.md")
	if o.Project != "" {
		dir, agents = filepath.Join(o.Project, ".codex"), filepath.Join(o.Project, "AGENTS.md")
	}
	note("Codex skips hooks until you trust them: open Codex and run /hooks.")
	events := []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "SubagentStart", "SubagentStop", "Stop", "SessionEnd"}
	return []file{
		o.codexServerFile(filepath.Join(dir, "config.toml")),
		jsonParts(filepath.Join(dir, "hooks.json"), "hooks", o.hooks(events, func(string) any {
			return handlerGroup{[]handler{{Type: "command", Command: o.command("hook", "codex"), Timeout: hookTimeout}}}
		})),
		instructionFile(agents, ""),
	}
}

func (o Options) vscode(note func(string)) []file {
	user := filepath.Join(o.appData(), "Code", "User")
	servers, copilot := filepath.Join(user, "mcp.json"), filepath.Join(o.Home, ".copilot")
	if o.Project != "" {
		servers, copilot = filepath.Join(o.Project, ".vscode", "mcp.json"), filepath.Join(o.Project, ".github")
	}
	note("VS Code will ask before it first runs each of Perch's tools: it keeps approvals in no file.")
	events := []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "SubagentStart", "SubagentStop", "Stop"}
	return []file{
		o.serverFile(servers, "servers", "stdio"),
		jsonParts(filepath.Join(copilot, "hooks", "perch.json"), "hooks", o.hooks(events, func(string) any {
			return handler{Type: "command", Command: o.command("hook", "vscode"), Timeout: hookTimeout}
		})),
		instructionFile(filepath.Join(copilot, "instructions", "perch.instructions.md"), "---\napplyTo: \"**\"\n---\n"),
	}
}
