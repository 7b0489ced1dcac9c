package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

// The transports.
const (
	TransportHTTP  = "streamable-http"
	TransportSSE   = "sse"
	TransportStdio = "stdio"
)

// About is what a server said of itself when the session opened.
type About struct {
	Transport    string `json:"transport"`
	Protocol     string `json:"protocol"`
	Name         string `json:"name,omitempty"`
	Version      string `json:"version,omitempty"`
	Instructions string `json:"instructions,omitempty"`
	Tools        bool   `json:"tools,omitempty"`
	Resources    bool   `json:"resources,omitempty"`
	Prompts      bool   `json:"prompts,omitempty"`
	Completions  bool   `json:"completions,omitempty"`
}

var clientInfo = json.RawMessage(`{"name":"perch","version":"1"}`)

// errNotModern means that a server answered server/discover without offering
// a modern revision.
var errNotModern = errors.New("offers no revision of MCP that Perch speaks")

// discover opens a session of a modern revision, which has no handshake.
func discover(ctx context.Context, w transport, kind string) (*session, error) {
	s := &session{transport: w, about: About{Transport: kind, Protocol: mcpgo.LATEST_PROTOCOL_VERSION}}
	result, err := s.do(ctx, Request{Method: mcpgo.MethodServerDiscover})
	if err != nil {
		return nil, err
	}
	var versions []string
	if json.Unmarshal(result["supportedVersions"], &versions) != nil || !slices.Contains(versions, s.about.Protocol) {
		return nil, errNotModern
	}
	s.about.read(result, result.Object("_meta").Object(mcpgo.MetaKeyServerInfo))
	return s, nil
}

// initialize opens a session of a legacy revision.
func initialize(ctx context.Context, w transport, kind string) (*session, error) {
	s := &session{transport: w, about: About{Transport: kind}}
	result, err := s.do(ctx, Request{Method: mcpgo.MethodInitialize, Params: mcp.Object{
		"protocolVersion": mcp.Encode(mcpgo.LATEST_LEGACY_PROTOCOL_VERSION),
		"capabilities":    json.RawMessage("{}"),
		"clientInfo":      clientInfo,
	}})
	if err != nil {
		return nil, err
	}
	s.about.Protocol = result.Text("protocolVersion")
	if !slices.Contains(mcpgo.LegacyProtocolVersions(), s.about.Protocol) {
		return nil, fmt.Errorf("%w: it asks for the unknown revision %.40q", ErrMalformed, s.about.Protocol)
	}
	s.about.read(result, result.Object("serverInfo"))
	return s, w.send(ctx, mcp.Message{Method: mcpgo.MethodNotificationInitialized}, route{version: s.about.Protocol})
}

func (a *About) read(result, info mcp.Object) {
	a.Name, a.Version = info.Text("name"), info.Text("version")
	a.Instructions = result.Text("instructions")
	offers := result.Object("capabilities")
	a.Tools = offers.Object("tools") != nil
	a.Resources = offers.Object("resources") != nil
	a.Prompts = offers.Object("prompts") != nil
	// The first revision had completions, but no capability to announce them.
	a.Completions = offers.Object("completions") != nil || a.Protocol == mcpgo.ProtocolVersion20241105
}
