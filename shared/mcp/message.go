// Package mcp holds what Perch's MCP endpoint, its gateway and perch connect
// share of the protocol: the JSON-RPC envelope, the differences between
// revisions, and the naming of other servers' tools. Results stay undecoded,
// which mcp-go's types do not allow. Transports belong to the packages that use it.
package mcp

import (
	"encoding/json"
	"errors"
	"fmt"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/fault"
	"perch/shared/mcp/tool"
)

// Message is a JSON-RPC request, notification or reply.
type Message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  mcpgo.MCPMethod `json:"method,omitempty"`
	Params  Object          `json:"params,omitzero"`
	Result  Object          `json:"result,omitzero"`
	Error   *Error          `json:"error,omitempty"`
}

// Outcome returns a reply's result, or its *Error.
func (m Message) Outcome() (Object, error) {
	if m.Error != nil {
		return nil, m.Error
	}
	return m.Result, nil
}

// Reply answers a client's request in the client's revision. The client reads
// err, so it must hold nothing secret.
func (m Message) Reply(result Object, err error) Message {
	result, err = m.withoutRetiredElicitation(result, err)
	if m.isToolFailure(err) {
		result, err = Failure(err), nil
	}
	if err == nil {
		return Message{ID: m.ID, Result: resultForClient(m.Method, result, m.Modern())}
	}
	failure := Error{Code: mcpgo.INTERNAL_ERROR, Message: err.Error()}
	if given, ok := AsError(err); ok {
		failure = *given
	} else if fault.Is(err, fault.KindNotFound) || fault.Is(err, fault.KindInvalid) {
		failure.Code = mcpgo.INVALID_PARAMS
	}
	if m.Modern() && failure.Code == mcpgo.RESOURCE_NOT_FOUND { // a code that modern revisions retired
		failure.Code = mcpgo.INVALID_PARAMS
	}
	return Message{ID: m.ID, Error: &failure}
}

// isToolFailure reports whether an error belongs in a tool's result, which a
// model reads. A JSON-RPC error and an unknown tool stay protocol errors.
func (m Message) isToolFailure(err error) bool {
	if _, verbatim := AsError(err); err == nil || verbatim || m.Method != mcpgo.MethodToolsCall {
		return false
	}
	_, prefixed := ServerOf(m.Params.Text("name"))
	return !prefixed || !fault.Is(err, fault.KindNotFound)
}

// Failure is the result of a tool that failed.
func Failure(err error) Object { return toolResult(tool.Failure(err.Error())) }

// ResultOf is the result of one of Perch's own tools, given what the tool returned.
func ResultOf(out any, err error) (Object, error) {
	if err != nil {
		return nil, err
	}
	result, err := tool.Result(out)
	if err != nil {
		return nil, err
	}
	return toolResult(result), nil
}

// toolResult has the members that Perch's tools set. mcp-go would encode each several times over.
func toolResult(result *mcpgo.CallToolResult) Object {
	members := Object{"content": Encode(result.Content), "structuredContent": Encode(result.StructuredContent)}
	if result.IsError {
		members["isError"] = json.RawMessage("true")
	}
	return members
}

// Unparsable is the reply to a message whose id could not be read.
func Unparsable(reason string) Message {
	return Message{ID: json.RawMessage("null"), Error: &Error{Code: mcpgo.PARSE_ERROR, Message: reason}}
}

// Error is a JSON-RPC error. One from another server is passed on
// unchanged, unless the client's revision has retired its code.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Error completes a sentence that starts with the server's name.
func (e *Error) Error() string {
	return fmt.Sprintf("answered with error %d: %s", e.Code, e.Message)
}

// AsError finds a JSON-RPC error in err's chain.
func AsError(err error) (*Error, bool) { return errors.AsType[*Error](err) }
