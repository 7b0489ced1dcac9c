package upstreamtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"perch/shared/mcp"
)

// Mock is a server of revision 2025-06-18 that offers only tools and counts
// what happens to it. Set its fields while no request is under way.
type Mock struct {
	URL string
	// Token, unless empty, is the bearer token without which it answers 401.
	Token string
	// StaleStatus is its answer to an unknown session, 404 by default.
	StaleStatus int
	// Cursor is the nextCursor of every page.
	Cursor string
	// OnCall answers tools/call. By default the result's text is the tool's name.
	OnCall func(http.ResponseWriter, *http.Request, Call)
	OnGet  http.HandlerFunc

	mu       sync.Mutex
	tools    []string
	sessions map[string]bool
	counts   Counts
}

// Counts is what a Mock has seen.
type Counts struct {
	Calls, Cancelled int
	Opened, Open     int // sessions
}

// Call is a request to a Mock.
type Call struct {
	// N counts tool calls from 1.
	N      int             `json:"-"`
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Name string `json:"name"`
	} `json:"params"`
}

// Reply answers with result, which is sent as it is.
func (c Call) Reply(w http.ResponseWriter, result string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, c.ID, result)
}

// Tool is the definition of a tool that takes any arguments.
func Tool(name, description string) string {
	return fmt.Sprintf(`{"name":%s,"description":%s,"inputSchema":{"type":"object"}}`, mcp.Encode(name), mcp.Encode(description))
}

// NewMock runs a Mock with tools of these names on loopback, until the test ends.
func NewMock(t testing.TB, names ...string) *Mock {
	m := &Mock{sessions: map[string]bool{}}
	for _, name := range names {
		m.tools = append(m.tools, Tool(name, "Does "+name+"."))
	}
	m.URL = listen(t, m)
	return m
}

// SetTools replaces the definitions that it lists.
func (m *Mock) SetTools(definitions ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tools = definitions
}

// Forget drops every session, as a restart would.
func (m *Mock) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.sessions)
}

// Counts returns what it has seen so far.
func (m *Mock) Counts() Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Open = len(m.sessions)
	return m.counts
}

func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var c Call
	_ = json.NewDecoder(r.Body).Decode(&c) // GET and DELETE have no body
	switch {
	case m.Token != "" && r.Header.Get("Authorization") != "Bearer "+m.Token:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodGet && m.OnGet != nil:
		m.OnGet(w, r)
	case !m.answer(w, r, &c):
	case m.OnCall != nil:
		m.OnCall(w, r, c)
	default:
		c.Reply(w, fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, c.Params.Name))
	}
}

// answer deals with all but a tool call, for which it returns true.
func (m *Mock) answer(w http.ResponseWriter, r *http.Request, c *Call) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	session := r.Header.Get("Mcp-Session-Id")
	switch {
	case c.Method == "initialize":
		m.counts.Opened++
		session = fmt.Sprint("session-", m.counts.Opened)
		m.sessions[session] = true
		w.Header().Set("Mcp-Session-Id", session)
		c.Reply(w, `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mock","version":"1"}}`)
	case session == "":
		http.Error(w, "no session", http.StatusBadRequest)
	case !m.sessions[session]:
		http.Error(w, "No valid session ID provided", cmp.Or(m.StaleStatus, http.StatusNotFound))
	case r.Method == http.MethodDelete:
		delete(m.sessions, session)
	case c.Method == "tools/list":
		c.Reply(w, fmt.Sprintf(`{"tools":[%s],"nextCursor":%q}`, strings.Join(m.tools, ","), m.Cursor))
	case c.Method == "tools/call":
		m.counts.Calls++
		c.N = m.counts.Calls
		return true
	case c.Method == "notifications/cancelled":
		m.counts.Cancelled++
		fallthrough
	default:
		w.WriteHeader(http.StatusAccepted)
	}
	return false
}
