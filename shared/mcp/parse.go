package mcp

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/text"
)

// The members that the protocol defines in a message and in its params.
var (
	envelopeMembers = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	paramsMembers   = []string{
		"_meta", "argument", "arguments", "capabilities", "clientInfo", "context", "cursor", "inputResponses", "level", "message", "name", "notifications",
		"progress", "progressToken", "protocolVersion", "reason", "ref", "requestId", "requestState", "task", "taskId", "total", "uri",
	}
)

// Parse reads a message as json.Unmarshal does, and like it returns what it
// could read beside an error. The message shares data, which must not change afterwards.
func Parse(data []byte) (Message, error) {
	m, regular := ParseRegular(data)
	if regular {
		return m, nil
	}
	var irregular Message
	err := json.Unmarshal(data, &irregular)
	return irregular, err
}

// ParseRegular is Parse for a message that every reader takes in the same way. It refuses one
// that repeats a member of the protocol, spells it in another case, or gives it the wrong type.
// It checks the syntax once, and decodes nothing inside params or result.
func ParseRegular(data []byte) (m Message, regular bool) {
	if !jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return Message{}, false
	}
	envelope, regular := membersOf(text.WalkJSON(data), envelopeMembers)
	if !regular || !envelope.hasType("jsonrpc", '"') || !envelope.hasType("method", '"') || !envelope.hasType("params", '{') || !envelope.hasType("result", '{') {
		return Message{}, false
	}
	m = Message{Version: envelope.Text("jsonrpc"), ID: envelope["id"], Method: mcpgo.MCPMethod(envelope.Text("method")), Result: envelope.Object("result")}
	if params := text.WalkJSON(envelope["params"]); params.First() == '{' {
		m.Params, regular = membersOf(params, paramsMembers)
	}
	if envelope["error"] != nil && m.Method == "" { // in a request it means nothing
		var failure *Error
		regular = regular && json.Unmarshal(envelope["error"], &failure) == nil
		m.Error = failure
	}
	return m, regular
}

// hasType reports whether a member is absent, null, or of the type that starts with first.
func (o Object) hasType(name string, first byte) bool {
	member := o[name]
	return len(member) == 0 || member[0] == 'n' || member[0] == first
}

// membersOf splits an object of a valid text, and returns nil for any other value. It
// is regular if none of the defined names is repeated, or spelled in another case.
func membersOf(object text.JSONValue, defined []string) (members Object, regular bool) {
	if object.First() != '{' {
		return nil, false
	}
	members, regular = Object{}, true
	for written, member := range object.Entries() {
		name := decodeString(written)
		i := slices.IndexFunc(defined, func(known string) bool { return strings.EqualFold(known, name) })
		if i >= 0 && (defined[i] != name || members[name] != nil) {
			regular = false
		}
		members[name] = slices.Clip(member.Bytes())
	}
	return members, regular
}
