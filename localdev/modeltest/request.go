package modeltest

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// A script's prompt ends with scriptPrefix and three digits.
const scriptPrefix = "script-"

// modelRequest has what the model needs of a request in any of the four formats.
type modelRequest struct {
	Model  string        `json:"model"`
	Stream bool          `json:"stream"`
	Tools  []offeredTool `json:"tools"`

	Messages []message       `json:"messages"`
	Input    json.RawMessage `json:"input"` // a prompt, or messages
	Contents []message       `json:"contents"`
}

type message struct {
	Role    string          `json:"role"`
	Type    string          `json:"type"`
	Content json.RawMessage `json:"content"` // text, or parts
	Parts   []part          `json:"parts"`
}

type part struct {
	Text string `json:"text"`
	// Sealed is what one Codex agent tells another.
	Sealed string `json:"encrypted_content"`
}

// words returns what the user said in a message, which leaves out the results of tools.
func (m message) words() (words string) {
	if m.Role != "user" && m.Type != "agent_message" {
		return ""
	}
	parts := m.Parts
	if json.Unmarshal(m.Content, &words) != nil {
		_ = json.Unmarshal(m.Content, &parts) // Gemini has no content
	}
	for _, p := range parts {
		words += p.Text + p.Sealed
	}
	return words
}

// script returns the prompt of the last script that the user named, or "".
func (r modelRequest) script() string {
	var input []message
	if json.Unmarshal(r.Input, &input) != nil {
		input = []message{{Role: "user", Content: r.Input}}
	}
	var said strings.Builder
	for _, m := range slices.Concat(r.Messages, input, r.Contents) {
		said.WriteString(m.words())
	}
	const start = "Play " + scriptPrefix
	at := strings.LastIndex(said.String(), start)
	if at < 0 {
		return ""
	}
	return said.String()[at:min(at+len(start)+3, said.Len())]
}

// offeredTool is a tool, or a group of them.
type offeredTool struct {
	Name     string `json:"name"`
	Function struct {
		Name string `json:"name"`
	} `json:"function"`
	Tools        []offeredTool `json:"tools"` // of a namespace, in Responses
	Declarations []offeredTool `json:"functionDeclarations"`
}

// toolUse is a call by the name that the client gave its tool.
type toolUse struct{ namespace, name, arguments string }

func (r modelRequest) offered() (all []toolUse) {
	for _, tool := range r.Tools {
		inner := slices.Concat(tool.Tools, tool.Declarations)
		if len(inner) == 0 {
			all = append(all, toolUse{name: cmp.Or(tool.Name, tool.Function.Name)})
		}
		for _, each := range inner {
			all = append(all, toolUse{namespace: tool.Name, name: each.Name})
		}
	}
	return all
}

func (r modelRequest) use(call Call) (use toolUse, found bool) {
	offered := r.offered()
	i := slices.IndexFunc(offered, func(o toolUse) bool { return o.name == call.Tool })
	if i < 0 {
		i = slices.IndexFunc(offered, func(o toolUse) bool { return strings.HasSuffix(o.name, call.Tool) })
	}
	if i < 0 {
		return toolUse{}, false
	}
	use = offered[i]
	use.arguments = call.Arguments
	return use, true
}
