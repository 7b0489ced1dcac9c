package mcp

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"unicode/utf8"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"perch/shared/access"
	"perch/shared/api/lambdahttp"
	v1 "perch/shared/api/v1"
	"perch/shared/mcp"
)

const maxBody = lambdahttp.MaxPayloadBytes

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !e.originAllowed(r) {
		refuse(w, http.StatusForbidden, "Pages of another site may not call Perch")
		return
	}
	if r.Method != http.MethodPost {
		// There is no stream to open and no session to end.
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, "This is Perch's MCP endpoint; it takes only POST")
		return
	}
	caller, err := e.Access.Authenticate(r.Context(), access.HeaderProof(r.Header), access.Read)
	if err != nil {
		f := e.explain(r.Context(), "", err)
		refuse(w, f.Kind.Status(), f.Message)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		refuse(w, http.StatusRequestEntityTooLarge, "The request is over the limit of 6 MB")
		return
	}
	if !utf8.Valid(body) {
		writeJSON(w, http.StatusBadRequest, mcp.Unparsable("The body is not UTF-8").Encode())
		return
	}
	if err := mcp.CheckSize(body); err != nil {
		refuse(w, http.StatusRequestEntityTooLarge, err.Error())
		return
	}
	e.dispatch(w, r, caller, body)
}

// dispatch answers a tool call, or a request that involves other servers. It passes any other to mcp-go.
func (e *endpoint) dispatch(w http.ResponseWriter, r *http.Request, caller access.Principal, body []byte) {
	m, regular := mcp.ParseRegular(body)
	if !regular {
		m, _ = mcp.Parse(body) // mcp-go says what is wrong with it
	}
	call := Call{
		Principal: caller, Session: r.Header.Get(server.HeaderKeySessionID),
		Agent: r.Header.Get("X-Perch-Agent"), Run: r.Header.Get("X-Perch-Run"), Parent: r.Header.Get("X-Perch-Parent"),
		IdempotencyKey: r.Header.Get("Idempotency-Key"), SentAt: r.Header.Get(v1.SentAtHeader), params: m.Params,
	}
	client := caller.Via.KeyID + " " + call.Session
	switch {
	case m.Method == mcpgo.MethodInitialize:
		// The id only ties a client's reports to the run that it registers.
		// Nothing is stored now, and any instance accepts any id.
		w.Header().Set(server.HeaderKeySessionID, newSessionID(m))
	case m.Method == mcpgo.MethodNotificationCancelled && call.Session != "":
		e.running.Cancel(client, m)
	case m.Method == mcpgo.MethodSubscriptionsListen:
		reply(w, m, nil, &mcp.Error{Code: mcpgo.METHOD_NOT_FOUND, Message: "Perch sends no notifications, so there is nothing to listen to"})
		return
	}
	ownTool, isOwn := e.ownToolOf(m)
	if !regular || (!isOwn && !e.needsGateway(m)) || !wellFormed(r.Header, m, body) {
		r = r.WithContext(context.WithValue(r.Context(), callKey{}, call))
		r.Header.Set("Content-Type", "application/json")
		r.Body = io.NopCloser(bytes.NewReader(body))
		e.library.ServeHTTP(w, r)
		return
	}
	ctx := r.Context()
	if call.Session != "" { // without which no client can cancel
		var finish func() bool
		ctx, finish = e.running.Start(ctx, client, m)
		defer finish()
	}
	if isOwn {
		reply(w, m, e.callOwn(ctx, ownTool, call), nil)
		return
	}
	result, err := e.relayOrElicit(ctx, r, call, m)
	if _, verbatim := mcp.AsError(err); err != nil && !verbatim {
		err = e.explain(ctx, cmp.Or(m.Params.Text("name"), string(m.Method)), err)
	}
	reply(w, m, result, err)
}

func (e *endpoint) originAllowed(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin == "" || origin == e.PublicURL || (err == nil && parsed.Host == r.Host)
}

// modernStatus is the HTTP status that revision 2026-07-28 gives an error, where it is not 200.
var modernStatus = map[int]int{
	mcpgo.METHOD_NOT_FOUND: http.StatusNotFound, mcpgo.INVALID_REQUEST: http.StatusBadRequest, mcpgo.INVALID_PARAMS: http.StatusBadRequest,
	mcpgo.HEADER_MISMATCH: http.StatusBadRequest, mcpgo.MISSING_REQUIRED_CLIENT_CAPABILITY: http.StatusBadRequest,
}

func reply(w http.ResponseWriter, request mcp.Message, result mcp.Object, err error) {
	answer, status := request.Reply(result, err), http.StatusOK
	if answer.Error != nil && request.Modern() {
		status = cmp.Or(modernStatus[answer.Error.Code], status)
	}
	writeJSON(w, status, answer.Encode())
}

func refuse(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, mcp.Encode(mcp.Object{}.With("error", message)))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // the writer is a buffer
}
