package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/gateway"
	"perch/shared/mcp"
)

// opensLinksSuffix ends the session id of a client that takes URL elicitation.
// No instance remembers a handshake, but the client repeats the id.
const opensLinksSuffix = ".url"

// connectRequest names this Perch's own among the inputRequests of a result. An upstream may be another Perch.
func (e *endpoint) connectRequest() string { return "connect at " + e.PublicURL }

func newSessionID(initialize mcp.Message) string {
	if initialize.OpensLinks() {
		return rand.Text() + opensLinksSuffix
	}
	return rand.Text()
}

// relayOrElicit is relay, but has a client that can do so open the link of a
// gateway.ConnectError. Any other client gets the error, which has the link too.
func (e *endpoint) relayOrElicit(ctx context.Context, r *http.Request, call Call, m mcp.Message) (mcp.Object, error) {
	if answer := m.Params.Object("inputResponses").Object(e.connectRequest()); answer != nil {
		// Accepting says only that the link was opened. The user is not asked twice.
		if answer.Text("action") == string(mcpgo.ElicitationResponseActionAccept) {
			e.Gateway.AwaitAccount(ctx, call.Principal, m.Params.Text("requestState"))
		}
		m.Params = m.Params.Without("inputResponses", "requestState")
		call.params = m.Params
		return e.relay(ctx, r, call, m)
	}

	result, err := e.relay(ctx, r, call, m)
	connect, needed := errors.AsType[*gateway.ConnectError](err)
	if !needed || m.Method == mcpgo.MethodCompletionComplete {
		return result, err
	}
	elicitation := mcp.Object{}.With("mode", mcp.ElicitsURLs).With("url", connect.URL).With("message", connect.Prompt)
	legacyOpensLinks := strings.HasSuffix(call.Session, opensLinksSuffix) || r.Header.Get(mcp.ElicitationHeader) == mcp.ElicitsURLs
	switch {
	case m.Modern() && m.OpensLinks():
		request := mcp.Object{}.With("method", mcpgo.MethodElicitationCreate).With("params", elicitation)
		return mcp.Object{}.With("resultType", mcpgo.ResultTypeInputRequired).
			With("inputRequests", mcp.Object{}.With(e.connectRequest(), request)).With("requestState", connect.State), nil
	case !m.Modern() && legacyOpensLinks:
		data := mcp.Object{}.With("elicitations", []mcp.Object{elicitation.With("elicitationId", rand.Text())})
		return nil, &mcp.Error{Code: mcpgo.URL_ELICITATION_REQUIRED, Message: connect.Error(), Data: mcp.Encode(data)}
	}
	return nil, err
}
