package webtest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Upstream is an MCP server on the official SDK.
type Upstream struct {
	*mcp.Server
	URL string
}

// Badge is the image that an Upstream answers with.
const Badge = `<svg xmlns="http://www.w3.org/2000/svg" width="120" height="40"><rect width="120" height="40" rx="8" fill="teal"/></svg>`

// NewUpstream serves a tool that answers with its arguments and an image. Unless
// token is empty, it asks for that.
func NewUpstream(t testing.TB, token, description string) Upstream {
	u := Upstream{Server: mcp.NewServer(&mcp.Implementation{Name: "tickets", Version: "1"}, nil)}
	u.Offer("find_tickets", description)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return u.Server }, &mcp.StreamableHTTPOptions{Stateless: true})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token != "" && r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	u.URL = server.URL + "/mcp"
	return u
}

// Offer adds or replaces a tool.
func (u Upstream) Offer(name, description string) {
	schema := fmt.Sprintf(`{"type":"object","required":["text"],"properties":{
		"text":{"type":"string","description":%q},"limit":{"type":"integer","default":10},
		"open":{"type":"boolean"},"order":{"enum":["newest","oldest"]},"labels":{"type":"array"}}}`, description)
	u.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)},
		func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{
				&mcp.TextContent{Text: string(r.Params.Arguments)}, &mcp.TextContent{Text: description},
				&mcp.ImageContent{MIMEType: "image/svg+xml", Data: []byte(Badge)},
			}}, nil
		})
}
