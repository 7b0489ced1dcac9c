// Package upstreamtest has servers to put behind the gateway in tests: a
// well-behaved one on the official Go SDK, and a mock that does as it is told.
package upstreamtest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Style is a way to serve MCP over HTTP.
type Style string

// The styles.
const (
	Modern   Style = "modern"   // Streamable HTTP without sessions, up to 2026-07-28
	Sessions Style = "sessions" // Streamable HTTP with sessions, up to 2025-11-25
	SSE      Style = "sse"      // HTTP+SSE
)

// Styles lists them all.
var Styles = []Style{Modern, Sessions, SSE}

// Serve runs server on loopback until the test ends, and returns its address.
func Serve(t testing.TB, server *mcp.Server, style Style) string {
	only := func(*http.Request) *mcp.Server { return server }
	var handler http.Handler = mcp.NewStreamableHTTPHandler(only, &mcp.StreamableHTTPOptions{Stateless: style == Modern})
	if style == SSE {
		handler = mcp.NewSSEHandler(only, nil)
	}
	return listen(t, handler) + "/mcp"
}

func listen(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections() // or Close would wait for open streams
		server.Close()
	})
	return server.URL
}

// Text is a result with one block of text.
func Text(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// AddTool adds a tool that takes any arguments.
func AddTool(server *mcp.Server, name, description string, handler mcp.ToolHandler) {
	server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object"}`)}, handler)
}

// Confirm is a tool that asks its client for input, with the state "asked", and then says "confirmed".
func Confirm(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if req.Params.RequestState != "" {
		return Text("confirmed"), nil
	}
	//nolint:staticcheck // roots are deprecated, but a client answers for them unaided
	return &mcp.CallToolResult{RequestState: "asked", InputRequests: mcp.InputRequestMap{"roots": &mcp.ListRootsParams{}}}, nil
}

// Pixel is a PNG image.
const Pixel = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x08\x06\x00\x00\x00\x1f\x15\xc4\x89" +
	"\x00\x00\x00\rIDATx\xdac\xfc\xcf\xc0P\x0f\x00\x04\x85\x01\x80\x84\xa9\x8c!\x00\x00\x00\x00IEND\xaeB`\x82"

// Sample returns a server with something of every kind. Its lists come in
// pages of two.
func Sample() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "sample", Version: "1.2.3"}, &mcp.ServerOptions{
		PageSize:     2,
		Instructions: "Read the notes before you add.",
		CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			value := req.Params.Ref.Name + req.Params.Ref.URI + ":" + req.Params.Argument.Value
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{value}}}, nil
		},
	})
	addSampleTools(server)

	server.AddPrompt(&mcp.Prompt{Name: "greet", Description: "Greet someone.", Arguments: []*mcp.PromptArgument{{Name: "who", Required: true}}},
		func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "Hello, " + req.Params.Arguments["who"]}}}}, nil
		})
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, MIMEType: "text/plain", Text: "text of " + req.Params.URI}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: "readme", URI: "notes://readme", MIMEType: "text/plain"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "day", URITemplate: "notes://days/{day}"}, read)
	return server
}

func addSampleTools(server *mcp.Server) {
	fixed := func(result *mcp.CallToolResult, err error) mcp.ToolHandler {
		return func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if err != nil {
				return nil, err
			}
			own := *result // the SDK adds to what it is given
			return &own, nil
		}
	}
	AddTool(server, "echo", "Repeat the arguments.", func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return Text(string(req.Params.Arguments)), nil
	})
	AddTool(server, "picture", "Draw an image.", fixed(&mcp.CallToolResult{Content: []mcp.Content{
		&mcp.TextContent{Text: "<b>One</b> pixel", Annotations: &mcp.Annotations{Priority: 0.5}},
		&mcp.ImageContent{MIMEType: "image/png", Data: []byte(Pixel)},
	}}, nil))
	AddTool(server, "link", "Point to the notes.", fixed(&mcp.CallToolResult{Content: []mcp.Content{&mcp.ResourceLink{Name: "readme", URI: "notes://readme"}}}, nil))
	AddTool(server, "fail", "Always fail.", fixed(&mcp.CallToolResult{IsError: true, Content: Text("the disk is full").Content}, nil))
	AddTool(server, "refuse", "Answer with a protocol error.", fixed(nil, &jsonrpc.Error{Code: -32050, Message: "over quota", Data: json.RawMessage(`{"quota":9007199254740993}`)}))

	type terms struct {
		A int `json:"a" jsonschema:"The first term."`
		B int `json:"b" jsonschema:"The second term."`
	}
	type total struct {
		Sum int `json:"sum"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "add", Title: "Addition", Description: "Sum two numbers.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, _ *mcp.CallToolRequest, in terms) (*mcp.CallToolResult, total, error) {
			return nil, total{in.A + in.B}, nil
		})
	server.AddTool(&mcp.Tool{Name: "locate", Description: "Name a region.", InputSchema: json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)},
		fixed(Text("found"), nil))
}
