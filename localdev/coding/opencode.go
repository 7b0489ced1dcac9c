package coding

import (
	"cmp"
	_ "embed"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"perch/localdev/config/datafile"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// opencode has no hooks. A plugin runs `perch hook opencode` in their place.
var opencode = Client{
	name:       "opencode",
	program:    "opencode",
	files:      opencodeFiles,
	read:       readOpencode,
	gates:      []Kind{BeforeModel, BeforeCall, Checkpoint},
	reply:      replyOpencode,
	endsHold:   true,
	handshakes: []string{"opencode"},
}

//go:embed opencode.ts
var opencodePlugin string

type opencodeServer struct {
	Type    string   `json:"type"`
	Command []string `json:"command"`
}

func opencodeFiles(o Options, _ func(string)) []File {
	dir := filepath.Join(cmp.Or(o.Getenv("XDG_CONFIG_HOME"), filepath.Join(o.Home, ".config")), "opencode")
	// Not AGENTS.md: with one of those, opencode would no longer read the user's CLAUDE.md.
	config, rules := filepath.Join(dir, "opencode.json"), filepath.Join(dir, "perch.md")
	rulesName := filepath.ToSlash(rules)
	if o.Project != "" {
		dir, rulesName = filepath.Join(o.Project, ".opencode"), ".opencode/perch.md"
		config, rules = filepath.Join(o.Project, "opencode.json"), filepath.Join(dir, "perch.md")
	}

	entry := opencodeServer{Type: "local", Command: append([]string{o.Program}, o.connectArgs()...)}
	connect := func(f *datafile.File) {
		if f.Get("mcp", serverName, "command", "1") == "connect" {
			f.Set(o.Program, "mcp", serverName, "command", "0")
			o.setLeanFlag(f, "mcp", serverName, "command")
		} else {
			f.Set(entry, "mcp", serverName)
		}
	}
	listRules := part{
		install: func(f *datafile.File) { f.Add(rulesName, "instructions") },
		remove: func(f *datafile.File) {
			f.RemoveItems(func(name any) bool { return name == rulesName }, "instructions")
		},
	}
	// opencode reads both spellings, and makes the second when it first starts. Perch stays in the one that it entered.
	if exists(config+"c") && !mentions(config, rulesName) {
		config += "c"
	}
	plugin := strings.Replace(opencodePlugin, `program: string = "perch"`, "program: string = "+string(text.MustJSON(o.Program)), 1)
	return []File{
		o.serverListFile(datafile.JSON, config, "mcp", connect, listRules),
		blockFile(filepath.Join(dir, "plugins", "perch.ts"), "plugin", slashMarkers, "", plugin),
		instructionFile(rules, ""),
	}
}

func readOpencode(in Input) Event {
	e := Event{Session: in.text("session"), Dir: in.text("directory"), Subagent: in.text("subagent"), SubagentType: in.text("subagentType")}
	args := get[[]string](in.Fields, "args")
	e.Unattended = slices.Contains(args, "run") && !(Process{Args: args}).has([]string{"-i", "--interactive"})

	e.TakesContext = get[bool](in.Fields, "takesContext") // the plugin says where it passes that on

	data := in.object("data")
	switch name := in.text("event"); name {
	case "":
	case "chat.message":
		e.Kind = Prompt
		e.Prompt, e.Typed = opencodePrompt(data)
		e.Typed = e.Typed && !isMachineMade(e.Prompt)
	case "chat.params":
		e.Kind = BeforeModel
	case "tool.execute.before":
		e.Kind, e.Call = BeforeCall, opencodeCall(data.object("part"))
	case "permission.asked", "question.asked":
		e.Kind, e.Opens = Permission, data.text("id")
		e.Instance.PID, e.Dialog = get[int](in.Fields, "pid"), opencodeDialog(data, e.Dir)
	case "permission.replied", "question.replied", "question.rejected":
		e.Kind, e.Closes = Answered, data.text("requestID")
	case "shell.env":
		e.Kind = Checkpoint
	case "message.part.updated":
		e.Kind, e.Call = AfterCall, opencodeCall(data.object("part"))
		if data.object("part").object("state").object("time").has("compacted") { // an old call, whose output is being dropped
			e.Kind = Other
		}
	case "message.updated":
		e.Kind, e.Usage = Other, opencodeUsage(data.object("info"))
	case "session.error":
		e.Kind = Other
		e.Error, e.Failed = opencodeError(data.object("error"))
		if e.Failed && e.Subagent == "" {
			e.Kind = TurnEnd
		}
	case "session.idle": // follows every turn: one that ended well, failed or was interrupted
		e.Kind = TurnEnd
	case "exit":
		// Ctrl-C is a person's choice. Another signal has cut an unattended run short, as a time limit does.
		e.Kind, e.Failed = SessionEnd, e.Unattended && data.has("signal") && data.text("signal") != "SIGINT"
	default:
		e.Kind = Other
	}

	switch {
	case e.Subagent != "" && e.Kind == Prompt:
		e.Kind, e.Typed = SubagentStart, false
	case e.Subagent != "" && e.Kind == TurnEnd:
		e.Kind = SubagentEnd
	}
	return e
}

// opencodeDialog reads a question, or a request for permission, to which the plugin adds the arguments of its call.
func opencodeDialog(data Fields, dir string) *Dialog {
	if data.has("questions") {
		return readQuestions(get[[]Fields](data, "questions"), "question")
	}
	// The patterns say what is asked for, as when that is a folder outside the project, and the metadata has an edit's diff.
	details := Fields{"patterns": data["patterns"]}
	maps.Copy(details, data.object("metadata"))
	maps.Copy(details, data.object("arguments"))
	return &Dialog{Tool: data.text("permission"), Arguments: text.MustJSON(details), Dir: dir}
}

// opencodePrompt joins the parts of a message that a person wrote. opencode marks its own as synthetic.
func opencodePrompt(data Fields) (prompt string, typed bool) {
	var texts []string
	for _, part := range get[[]Fields](data, "parts") {
		if !get[bool](part, "synthetic") {
			texts = append(texts, part.text("text"))
		}
	}
	return strings.TrimSpace(strings.Join(texts, "\n")), len(texts) > 0
}

func opencodeCall(part Fields) Call {
	state := part.object("state")
	arguments := state.object("input")
	call := Call{ID: part.text("callID"), Tool: part.text("tool"), Input: state["input"], File: arguments.text("filePath")}
	call.MCP = strings.Contains(call.Tool, "_") // as in server_tool
	call.Asks, call.Delegates = call.Tool == "question", call.Tool == "task"
	switch state.text("status") {
	case "completed":
		call.Outcome, call.Output = vocab.CallSuccess, state["output"]
	case "error":
		call.Outcome, call.Output = vocab.CallError, state["error"]
	}
	if call.Tool == "bash" {
		call.Command = arguments.text("command")
		// The code is null for a command that was killed.
		exit := get[*int](state.object("metadata"), "exit")
		if call.Outcome == vocab.CallSuccess && (exit == nil || *exit != 0) {
			call.Outcome = vocab.CallError
		}
	}
	return call
}

// opencodeUsage reads a reply of the model. opencode counts each kind of token apart, and knows its own prices.
func opencodeUsage(message Fields) []Usage {
	tokens := message.object("tokens")
	return []Usage{{Counter: message.text("id"), Usage: v1.Usage{
		Model: message.text("modelID"), CostUSD: get[float64](message, "cost"),
		InputTokens: get[int64](tokens, "input"), OutputTokens: get[int64](tokens, "output") + get[int64](tokens, "reasoning"),
		CacheReadTokens: get[int64](tokens.object("cache"), "read"), CacheWriteTokens: get[int64](tokens.object("cache"), "write"),
	}}}
}

// opencodeError gives an error's kind, and whether it fails the turn.
func opencodeError(cause Fields) (kind string, failed bool) {
	switch cause.text("name") {
	case "MessageAbortedError", "ContextOverflowError": // the person's own doing, and what compaction mends
		return "", false
	case "ProviderAuthError":
		return "authentication_failed", true
	case "APIError":
		return "api_error", true
	}
	return "", true
}

// opencodeReply is the plugin's Reply.
type opencodeReply struct {
	Stop    string `json:"stop,omitempty"`
	Warning string `json:"warning,omitempty"`
	Context string `json:"context,omitempty"`
	Notice  string `json:"notice,omitempty"`
	// Response is the body of the request that answers a dialog.
	Response *opencodeResponse `json:"response,omitempty"`
}

type opencodeResponse struct {
	Reply   string     `json:"reply,omitempty"`
	Message string     `json:"message,omitempty"`
	Answers [][]string `json:"answers,omitempty"`
}

func replyOpencode(e Event, v Verdict) any {
	reply := opencodeReply{Stop: v.Stop, Warning: v.Warning, Context: v.Context, Notice: v.Notice}
	switch {
	case v.Answer == nil:
	case len(e.Dialog.Questions) > 0:
		reply.Response = &opencodeResponse{Answers: slices.Collect(slices.Chunk(v.Answer.Texts, 1))}
	case v.Answer.Approved:
		reply.Response = &opencodeResponse{Reply: "once"}
	default: // with a message, the turn goes on
		reply.Response = &opencodeResponse{Reply: "reject", Message: v.Answer.denial()}
	}
	return reply
}
