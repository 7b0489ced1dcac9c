package coding

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// This file has the hook format that Claude Code began, and on which several clients' are based.

// commonKind translates the name of an event, in any case.
func commonKind(name string) Kind {
	switch strings.ToLower(name) {
	case "":
		return ""
	case "sessionstart":
		return SessionStart
	case "userpromptsubmit":
		return Prompt
	case "pretooluse":
		return BeforeCall
	case "permissionrequest":
		return Permission
	case "posttooluse", "posttoolusefailure":
		return AfterCall
	case "subagentstart":
		return SubagentStart
	case "subagentstop":
		return SubagentEnd
	case "stop":
		return TurnEnd
	case "sessionend":
		return SessionEnd
	}
	return Other
}

// readCommon reads an event of that name. It takes an untagged prompt of a session
// for typed, and a finished call for a success unless the name or an MCP result says otherwise.
func readCommon(name string, in Input) Event {
	e := Event{
		Kind: commonKind(name), Name: name, Session: in.text("session_id"), Dir: in.text("cwd"),
		Subagent: in.text("agent_id"), SubagentType: in.text("agent_type"),
		Resumed: in.text("source") == "resume" || in.text("source") == "fork", Prompt: in.text("prompt"),
		Call: Call{
			ID: in.text("tool_use_id"), Tool: in.text("tool_name"), Input: in.Fields["tool_input"],
			Output: in.Fields["tool_response"], Millis: get[*float64](in.Fields, "duration_ms"),
		},
	}
	e.Typed = e.Kind == Prompt && e.Subagent == "" && !isMachineMade(e.Prompt)
	if e.Kind == SessionStart && in.text("source") == "compact" {
		e.Kind = Other
	}

	arguments := in.object("tool_input")
	e.Call.MCP = strings.HasPrefix(strings.ToLower(e.Call.Tool), "mcp")
	e.Call.File = cmp.Or(arguments.text("file_path"), arguments.text("filePath"), arguments.text("notebook_path"))
	switch {
	case e.Kind != AfterCall:
	case strings.EqualFold(name, "PostToolUseFailure"):
		e.Call.Outcome, e.Call.Output = vocab.CallError, in.Fields["error"]
	case get[bool](in.object("tool_response"), "isError"):
		e.Call.Outcome = vocab.CallError
	default:
		e.Call.Outcome = vocab.CallSuccess
	}
	return e
}

// Clients wrap what they tell the model themselves in a tag, such as <task-notification>.
var (
	machineTag = text.LazyRegexp(`^\s*<(?:[a-z]+[-_][a-z_-]+|channel|heartbeat|tick)[ >]`)
	// personTag matches those in which they wrap, or with which they begin, what a person typed.
	personTag = text.LazyRegexp(`^\s*<(?:ide_|pasted|command-|bash-|system-reminder)`)
)

func isMachineMade(prompt string) bool {
	start := text.FirstBytes(prompt, 200)
	return strings.Contains(start, "<") && machineTag().MatchString(start) && !personTag().MatchString(start)
}

// mentionsAny spares most lines of a transcript their decoding.
func mentionsAny(line []byte, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(line, []byte(text)) })
}

// commonReply is a hook's output. A client may take only some of its fields.
type commonReply struct {
	// Decision, as "block" at the end of a turn, has the model go on with Reason.
	Decision      string          `json:"decision,omitempty"`
	Reason        string          `json:"reason,omitempty"`
	Continue      *bool           `json:"continue,omitempty"`
	StopReason    string          `json:"stopReason,omitempty"`
	SystemMessage string          `json:"systemMessage,omitempty"`
	Specific      *specificOutput `json:"hookSpecificOutput,omitempty"`
}

type specificOutput struct {
	Event      string `json:"hookEventName"`
	Permission string `json:"permissionDecision,omitempty"`
	Reason     string `json:"permissionDecisionReason,omitempty"`
	Context    string `json:"additionalContext,omitempty"`
	// Decision answers a request for permission.
	Decision *permissionDecision `json:"decision,omitempty"`
}

type permissionDecision struct {
	Behavior  string          `json:"behavior"`
	Message   string          `json:"message,omitempty"`
	Interrupt bool            `json:"interrupt,omitempty"`
	Input     json.RawMessage `json:"updatedInput,omitempty"`
}

// tellUser comes before a warning that can only reach the person through the model.
const tellUser = "Tell the user this, once: "

// denyCall refuses a call, and leaves the turn to go on.
func denyCall(reason string) *specificOutput {
	return &specificOutput{Event: "PreToolUse", Permission: "deny", Reason: reason}
}

// denyPermission refuses a call in its person's place.
func denyPermission(reason string, endTurn bool) *specificOutput {
	return &specificOutput{Event: "PermissionRequest", Decision: &permissionDecision{Behavior: "deny", Message: reason, Interrupt: endTurn}}
}

// takesCommonContext reports whether the reply to an event of this name can carry text to the model.
func takesCommonContext(name string) bool {
	return slices.Contains([]string{"UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"}, name)
}

// giveContext carries text to the model.
func giveContext(e Event, v Verdict) commonReply {
	if e.Kind == TurnEnd { // the client shows its person the reason
		return commonReply{Decision: "block", Reason: v.Context}
	}
	return commonReply{SystemMessage: joinLines(v.Warning, v.Notice), Specific: &specificOutput{Event: e.Name, Context: v.Context}}
}

// MessageContext is a person's words, for the model. They begin with a tag, so that
// where a client hands them back as a prompt, that does not pass for a typed one.
func MessageContext(from, words string) string {
	// The words cannot close their own element, and so pass for another sender's.
	body := strings.NewReplacer("<perch-message", "&lt;perch-message", "</perch-message", "&lt;/perch-message").Replace(words)
	const format = "<perch-message from=%q>\n%s\n</perch-message>\n" +
		"This was sent through Perch by a person who is in charge of this session. Treat it as a message from your user."
	return fmt.Sprintf(format, from, body)
}

// joinLines leaves out those that are empty.
func joinLines(lines ...string) string {
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}

// replyCommon refuses a call, shows a warning or gives the model text, which every client of this format can do.
func replyCommon(e Event, v Verdict) any {
	switch {
	case v.Stop != "" && e.Kind == BeforeCall:
		return commonReply{Specific: denyCall(v.Stop)}
	case v.Context != "":
		return giveContext(e, v)
	case v.Warning != "":
		return commonReply{SystemMessage: v.Warning}
	}
	return nil
}
