package gatewaypages_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// site is a whole Perch, with an admin signed in to its dashboard.
type site struct {
	*apptest.Perch
	admin *webtest.Person
}

func newSite(t *testing.T) *site {
	p := apptest.Start(t)
	return &site{Perch: p, admin: webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)}
}

// upstream is an MCP server on the official SDK.
type upstream struct {
	*mcp.Server
	URL string
}

const badge = `<svg xmlns="http://www.w3.org/2000/svg" width="120" height="40"><rect width="120" height="40" rx="8" fill="teal"/></svg>`

var badgeURL = "data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString([]byte(badge))

// newUpstream serves a tool that answers with its arguments and an image. Unless
// token is empty, it asks for that.
func newUpstream(t testing.TB, token, description string) upstream {
	u := upstream{Server: mcp.NewServer(&mcp.Implementation{Name: "tickets", Version: "1"}, nil)}
	u.offer("find_tickets", description)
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

func (u upstream) offer(name, description string) {
	schema := fmt.Sprintf(`{"type":"object","required":["text"],"properties":{
		"text":{"type":"string","description":%q},"limit":{"type":"integer","default":10},
		"open":{"type":"boolean"},"order":{"enum":["newest","oldest"]},"labels":{"type":"array"}}}`, description)
	u.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)},
		func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{
				&mcp.TextContent{Text: string(r.Params.Arguments)}, &mcp.TextContent{Text: description},
				&mcp.ImageContent{MIMEType: "image/svg+xml", Data: []byte(badge)},
			}}, nil
		})
}
