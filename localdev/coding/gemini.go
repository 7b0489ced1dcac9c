package coding

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"perch/localdev/config/datafile"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

var gemini = Client{
	name:    "gemini",
	program: "gemini-cli",
	files:   geminiFiles,
	read:    readGemini,
	// At a TurnEnd, the reply outranks another hook's order to go on, which would come back as a prompt.
	gates:      []Kind{BeforeModel, BeforeCall, TurnEnd},
	reply:      replyGemini,
	readLine:   readGeminiLine,
	interrupt:  geminiProgram.interrupt,
	endsTurnAt: func(Call) bool { return true },
	hidingTool: "invoke_agent",
	handshakes: []string{"gemini-cli-mcp-client"},
}

// geminiEvents leaves out AfterModel, which would start a process for every chunk of a reply.
var geminiEvents = []string{"SessionStart", "BeforeAgent", "BeforeModel", "BeforeTool", "Notification", "AfterTool", "AfterAgent", "SessionEnd"}

type geminiHandler struct {
	Name    string            `json:"name"`
	Type    string            `json:"type"`
	Command string            `json:"command"`
	Millis  int               `json:"timeout"`
	Env     map[string]string `json:"env"`
}

func geminiFiles(o Options, note func(string)) []File {
	dir := filepath.Join(cmp.Or(o.Project, o.Getenv("GEMINI_CLI_HOME"), o.Home), ".gemini")
	// Gemini keeps a variable from its servers if it looks secret, and in GitHub Actions nearly all
	// from hooks too, unless their entries ask for it.
	env := map[string]string{}
	for _, name := range []string{"PERCH_URL", "PERCH_API_KEY", "PERCH_AGENT_ID", "PERCH_AGENT_NAME", "PERCH_RUN_ID"} {
		env[name] = "${" + name + ":-}"
	}
	hook := geminiHandler{Name: serverName, Type: "command", Command: o.scopedHook(o.Client), Millis: hookTimeout * 1000, Env: env}
	hooks := o.hooks(geminiEvents, func(string) any { return map[string][]geminiHandler{"hooks": {hook}} })
	settings := o.serverFile(datafile.JSON, filepath.Join(dir, "settings.json"), "mcpServers", server{Env: env}, hooks)
	settings.Purpose += ", hooks"

	note("Gemini CLI runs hooks and servers only in folders that you trust.")
	if o.Project != "" {
		note("Gemini CLI reads no tool permissions from a project, so it will ask before each of Perch's tools. `perch setup gemini` allows them for you.")
		return []File{settings, instructionFile(filepath.Join(o.Project, "GEMINI.md"), "")}
	}
	rule := fmt.Sprintf("[[rule]]\nmcpName = %q\ntoolName = %s\ndecision = \"allow\"\npriority = 100\n", serverName, text.MustJSON(AllowedTools))
	return []File{
		settings,
		blockFile(filepath.Join(dir, "policies", "perch.toml"), "tool permissions", hashMarkers, "", rule),
		instructionFile(filepath.Join(dir, "GEMINI.md"), ""),
	}
}

var geminiProgram = terminalProgram{
	name:        "gemini",
	promptFlags: []string{"-p", "--prompt"},
	hostFlags:   []string{"--acp", "--experimental-acp"},
	resume:      "gemini --resume",
}

func readGemini(in Input) Event {
	name := in.text("hook_event_name")
	e := readCommon(name, in)
	e.Transcript = in.text("transcript_path")
	e.TakesContext = name == "BeforeAgent" || name == "AfterTool" || name == "AfterAgent"
	switch name {
	case "SessionStart":
		e.Unattended = geminiProgram.headless(in)
	case "BeforeAgent":
		e.Kind, e.Typed = Prompt, !isMachineMade(e.Prompt)
		e.Instance = geminiProgram.instance(in)
	case "BeforeModel":
		e.Kind, e.SubagentTranscripts = BeforeModel, geminiSubagentTranscripts(e)
	case "BeforeTool":
		e.Kind = BeforeCall
	case "AfterTool":
		e.Kind, e.Call.Outcome = AfterCall, geminiOutcome(in)
	case "Notification":
		if in.text("notification_type") == "ToolPermission" {
			e.Kind = Permission
		}
	case "AfterAgent":
		e.Kind = TurnEnd
	case "SessionEnd":
		e.Failed = geminiProgram.headless(in) && geminiGaveUp(e.Transcript)
	}
	switch e.Call.Tool {
	case "run_shell_command":
		e.Call.Command = in.object("tool_input").text("command")
	case "ask_user", "exit_plan_mode":
		e.Call.Asks = true
	}
	return e
}

// geminiSubagentTranscripts lists those that have just been written, as one is before each request of its subagent.
func geminiSubagentTranscripts(e Event) (paths []string) {
	if e.Transcript == "" {
		return nil
	}
	dir := filepath.Join(filepath.Dir(e.Transcript), filepath.Base(e.Session))
	entries, _ := os.ReadDir(dir) // there is no folder before the first subagent
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) < time.Minute {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// geminiExit matches the lines that Gemini puts after the output of a command that failed.
var geminiExit = text.LazyRegexp(`\n(?:Exit Code: -?[1-9]\d*|Signal: \w+)(?:\n(?:Background PIDs|Process Group PGID): .*)*(?:\n</untrusted_context>)?$`)

func geminiOutcome(in Input) vocab.CallStatus {
	response := in.object("tool_response")
	switch {
	case len(response.object("error")) > 0:
		return vocab.CallError
	case in.text("tool_name") != "run_shell_command":
		return vocab.CallSuccess
	case get[bool](in.object("tool_input"), "is_background"):
		return vocab.CallUnknown
	case geminiExit().MatchString(ending(response.text("llmContent"))):
		return vocab.CallError
	}
	return vocab.CallSuccess
}

func replyGemini(e Event, v Verdict) any {
	if v.Stop != "" {
		return commonReply{Continue: new(false), StopReason: v.Stop}
	}
	if v.Context != "" {
		return giveContext(e, v)
	}
	return commonReply{SystemMessage: v.Warning} // never nothing: Gemini would then show the hook's stderr
}

// geminiLine is a message of the transcript, which is written again whenever it changes, or an edit of the list.
type geminiLine struct {
	ID      string          `json:"id"`
	Type    string          `json:"type"`
	At      time.Time       `json:"timestamp"`
	Model   string          `json:"model"`
	Content json.RawMessage `json:"content"`
	Tokens  *struct {
		Input    int64 `json:"input"` // with Cached
		Cached   int64 `json:"cached"`
		Tool     int64 `json:"tool"`
		Output   int64 `json:"output"`
		Thoughts int64 `json:"thoughts"`
	} `json:"tokens"`
	RewindTo string `json:"$rewindTo"`
}

func readGeminiLine(line []byte, _ *Memo) []Event {
	var message geminiLine
	if !mentionsAny(line, `"tokens":{`, `"type":"info"`, `"type":"error"`) || json.Unmarshal(line, &message) != nil {
		return nil
	}
	switch tokens := message.Tokens; {
	case tokens != nil:
		usage := v1.Usage{
			Model: message.Model, InputTokens: max(tokens.Input-tokens.Cached, 0) + tokens.Tool,
			CacheReadTokens: tokens.Cached, OutputTokens: tokens.Output + tokens.Thoughts,
		}
		return []Event{{Kind: Other, Usage: []Usage{{Counter: message.ID, Usage: usage}}}}
	case message.Type == "info" && string(Unquoted(message.Content)) == "Request cancelled.":
		return []Event{{Kind: Idle, At: message.At}}
	case message.Type == "error" && strings.HasPrefix(string(Unquoted(message.Content)), "[API Error"):
		return []Event{{Kind: TurnEnd, Failed: true, At: message.At}}
	}
	return nil
}

// geminiGaveUp reports whether the last request got no reply. Headless, Gemini tells that only by taking the request back.
func geminiGaveUp(transcript string) bool {
	for line := range lastLines(transcript) {
		var message geminiLine
		if json.Unmarshal(line, &message) == nil && (message.ID != "" || message.RewindTo != "") {
			return message.RewindTo != ""
		}
	}
	return false
}
