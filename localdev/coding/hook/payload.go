package hook

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxPayload is far above the largest tool output that a client hands to a hook.
const maxPayload = 64 << 20

// The events that Perch acts on. Clients spell them alike but for letter case.
const (
	sessionStart      = "sessionstart"
	promptSubmit      = "userpromptsubmit"
	preToolUse        = "pretooluse"
	permissionRequest = "permissionrequest"
	postToolUse       = "posttooluse"
	postToolFailure   = "posttoolusefailure"
	notification      = "notification"
	subagentStart     = "subagentstart"
	subagentStop      = "subagentstop"
	turnEnd           = "stop"
	turnFailure       = "stopfailure"
	sessionEnd        = "sessionend"
)

// event is a hook's input under Claude Code's names. It is never stored.
type event struct {
	Name         string          `json:"hook_event_name"`
	Session      string          `json:"session_id"`
	Dir          string          `json:"cwd"`
	Source       string          `json:"source"`
	Prompt       string          `json:"prompt"`
	Notification string          `json:"notification_type"`
	Subagent     string          `json:"agent_id"`
	SubagentType string          `json:"agent_type"`
	Tool         string          `json:"tool_name"`
	CallID       string          `json:"tool_use_id"`
	Input        json.RawMessage `json:"tool_input"`
	Output       json.RawMessage `json:"tool_response"`
	Millis       *float64        `json:"duration_ms"`
	Error        string          `json:"error"`

	// Cursor's, with nothing like them in Claude Code.
	FailureType string `json:"failure_type"`
	Status      string `json:"status"`
	Background  bool   `json:"is_background_agent"`

	// fromCursor goes by the input, not the command line: Cursor also runs Claude Code's hooks.
	fromCursor bool
}

// payload adds the names that Cursor and VS Code give to the same things.
type payload struct {
	event
	CodeName           string          `json:"hookEventName"`
	CodeSession        string          `json:"sessionId"`
	Conversation       string          `json:"conversation_id"`
	ParentConversation string          `json:"parent_conversation_id"`
	Roots              []string        `json:"workspace_roots"`
	CursorSubagent     string          `json:"subagent_id"`
	CursorSubagentType string          `json:"subagent_type"`
	CursorOutput       json.RawMessage `json:"tool_output"`
	CursorMillis       *float64        `json:"duration"`
	CursorError        string          `json:"error_message"`
}

// parse reads one event, without waiting for the input to end. Its errors
// quote nothing of the input. A field of an unexpected type is left out, since
// clients change monthly.
func parse(input io.Reader) (event, error) {
	limited := &io.LimitedReader{R: input, N: maxPayload}
	reader := bufio.NewReaderSize(limited, 64<<10)
	for mark := []byte("\ufeff"); ; _, _ = reader.Discard(len(mark)) {
		if head, _ := reader.Peek(len(mark)); !bytes.Equal(head, mark) {
			break
		}
	}
	var p payload
	if err := json.NewDecoder(reader).Decode(&p); err != nil {
		if limited.N == 0 {
			return event{}, fmt.Errorf("the input is larger than %d MiB", maxPayload>>20)
		}
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); !mistyped {
			return event{}, errors.New("the input is not JSON in UTF-8")
		}
	}
	e := p.event
	e.Name = strings.ToLower(cmp.Or(e.Name, p.CodeName))
	if e.Name == "beforesubmitprompt" {
		e.Name = promptSubmit
	}
	e.Session = cmp.Or(p.ParentConversation, p.Conversation, e.Session, p.CodeSession)
	e.Subagent, e.SubagentType = cmp.Or(e.Subagent, p.CursorSubagent), cmp.Or(e.SubagentType, p.CursorSubagentType)
	e.Millis, e.Error = cmp.Or(e.Millis, p.CursorMillis), cmp.Or(e.Error, p.CursorError)
	if e.Output == nil {
		e.Output = p.CursorOutput
	}
	if e.fromCursor = p.Conversation != ""; len(p.Roots) > 0 {
		e.Dir = p.Roots[0]
	}
	switch {
	case e.Name == "":
		return e, errors.New("the input has no hook_event_name")
	case e.Session == "":
		return e, errors.New("the input has no session_id or conversation_id")
	case max(len(e.Session), len(e.Tool), len(e.Subagent), len(e.SubagentType)) > maxName:
		return e, fmt.Errorf("a name or id in the input is longer than %d bytes", maxName)
	}
	return e, nil
}

// maxName is the longest name or run id that Perch takes.
const maxName = 200

type claudeDenial struct {
	Output struct {
		Event    string `json:"hookEventName"`
		Decision string `json:"permissionDecision"`
		Reason   string `json:"permissionDecisionReason"`
	} `json:"hookSpecificOutput"`
}

type cursorDenial struct {
	Permission   string `json:"permission"`
	UserMessage  string `json:"user_message"`
	AgentMessage string `json:"agent_message"`
}

// answer is what the hook prints: a denial if there is a reason, else nothing
// that could be taken for an approval, which would skip the user's own prompt.
func (e event) answer(denial string) []byte {
	var reply any
	switch {
	case denial != "" && e.fromCursor:
		reply = cursorDenial{"deny", denial, denial}
	case denial != "":
		// No "continue": Codex would fail the hook for it, and run the tool.
		var d claudeDenial
		d.Output.Event, d.Output.Decision, d.Output.Reason = "PreToolUse", "deny", denial
		reply = d
	case e.fromCursor && (e.Name == preToolUse || e.Name == subagentStart || e.Name == promptSubmit):
		reply = struct{}{} // on these, some versions of Cursor take silence for invalid JSON, and block
	default:
		return nil
	}
	text, _ := json.Marshal(reply) // strings always encode
	return append(text, '\n')
}
