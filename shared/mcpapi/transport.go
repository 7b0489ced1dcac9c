package mcpapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"perch/shared/access"
	"perch/shared/lambdahttp"
)

const maxBody = lambdahttp.MaxPayloadBytes

// endpoint does what comes before the protocol: origin, key and session.
type endpoint struct {
	Config
	protocol http.Handler
}

// callKey carries the Call across mcp-go, from the request to the tool.
type callKey struct{}

func callOf(ctx context.Context) Call { return ctx.Value(callKey{}).(Call) }

// envelope is the part of a JSON-RPC message that is looked at before mcp-go has it.
type envelope struct {
	ID     json.RawMessage `json:"id"`
	Method mcp.MCPMethod   `json:"method"`
}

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
	caller, err := e.Access.Authenticate(r.Context(), access.Presented(r.Header.Get))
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
		writeRPCError(w, http.StatusBadRequest, nil, mcp.PARSE_ERROR, "The body is not UTF-8")
		return
	}

	var message envelope
	_ = json.Unmarshal(body, &message) // mcp-go says what is wrong with a body
	switch message.Method {
	case mcp.MethodInitialize:
		// The id only ties a client's reports to the run that it registers.
		// Nothing is stored now, and any instance accepts any id.
		w.Header().Set(server.HeaderKeySessionID, rand.Text())
	case mcp.MethodSubscriptionsListen:
		writeRPCError(w, http.StatusNotFound, message.ID, mcp.METHOD_NOT_FOUND, "Perch sends no notifications, so there is nothing to listen to")
		return
	}

	call := Call{
		Caller: caller, Session: r.Header.Get(server.HeaderKeySessionID),
		Agent: r.Header.Get("X-Perch-Agent"), Run: r.Header.Get("X-Perch-Run"), IdempotencyKey: r.Header.Get("Idempotency-Key"),
	}
	r = r.WithContext(context.WithValue(r.Context(), callKey{}, call))
	r.Header.Set("Content-Type", "application/json")
	r.Body = io.NopCloser(bytes.NewReader(body))
	e.protocol.ServeHTTP(w, r)
}

func (e *endpoint) originAllowed(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin == "" || origin == e.PublicURL || (err == nil && parsed.Host == r.Host)
}

func refuse(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, struct {
		Error string `json:"error"`
	}{message})
}

func writeRPCError(w http.ResponseWriter, status int, id json.RawMessage, code int, message string) {
	writeJSON(w, status, struct {
		JSONRPC string                  `json:"jsonrpc"`
		ID      json.RawMessage         `json:"id"`
		Error   mcp.JSONRPCErrorDetails `json:"error"`
	}{mcp.JSONRPC_VERSION, id, mcp.JSONRPCErrorDetails{Code: code, Message: message}})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(body) // the writer is a buffer
}
