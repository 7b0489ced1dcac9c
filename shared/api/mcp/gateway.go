package mcp

import (
	"cmp"
	"context"
	"encoding/json"

	"perch/shared/catalog"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/mcp/tool"
)

const callMCPTool = "call_mcp_tool"

type gatewayTools struct{ gateway *gateway.Service }

// GatewayTools are the tools that reach every other server's at a fixed cost in context.
func GatewayTools(servers *gateway.Service) []Tool {
	g := gatewayTools{servers}
	return []Tool{
		define(tool.Spec{
			Name: "search_mcp_tools", ReadOnly: true, Description: "Find a tool on the team's MCP servers, or on public ones, when you lack one.",
			Example: `{"query": "create a pull request"}`,
		}, g.search),
		define(tool.Spec{
			Name: "list_mcp_tools", ReadOnly: true, OpenWorld: true, Description: "Get the schemas of a server's tools. Without a server, name the team's servers.",
			Example: `{"server": "github"}`,
		}, g.list),
		define(tool.Spec{
			Name: callMCPTool, Destructive: true, OpenWorld: true, Description: "Call a tool that list_mcp_tools described.",
			Example: `{"server": "github", "tool": "get_me", "arguments": {}}`,
		}, g.call),
	}
}

func (c Call) gatewayCaller() gateway.Caller {
	return gateway.Caller{Principal: c.Principal, Sender: c.sender(), Parent: c.Parent}
}

type search struct {
	Query string `json:"query"`
	Limit int    `json:"limit,omitempty" minimum:"1"`
}

func (s search) limit() int { return min(cmp.Or(s.Limit, catalog.DefaultLimit), catalog.MaxLimit) }

func (g gatewayTools) search(ctx context.Context, call Call, in search) (gateway.ToolHits, error) {
	return g.gateway.SearchTools(ctx, call.Principal, in.Query, in.limit())
}

func (g gatewayTools) list(ctx context.Context, call Call, in gateway.ToolQuery) (any, error) {
	if in.Server == "" {
		return g.gateway.Overview(ctx, call.Principal)
	}
	return g.gateway.ListTools(ctx, call.gatewayCaller(), in)
}

func (g gatewayTools) call(ctx context.Context, call Call, in struct {
	Server    string      `json:"server"`
	Tool      string      `json:"tool"`
	Arguments tool.Object `json:"arguments,omitempty"`
	AgentID   string      `json:"agent_id,omitempty"`
	RunID     string      `json:"run_id,omitempty"`
}) (mcp.Object, error) {
	arguments := json.RawMessage(cmp.Or(string(in.Arguments), "{}"))
	caller := call.gatewayCaller()
	caller.Named = fleet.Target{AgentID: in.AgentID, RunID: in.RunID}
	result, err := g.gateway.CallTool(ctx, caller, gateway.ToolCall{Server: in.Server, Tool: in.Tool, Params: call.params.With("arguments", arguments)})
	return result, gateway.Attribute(in.Server, err)
}

// CatalogTools are the tools that find public MCP servers.
func CatalogTools(servers *catalog.Service) []Tool {
	return []Tool{
		define(tool.Spec{
			Name: "search_mcp_servers", ReadOnly: true, Description: "Find a public MCP server by what it does, when the team's servers cannot do it.",
			Example: `{"query": "weather forecast"}`,
		}, func(ctx context.Context, call Call, in search) (catalog.Found, error) {
			return servers.Search(ctx, call.Principal, in.Query, in.limit())
		}),
		define(tool.Spec{
			Name: "describe_mcp_server", ReadOnly: true, Description: "Get a public server's transports, packages and needed secrets, and whether you can call it.",
			Example: `{"name": "io.github.example/weather"}`,
		}, func(ctx context.Context, call Call, in struct {
			Name string `json:"name"`
		}) (catalog.Description, error) {
			return servers.Describe(ctx, call.Principal, in.Name)
		}),
		define(tool.Spec{
			Name: "sync_registry", Idempotent: true, OpenWorld: true, Description: "Refresh the catalog of public servers, or see how far a refresh has come.",
			Example: `{}`,
		}, func(ctx context.Context, call Call, _ struct{}) (catalog.Status, error) {
			return servers.Sync(ctx, call.Principal)
		}),
	}
}
