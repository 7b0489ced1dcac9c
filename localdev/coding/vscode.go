package coding

import (
	"cmp"
	"path/filepath"
	"strings"
)

var vscode = Client{
	name:          "vscode",
	files:         vscodeFiles,
	read:          readVSCode,
	answer:        answerClaude,
	warn:          warnClaude,
	ownFields:     []string{"hookEventName", "sessionId"},
	shellTools:    []string{"run_in_terminal"},
	fileArguments: []string{"filePath"},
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

func readVSCode(in Fields) Event {
	e := readClaude(in)
	e.Name = cmp.Or(e.Name, strings.ToLower(in.text("hookEventName")))
	e.Session = cmp.Or(e.Session, in.text("sessionId"))
	return e
}
