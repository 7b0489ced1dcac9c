package upstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

// parseMessage returns a message that shares data.
func parseMessage(data []byte) (mcp.Message, error) {
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	m, err := mcp.Parse(data)
	// Some servers write empty params as a list, and Perch reads none of a server's.
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!ok || mismatch.Field != "params") {
		return m, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if m.Method == "" && m.Result == nil && m.Error == nil {
		return m, fmt.Errorf("%w: it has neither a result nor an error", ErrMalformed)
	}
	return m, nil
}

// isRequest reports whether the server waits for an answer to m.
func isRequest(m mcp.Message) bool { return m.Method != "" && len(m.ID) > 0 }

// isReplyTo reports whether m answers the request with this id. An error may
// lack the id, if the server did not get as far as reading it.
func isReplyTo(m mcp.Message, id json.RawMessage) bool {
	anonymous := m.Error != nil && (len(m.ID) == 0 || string(m.ID) == "null")
	return m.Method == "" && (anonymous || bytes.Equal(m.ID, id))
}

// answerTo is Perch's reply to a server's own request. It offers no
// capabilities, so it declines all but ping, at once, and the server's tool
// can fail in its own words.
func answerTo(request mcp.Message) mcp.Message {
	if request.Method == mcpgo.MethodPing {
		return mcp.Message{ID: request.ID, Result: mcp.Object{}}
	}
	return request.Reply(nil, &mcp.Error{Code: mcpgo.METHOD_NOT_FOUND, Message: "Perch's gateway does not relay " + string(request.Method)})
}
