package coding

import (
	"cmp"
	"path/filepath"

	"perch/localdev/config/datafile"
)

var cursor = Client{
	name:       "cursor",
	files:      cursorFiles,
	read:       readCursor,
	answer:     answerCursor,
	warn:       warnCursor,
	ownFields:  []string{"conversation_id"},
	shellTools: []string{"shell"},
	exitCode:   "exitCode",
}

func cursorFiles(o Options, note func(string)) []File {
	dir := filepath.Join(cmp.Or(o.Project, o.Home), ".cursor")
	version := part{
		install: func(f *datafile.File) {
			if f.Get("version") == nil {
				f.Set(1, "version")
			}
		},
		remove: func(f *datafile.File) {
			if all, _ := f.Get().(map[string]any); len(all) == 1 {
				f.Remove("version")
			}
		},
	}
	events := []string{"sessionStart", "beforeSubmitPrompt", "preToolUse", "postToolUse", "postToolUseFailure", "subagentStart", "subagentStop", "stop", "sessionEnd"}
	hooks := o.hooks(events, func(string) any { return o.handler("") })
	// A list in this file replaces the one in Cursor's settings, so Perch adds to one but never starts one.
	allow := allowList("perch:", "mcpAllowlist")
	allowIfListed := part{remove: allow.remove, install: func(f *datafile.File) {
		if f.Get("mcpAllowlist") != nil {
			allow.install(f)
		} else {
			note("Cursor will ask before it first runs each of Perch's tools: its allowlist is in its own settings, which a file would override.")
		}
	}}
	files := []File{
		o.jsonServerFile(filepath.Join(dir, "mcp.json"), "mcpServers", "stdio"),
		jsonFile(filepath.Join(dir, "hooks.json"), "hooks", version, hooks),
		jsonFile(filepath.Join(dir, "permissions.json"), "tool permissions", allowIfListed),
	}
	if o.Project == "" {
		note("Cursor reads rules from projects only. To add Perch's, run `perch setup cursor --project` in one.")
		return files
	}
	return append(files, instructionFile(filepath.Join(dir, "rules", "perch.mdc"), "---\ndescription: Reporting to Perch\nalwaysApply: true\n---\n"))
}

func readCursor(in Fields) Event {
	e := readClaude(in)
	if e.Name == "beforesubmitprompt" {
		e.Name = PromptSubmit
	}
	if roots := get[[]string](in, "workspace_roots"); len(roots) > 0 {
		e.Dir = roots[0]
	}
	if e.Output == nil {
		e.Output = in["tool_output"]
	}
	e.Session = cmp.Or(in.text("parent_conversation_id"), in.text("conversation_id"), e.Session)
	e.Subagent, e.SubagentType = cmp.Or(e.Subagent, in.text("subagent_id")), cmp.Or(e.SubagentType, in.text("subagent_type"))
	e.Millis = cmp.Or(e.Millis, get[*float64](in, "duration"))
	e.Status, e.Error = in.text("status"), cmp.Or(e.Error, in.text("error_message"))
	e.TimedOut = in.text("failure_type") == "timeout"
	e.Background = get[bool](in, "is_background_agent")
	return e
}

type cursorDenial struct {
	Permission   string `json:"permission"`
	UserMessage  string `json:"user_message"`
	AgentMessage string `json:"agent_message"`
}

func answerCursor(e Event, denial string) any {
	switch {
	case denial != "":
		return cursorDenial{Permission: "deny", UserMessage: denial, AgentMessage: denial}
	case e.Name == PreToolUse || e.Name == SubagentStart || e.Name == PromptSubmit:
		return struct{}{} // on these, some versions of Cursor take silence for invalid JSON, and block
	}
	return nil
}

// warnCursor goes through the model, since Cursor shows a hook's own message only when it blocks.
func warnCursor(e Event, message string) any {
	if e.Name == SessionStart {
		return map[string]string{"additional_context": "Tell the user this, once: " + message}
	}
	return struct{}{}
}
