package dialect

import (
	"cmp"
	"strings"

	"perch/shared/base/text"
	"perch/shared/trace"
)

// Senders copy messages in their provider's own shape as often as in GenAI's, so
// this file reads those of GenAI, OpenAI, Anthropic, Gemini and the Vercel AI SDK alike.

// The roles of a trace.Message.
const (
	roleSystem    = "system"
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

func roleOf(told string) string {
	switch role := strings.ToLower(told); role {
	case "developer":
		return roleSystem
	case "human":
		return roleUser
	case "ai", "model":
		return roleAssistant
	case "function":
		return roleTool
	default:
		return shortName(role)
	}
}

// hasRoom takes one of the export's parts, and reports whether there was one.
func (r *record) hasRoom() bool {
	if r.partsLeft > 0 {
		r.partsLeft--
		return true
	}
	if !r.overflowed {
		r.overflowed = true
		r.cut("Messages were left out, as the export had over %d parts of messages. Export smaller batches.", maxParts)
	}
	return false
}

// said returns plain text as a conversation of one message.
func (r *record) said(role, words string) []trace.Message {
	if !r.keepContent {
		return nil
	}
	return r.appendMessage(nil, role, r.appendText(nil, trace.PartText, words))
}

// conversation reads a list of messages, one message, or plain text. role is for those that tell none.
func (r *record) conversation(role, written string) (messages []trace.Message) {
	if !r.keepContent || written == "" {
		return nil
	}
	v := parse(written)
	if v.First() != '[' {
		return r.readMessage(nil, role, v)
	}
	for item := range v.Entries() {
		messages = r.readMessage(messages, role, item)
	}
	return messages
}

// instructions reads a system's instructions, which are parts or plain text.
func (r *record) instructions(written string) []trace.Message {
	if !r.keepContent {
		return nil
	}
	return r.appendMessage(nil, roleSystem, r.readParts(nil, parse(written)))
}

func (r *record) readMessage(messages []trace.Message, role string, v value) []trace.Message {
	m := membersOf(v)
	if choice := m.get("message"); exists(choice) {
		v = parse(choice.String())
		m = membersOf(v)
	}
	role = cmp.Or(roleOf(m.text("role")), role)
	content, calls := m.get("parts", "content"), m.get("tool_calls")
	if !exists(content) && !exists(calls) && !exists(m.get("role")) || exists(m.get("type")) && !exists(m.get("role")) {
		// A part that stands alone, as OpenAI's Responses have calls and their results.
		return r.appendMessage(messages, role, r.readParts(nil, v))
	}
	var parts []trace.Part
	if role == roleTool && (content.First() != '[' || exists(m.get("tool_call_id", "id"))) {
		parts = r.appendCall(nil, trace.PartToolResult, m.text("name"), m.text("tool_call_id", "id"), content.String())
	} else {
		parts = r.readParts(nil, content)
	}
	for call := range parse(calls.String()).Entries() {
		parts = r.readCall(parts, membersOf(call))
	}
	return r.appendMessage(messages, role, parts)
}

// appendMessage leaves out a message with no parts. One of only results is a tool's, and one of only calls the assistant's.
func (r *record) appendMessage(messages []trace.Message, role string, parts []trace.Part) []trace.Message {
	if len(parts) == 0 {
		return messages
	}
	switch {
	case allOfType(parts, trace.PartToolResult):
		role = roleTool
	case allOfType(parts, trace.PartToolCall):
		role = roleAssistant
	}
	return append(messages, trace.Message{Role: role, Parts: parts})
}

func allOfType(parts []trace.Part, wanted trace.PartType) bool {
	for _, part := range parts {
		if part.Type != wanted {
			return false
		}
	}
	return true
}

// readParts reads a list of parts, or one.
func (r *record) readParts(parts []trace.Part, v value) []trace.Part {
	if v.First() != '[' {
		return r.readPart(parts, v)
	}
	for item := range v.Entries() {
		parts = r.readPart(parts, item)
	}
	return parts
}

func (r *record) readPart(parts []trace.Part, v value) []trace.Part {
	p := membersOf(v)
	if p == nil {
		return r.appendText(parts, trace.PartText, v.String())
	}
	switch partType := p.text("type"); partType {
	case "text", "input_text", "output_text", "refusal":
		return r.appendText(parts, trace.PartText, p.text("content", "text", "refusal"))
	case "reasoning", "thinking":
		return r.appendText(parts, trace.PartReasoning, p.text("content", "text", "thinking", "summary"))
	case "tool_call", "tool-call", "tool_use", "function_call", "server_tool_call":
		return r.readCall(parts, p)
	case "tool_call_response", "tool-result", "tool_result", "function_call_output", "server_tool_call_response":
		return r.readResult(parts, p)
	case "":
		return r.readUntypedPart(parts, p, v)
	default:
		return r.appendText(parts, trace.PartOther, shortName(partType))
	}
}

// readUntypedPart reads a part of Gemini's or Bedrock's, which its one member names.
func (r *record) readUntypedPart(parts []trace.Part, p object, whole value) []trace.Part {
	call, result := p.get("functionCall", "function_call", "toolUse"), p.get("functionResponse", "function_response", "toolResult")
	switch {
	case exists(call):
		return r.readCall(parts, membersOf(call))
	case exists(result):
		return r.readResult(parts, membersOf(result))
	case exists(p.get("inlineData", "inline_data", "fileData", "file_data")):
		return r.appendText(parts, trace.PartOther, "file")
	case p.text("thought") == "true":
		return r.appendText(parts, trace.PartReasoning, p.text("text"))
	case exists(p.get("text")):
		return r.appendText(parts, trace.PartText, p.text("text"))
	}
	return r.appendText(parts, trace.PartText, whole.String()) // a shape that Perch does not know is shown as it came
}

var callIDMembers = []string{"call_id", "toolCallId", "tool_use_id", "toolUseId", "id"}

func (r *record) readCall(parts []trace.Part, call object) []trace.Part {
	id := call.text(callIDMembers...)
	if function := membersOf(call.get("function")); function != nil {
		call = function
	}
	return r.appendCall(parts, trace.PartToolCall, call.text("name", "toolName"), id, call.text("arguments", "input", "args"))
}

func (r *record) readResult(parts []trace.Part, result object) []trace.Part {
	output := result.get("response", "result", "output", "content")
	if tagged := membersOf(output); result.text("type") == "tool-result" && exists(tagged.get("type")) && exists(tagged.get("value")) {
		output = tagged.get("value")
	}
	return r.appendCall(parts, trace.PartToolResult, result.text("name", "toolName"), result.text(callIDMembers...), output.String())
}

func (r *record) appendText(parts []trace.Part, partType trace.PartType, words string) []trace.Part {
	if words == "" || !r.hasRoom() {
		return parts
	}
	return append(parts, trace.Part{Type: partType, Text: r.bounded("A message", words, maxContent)})
}

// appendCall adds a call with its arguments, or a result.
func (r *record) appendCall(parts []trace.Part, partType trace.PartType, tool, id, data string) []trace.Part {
	if tool == "" && id == "" && data == "" || !r.hasRoom() {
		return parts
	}
	return append(parts, trace.Part{Type: partType, Tool: shortName(tool), CallID: shortName(id), JSON: r.jsonOf(data)})
}

// flatKeys are the keys in which a dialect flattens one message into attributes.
type flatKeys struct {
	role, content, name, callID string
	// parts and calls are prefixes of lists, whose items have the keys that follow each.
	parts, partType, partText              string
	calls, idOfCall, tool, argumentsOfCall string
}

// flatConversation takes the messages that were flattened under a prefix.
func (r *record) flatConversation(role, prefix string, keys flatKeys) (messages []trace.Message) {
	if !r.keepContent {
		return nil
	}
	for _, m := range r.takeList(prefix) {
		told, content := cmp.Or(roleOf(m.peek(keys.role)), role), m.peek(keys.content)
		parts := r.flatParts(m, keys)
		switch {
		case told == roleTool && len(parts) == 0:
			parts = r.appendCall(nil, trace.PartToolResult, m.peek(keys.name), m.peek(keys.callID), content)
		case len(parts) > 0: // the content repeats them
		case strings.HasPrefix(content, `[{"type"`):
			parts = r.readParts(nil, parse(content))
		default:
			parts = r.appendText(nil, trace.PartText, content)
		}
		for _, call := range m.takeList(keys.calls) {
			parts = r.appendCall(parts, trace.PartToolCall, call.peek(keys.tool), call.peek(keys.idOfCall), call.peek(keys.argumentsOfCall))
		}
		messages = r.appendMessage(messages, told, parts)
	}
	return messages
}

func (r *record) flatParts(message attributes, keys flatKeys) (parts []trace.Part) {
	if keys.parts == "" {
		return nil
	}
	for _, part := range message.takeList(keys.parts) {
		switch partType := part.peek(keys.partType); partType {
		case "text", "":
			parts = r.appendText(parts, trace.PartText, part.peek(keys.partText))
		case "reasoning":
			parts = r.appendText(parts, trace.PartReasoning, part.peek(keys.partText))
		default:
			parts = r.appendText(parts, trace.PartOther, shortName(partType))
		}
	}
	return parts
}

// setCall gives a tool or a step its arguments and its result, unless it has them.
func (r *record) setCall(arguments, result string) {
	s := &r.span
	if s.Kind == trace.KindTool && s.InputHash == "" && arguments != "" {
		// The run's id keeps a table of common arguments from finding them by their hash.
		s.InputHash = text.Hash(cmp.Or(s.Session, s.TraceID), arguments)
	}
	if r.keepContent && r.content.Arguments == nil {
		r.content.Arguments = r.jsonOf(arguments)
	}
	if r.keepContent && r.content.Result == nil {
		r.content.Result = r.jsonOf(result)
	}
}
