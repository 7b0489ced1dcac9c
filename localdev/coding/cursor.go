package coding

import (
	"cmp"
	"path/filepath"

	"perch/localdev/config/datafile"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

var cursor = Client{
	name:    "cursor",
	program: "cursor",
	files:   cursorFiles,
	read:    readCursor,
	sent:    func(in Input) bool { return in.has("conversation_id") },
	gates:   []Kind{BeforeCall, SubagentStart},
	reply:   replyCursor,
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

func readCursor(in Input) Event {
	name := in.text("hook_event_name")
	if name == "beforeSubmitPrompt" {
		name = "UserPromptSubmit"
	}
	e := readCommon(name, in)
	if roots := get[[]string](in.Fields, "workspace_roots"); len(roots) > 0 {
		e.Dir = roots[0]
	}
	e.Session = cmp.Or(in.text("parent_conversation_id"), in.text("conversation_id"), e.Session)
	switch e.Kind {
	case SubagentStart, SubagentEnd: // the end has no id, so the task stands for one
		e.SubagentType = in.text("subagent_type")
		e.Subagent = text.Hash(e.Session, e.SubagentType, in.text("task"))
		e.Failed = in.text("status") == "error"
	case TurnEnd:
		e.Failed = in.text("status") == "error"
	case SessionEnd:
		e.Failed = in.text("reason") == "error" || in.text("final_status") == "error"
	}
	e.Unattended = get[bool](in.Fields, "is_background_agent")

	e.Call.Millis = cmp.Or(e.Call.Millis, get[*float64](in.Fields, "duration"))
	if e.Call.Tool == "Shell" {
		e.Call.Command = in.object("tool_input").text("command")
	}
	e.Call.Delegates = e.Call.Tool == "Task"
	for _, field := range []string{"tool_output", "error_message"} {
		if in.has(field) {
			e.Call.Output = in.Fields[field]
		}
	}
	switch output := in.object("tool_output"); {
	case in.text("failure_type") == "timeout":
		e.Call.Outcome = vocab.CallTimeout
	case get[int](output, "exitCode") != 0 || get[bool](output, "isError"):
		e.Call.Outcome = vocab.CallError
	}
	return e
}

type cursorDenial struct {
	Permission   string `json:"permission"`
	UserMessage  string `json:"user_message"`
	AgentMessage string `json:"agent_message"`
}

func replyCursor(e Event, v Verdict) any {
	switch {
	case v.Stop != "":
		return cursorDenial{Permission: "deny", UserMessage: v.Stop, AgentMessage: v.Stop}
	case v.Warning != "" && e.Kind == SessionStart: // through the model, since Cursor shows a hook's own message only when it blocks
		return map[string]string{"additional_context": tellUser + v.Warning}
	case e.Kind == BeforeCall || e.Kind == SubagentStart || e.Kind == Prompt:
		// Cursor may take silence for invalid JSON, and block. "allow" may skip the person's approval.
		return struct{}{}
	}
	return nil
}
