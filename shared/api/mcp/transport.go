package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"unicode/utf8"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"perch/shared/access"
	"perch/shared/api/lambdahttp"
	"perch/shared/mcp"
)

const maxBody = lambdahttp.MaxPayloadBytes

// endpoint does what comes before the protocol: origin, key and session.
type endpoint struct {
	Config
	protocol http.Handler
}

// exchange is one request on its way through mcp-go, and the answer that mcp-go gave.
type exchange struct {
	mcp.Message

	call Call
	// modern is set from revision 2026-07-28 on.
	modern bool
	// accepted is set once mcp-go has found the request well formed.
	accepted bool
	// relayed is another server's result, which one of Perch's tools passes on.
	relayed mcp.Object
	answer  *httptest.ResponseRecorder
}

// exchangeKey carries the exchange across mcp-go.
type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// ownResult is the result that mcp-go gave, if it gave one.
func (x *exchange) ownResult() mcp.Object {
	var reply mcp.Object
	_ = json.Unmarshal(x.answer.Body.Bytes(), &reply) // nil has no result either
	return reply.Object("result")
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
		writeJSON(w, http.StatusBadRequest, json.RawMessage(mcp.Unparsable("The body is not UTF-8").Encode()))
		return
	}

	x := &exchange{answer: httptest.NewRecorder(), modern: mcpgo.IsModernProtocol(r.Header.Get(mcpgo.HeaderProtocolVersion))}
	_ = json.Unmarshal(body, x) // mcp-go says what is wrong with a body
	switch x.Method {
	case mcpgo.MethodInitialize:
		// The id only ties a client's reports to the run that it registers.
		// Nothing is stored now, and any instance accepts any id.
		w.Header().Set(server.HeaderKeySessionID, rand.Text())
	case mcpgo.MethodSubscriptionsListen:
		x.reply(w, nil, &mcp.Error{Code: mcpgo.METHOD_NOT_FOUND, Message: "Perch sends no notifications, so there is nothing to listen to"})
		return
	}

	x.call = Call{
		Principal: caller, Session: r.Header.Get(server.HeaderKeySessionID),
		Agent: r.Header.Get("X-Perch-Agent"), Run: r.Header.Get("X-Perch-Run"), Parent: r.Header.Get("X-Perch-Parent"),
		IdempotencyKey: r.Header.Get("Idempotency-Key"),
	}
	x.call.params = x.Params
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	r.Header.Set("Content-Type", "application/json")
	r.Body = io.NopCloser(bytes.NewReader(body))
	e.answer(w, r, x)
}

// answer has mcp-go check and answer a request, and the gateway amend that.
func (e *endpoint) answer(w http.ResponseWriter, r *http.Request, x *exchange) {
	e.protocol.ServeHTTP(x.answer, r)
	if x.accepted {
		switch result, err := e.amend(r.Context(), r, x); {
		case err != nil:
			if _, verbatim := mcp.AsError(err); !verbatim {
				err = e.explain(r.Context(), string(x.Method), err)
			}
			x.reply(w, nil, err)
			return
		case result != nil:
			x.reply(w, result, nil)
			return
		}
	}
	maps.Copy(w.Header(), x.answer.Header())
	w.WriteHeader(x.answer.Code)
	_, _ = w.Write(x.answer.Body.Bytes()) // the writer is a buffer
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

// modernStatus is the HTTP status that revision 2026-07-28 gives an error, where it is not 200.
var modernStatus = map[int]int{
	mcpgo.METHOD_NOT_FOUND: http.StatusNotFound, mcpgo.INVALID_REQUEST: http.StatusBadRequest, mcpgo.INVALID_PARAMS: http.StatusBadRequest,
	mcpgo.HEADER_MISMATCH: http.StatusBadRequest, mcpgo.MISSING_REQUIRED_CLIENT_CAPABILITY: http.StatusBadRequest,
}

func (x *exchange) reply(w http.ResponseWriter, result mcp.Object, err error) {
	reply, status := x.Reply(result, err), http.StatusOK
	if reply.Error != nil && x.modern {
		status = cmp.Or(modernStatus[reply.Error.Code], status)
	}
	writeJSON(w, status, json.RawMessage(reply.Encode()))
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(body) // the writer is a buffer
}
