package apptest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Session is the official Go SDK's client, connected to /mcp.
type Session struct {
	*mcp.ClientSession
	t testing.TB
}

// Connection says how a client connects. Its zero value is the newest revision, at /mcp.
type Connection struct {
	Revision string
	// Query follows /mcp, with its question mark.
	Query  string
	Header http.Header
}

type withHeaders http.Header

func (h withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, h)
	return http.DefaultTransport.RoundTrip(r)
}

// Connect opens an MCP session with a key.
func (p *Perch) Connect(key string, c Connection) Session {
	p.T.Helper()
	headers := withHeaders{"Authorization": {"Bearer " + key}}
	maps.Copy(headers, c.Header)
	transport := &mcp.StreamableClientTransport{Endpoint: p.URL + "/mcp" + c.Query, HTTPClient: &http.Client{Transport: headers}}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(p.T.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: c.Revision})
	if err != nil {
		p.T.Fatal(err)
	}
	p.T.Cleanup(func() { _ = session.Close() })
	return Session{session, p.T}
}

// Try calls a tool, and returns its first text and whether it failed. A string
// of arguments is JSON text.
func (s Session) Try(tool string, args any) (text string, failed bool) {
	s.t.Helper()
	if raw, ok := args.(string); ok {
		args = json.RawMessage(raw)
	}
	result, err := s.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		s.t.Fatalf("%s: %v", tool, err)
	}
	return result.Content[0].(*mcp.TextContent).Text, result.IsError
}

// Call calls a tool that must succeed, and decodes its text.
func Call[T any](s Session, tool string, args any) (out T) {
	s.t.Helper()
	text, failed := s.Try(tool, args)
	if err := json.Unmarshal([]byte(text), &out); err != nil || failed {
		s.t.Fatalf("%s: failed %v, %v: %.500s", tool, failed, err, text)
	}
	return out
}

// WantToolText calls a tool, and checks whether it fails and what it says.
func WantToolText(t *testing.T, s Session, tool, args string, fails bool, parts ...string) {
	t.Helper()
	text, failed := s.Try(tool, args)
	if failed != fails || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
		t.Fatalf("%s %.200s: failed %v with %.1000s; want %v with %q", tool, args, failed, text, fails, parts)
	}
}
