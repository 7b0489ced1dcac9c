package upstream

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
)

// Object is a JSON object whose members stay as their sender wrote them, so
// that fields Perch has never heard of, and numbers that a float cannot hold,
// pass through. Methods that change one return a copy.
type Object map[string]json.RawMessage

// Text returns a member that is a string, or "".
func (o Object) Text(name string) string {
	var text string
	_ = json.Unmarshal(o[name], &text) // any other type counts as absent
	return text
}

// Flag reports whether a member is true.
func (o Object) Flag(name string) bool { return string(o[name]) == "true" }

// Object returns a member that is an object, or nil.
func (o Object) Object(name string) Object {
	var member Object
	_ = json.Unmarshal(o[name], &member) // any other type counts as absent
	return member
}

// Objects returns a member that is a list of objects, or nil.
func (o Object) Objects(name string) []Object {
	var members []Object
	if json.Unmarshal(o[name], &members) != nil {
		return nil
	}
	return members
}

// With returns the object with one member set.
func (o Object) With(name string, value any) Object {
	changed := o.Without()
	changed[name] = Encode(value)
	return changed
}

// Without returns the object less some members.
func (o Object) Without(names ...string) Object {
	changed := make(Object, len(o)+1)
	for name, value := range o {
		changed[name] = value
	}
	for _, name := range names {
		delete(changed, name)
	}
	return changed
}

// Encode writes a value as compact JSON on one line, leaving <, > and & as
// they are. It is for plain structs and for JSON that was parsed before, so a
// value that cannot be written is a bug, and Encode panics.
func Encode(value any) json.RawMessage {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
	return out.Bytes()[:out.Len()-1]
}

// message is any JSON-RPC message.
type message struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  Object          `json:"result,omitzero"`
	Error   *RPCError       `json:"error,omitempty"`
}

func notification(method mcp.MCPMethod, params any) message {
	return message{JSONRPC: mcp.JSONRPC_VERSION, Method: string(method), Params: params}
}

func parseMessage(data []byte) (message, error) {
	var m message
	if err := json.Unmarshal(bytes.ToValidUTF8(data, []byte("\uFFFD")), &m); err != nil {
		return m, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if m.Method == "" && m.Result == nil && m.Error == nil {
		return m, fmt.Errorf("%w: it has neither a result nor an error", ErrMalformed)
	}
	return m, nil
}

// asks reports whether the server waits for an answer to m.
func (m message) asks() bool { return m.Method != "" && len(m.ID) > 0 }

// answers reports whether m is the reply to a request. An error may lack the
// id, where the server did not get as far as reading it.
func (m message) answers(id json.RawMessage) bool {
	anonymous := m.Error != nil && (len(m.ID) == 0 || string(m.ID) == "null")
	return m.Method == "" && (anonymous || bytes.Equal(m.ID, id))
}

func (m message) outcome() (Object, error) {
	if m.Error != nil {
		return nil, m.Error
	}
	return m.Result, nil
}

// answerTo is Perch's reply to a server's own request. It offers no
// capabilities, so it declines all but ping, at once, and the server's tool
// can fail in its own words.
func answerTo(request message) message {
	answer := message{JSONRPC: mcp.JSONRPC_VERSION, ID: request.ID}
	if request.Method == string(mcp.MethodPing) {
		answer.Result = Object{}
	} else {
		answer.Error = &RPCError{Code: mcp.METHOD_NOT_FOUND, Message: "Perch's gateway does not relay " + request.Method}
	}
	return answer
}

// ObjectOf returns the members of a value that encodes as a JSON object.
func ObjectOf(value any) (o Object) {
	_ = json.Unmarshal(Encode(value), &o) // anything else has none
	return o
}
