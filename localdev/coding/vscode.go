package coding

import (
	"cmp"
	"path/filepath"

	"perch/shared/fleet/vocab"
)

var vscode = Client{
	name:    "vscode",
	program: "vscode",
	files:   vscodeFiles,
	read:    readVSCode,
	sent:    func(in Input) bool { return !sentByCopilot(in) && (in.has("hookEventName") || in.has("sessionId")) },
	gates:   []Kind{BeforeCall},
	reply:   replyVSCode,
}

func vscodeFiles(o Options, note func(string)) []File {
	servers, github := filepath.Join(o.appData(), "Code", "User", "mcp.json"), filepath.Join(o.Home, ".copilot")
	if o.Project != "" {
		servers, github = filepath.Join(o.Project, ".vscode", "mcp.json"), filepath.Join(o.Project, ".github")
	}
	note("VS Code will ask before it first runs each of Perch's tools: it keeps approvals in no file.")
	return append([]File{o.jsonServerFile(servers, "servers", "stdio")}, githubFiles(o, github)...)
}

func readVSCode(in Input) Event {
	e := readCommon(cmp.Or(in.text("hook_event_name"), in.text("hookEventName")), in)
	e.Session = cmp.Or(e.Session, in.text("sessionId"))
	switch e.Call.Tool {
	case "run_in_terminal": // its result has no exit code
		e.Call.Command, e.Call.Outcome = in.object("tool_input").text("command"), vocab.CallUnknown
	case "runSubagent":
		e.Call.Delegates = true
	}
	return e
}

func replyVSCode(e Event, v Verdict) any {
	if v.Stop != "" {
		return commonReply{Continue: new(false), StopReason: v.Stop, Specific: denyCall(v.Stop)}
	}
	return replyCommon(e, v)
}
