package coding

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// The events that Perch acts on: Claude Code's names, in lower case.
const (
	SessionStart      = "sessionstart"
	PromptSubmit      = "userpromptsubmit"
	PreToolUse        = "pretooluse"
	PermissionRequest = "permissionrequest"
	PostToolUse       = "posttooluse"
	PostToolFailure   = "posttoolusefailure"
	Notification      = "notification"
	SubagentStart     = "subagentstart"
	SubagentStop      = "subagentstop"
	TurnEnd           = "stop"
	TurnFailure       = "stopfailure"
	SessionEnd        = "sessionend"
)

// Event is a hook's input from any client. It is never stored.
type Event struct {
	Name, Session, Dir           string
	Source, Prompt, Notification string
	Subagent, SubagentType       string
	Tool, CallID                 string
	Input, Output                json.RawMessage
	Millis                       *float64
	// Status is "error" at the end of a turn or a session that failed.
	Status, Error        string
	TimedOut, Background bool

	answer func(Event, string) any
	warn   func(Event, string) any
}

// Fields is a JSON object.
type Fields map[string]json.RawMessage

// get returns the zero T for a field that is missing or has another type, since clients change monthly.
func get[T any](in Fields, name string) (value T) {
	if in[name] == nil || json.Unmarshal(in[name], &value) != nil {
		return *new(T)
	}
	return value
}

func (in Fields) text(name string) string { return get[string](in, name) }

// Read translates the input of the hook installed for one of HookNames. The
// input's own fields outrank that name: some clients run Claude Code's hooks too.
func Read(name string, in Fields) Event {
	sent := func(c Client) bool {
		return slices.ContainsFunc(c.ownFields, func(field string) bool { return in[field] != nil })
	}
	sender, _ := find(name)
	if i := slices.IndexFunc(clients, sent); i >= 0 && !sent(sender) {
		sender = clients[i]
	}
	e := sender.read(in)
	e.answer, e.warn = sender.answer, sender.warn
	return e
}

// Answer is what the hook prints: a denial if there is a reason, else nothing
// that could be taken for an approval, which would skip the user's own prompt.
func (e Event) Answer(denial string) []byte {
	if e.answer == nil || e.answer(e, denial) == nil {
		return nil
	}
	text, _ := json.Marshal(e.answer(e, denial)) // strings always encode
	return append(text, '\n')
}

// Warn is what the hook prints at a session's start or a prompt, to show its person a message and block nothing.
func (e Event) Warn(message string) []byte {
	text, _ := json.Marshal(e.warn(e, message)) // strings always encode
	return append(text, '\n')
}

// Unquoted returns the text inside a JSON string, in which some clients wrap a tool's input and output, and any other value as it is.
func Unquoted(value json.RawMessage) []byte {
	var text string
	if bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil {
		return []byte(text)
	}
	return value
}

func fieldsOf(value json.RawMessage) (in Fields) {
	_ = json.Unmarshal(Unquoted(value), &in) // a value of another shape has no fields
	return in
}

// Subject returns the command line of a call to any client's shell tool, or else the file that the call names.
func (e Event) Subject() (command, file string) {
	arguments := fieldsOf(e.Input)
	for _, c := range clients {
		if slices.Contains(c.shellTools, strings.ToLower(e.Tool)) {
			return arguments.text("command"), ""
		}
		for _, name := range c.fileArguments {
			file = cmp.Or(file, arguments.text(name))
		}
	}
	return "", file
}

// Failed reports whether a finished call went wrong. Some clients say so only in its output.
func (e Event) Failed() bool {
	result := fieldsOf(e.Output)
	return e.Name == PostToolFailure || get[bool](result, "isError") || slices.ContainsFunc(clients, func(c Client) bool {
		return c.exitCode != "" && get[int](result, c.exitCode) != 0
	})
}
