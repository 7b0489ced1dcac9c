package coding

import (
	"cmp"
	"path/filepath"
)

var vscode = Client{
	name:    "vscode",
	program: "vscode",
	files:   vscodeFiles,
	read:    readVSCode,
	sent:    func(in Input) bool { return in.has("hookEventName") || in.has("sessionId") },
	gates:   []Kind{BeforeCall},
	reply:   replyCommon,
}

func vscodeFiles(o Options, note func(string)) []File {
	servers, copilot := filepath.Join(o.appData(), "Code", "User", "mcp.json"), filepath.Join(o.Home, ".copilot")
	if o.Project != "" {
		servers, copilot = filepath.Join(o.Project, ".vscode", "mcp.json"), filepath.Join(o.Project, ".github")
	}
	note("VS Code will ask before it first runs each of Perch's tools: it keeps approvals in no file.")
	events := []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "SubagentStart", "SubagentStop", "Stop"}
	return []File{
		o.jsonServerFile(servers, "servers", "stdio"),
		jsonFile(filepath.Join(copilot, "hooks", "perch.json"), "hooks", o.hooks(events, func(string) any { return o.handler("command") })),
		instructionFile(filepath.Join(copilot, "instructions", "perch.instructions.md"), "---\napplyTo: \"**\"\n---\n"),
	}
}

func readVSCode(in Input) Event {
	e := readCommon(cmp.Or(in.text("hook_event_name"), in.text("hookEventName")), in)
	e.Session = cmp.Or(e.Session, in.text("sessionId"))
	if e.Call.Tool == "run_in_terminal" {
		e.Call.Command = in.object("tool_input").text("command")
	}
	return e
}
