package rest

import (
	"context"
	"net/http"

	"perch/shared/access"
	"perch/shared/gateway"
)

type gatewayRoutes struct {
	gateway *gateway.Service
	auditor
}

// GatewayRoutes are the routes of a workspace's MCP servers and their policy.
func GatewayRoutes(servers *gateway.Service, keys *access.Service) []Route {
	g := gatewayRoutes{servers, auditor{keys}}
	return []Route{
		route(Spec{Pattern: "GET /servers", Need: access.View, Summary: "List MCP servers with their health and figures"}, g.list),
		route(Spec{Pattern: "POST /servers", Need: access.Manage, Summary: "Add a server, and read its lists", Status: http.StatusCreated}, g.add),
		route(Spec{Pattern: "GET /servers/{name}", Need: access.View, Summary: "Get a server"}, g.get),
		route(Spec{Pattern: "PATCH /servers/{name}", Need: access.Manage, Summary: "Edit or disable a server"}, g.edit),
		route(Spec{Pattern: "DELETE /servers/{name}", Need: access.Manage, Summary: "Remove a server with its secrets"}, g.remove),
		route(Spec{Pattern: "POST /servers/{name}/refresh", Need: access.Manage, Summary: "Read a server's lists now"}, g.refresh),
		route(Spec{Pattern: "GET /servers/{name}/tools", Need: access.View, Summary: "List a server's tools"}, g.tools),
		route(Spec{Pattern: "GET /servers/{name}/changes", Need: access.View, Summary: "Get what a server changed since the last approval"}, g.changes),
		route(Spec{Pattern: "POST /servers/{name}/approve", Need: access.Manage, Summary: "Approve a server's changes"}, g.approve),
		route(Spec{Pattern: "POST /gateway/import", Need: access.Manage, Summary: "Add the servers in a client's mcpServers JSON"}, g.paste),
		route(Spec{Pattern: "GET /gateway/policy", Need: access.View, Summary: "Get who may call what"}, g.policy),
		route(Spec{Pattern: "PUT /gateway/policy/servers", Need: access.Manage, Summary: "Set a server's filter"}, g.filterServer),
		route(Spec{Pattern: "PUT /gateway/policy/keys/{id}", Need: access.Manage, Summary: "Set a key's filter"}, g.filterKey),
		route(Spec{Pattern: "GET /gateway/instructions", Need: access.View, Summary: "Get the workspace's custom instructions"}, g.instructions),
		route(Spec{Pattern: "PUT /gateway/instructions", Need: access.Manage, Summary: "Set the workspace's custom instructions"}, g.setInstructions),
		route(Spec{Pattern: "GET /gateway/grant", Need: access.Report, Summary: "Get the policy that binds the calling key"}, g.grant),
		route(Spec{Pattern: "POST /gateway/admit", Need: access.Report, Summary: "Ask leave for a call that runs beside the user"}, g.admit),
		route(Spec{Pattern: "POST /gateway/calls", Need: access.Report, Summary: "Record a call that ran beside the user"}, g.record),
	}
}

// ByName is the name in a route's path.
type ByName struct {
	Name string `path:"name"`
}

func (g gatewayRoutes) list(ctx context.Context, c access.Caller, _ *nothing) (*list[gateway.Server], error) {
	return all(g.gateway.Servers(ctx, c.Workspace))
}

func (g gatewayRoutes) add(ctx context.Context, c access.Caller, in *request[gateway.NewServer]) (*reply[gateway.Server], error) {
	server, err := g.gateway.Add(ctx, c.Workspace, in.Body)
	return answer(server, g.audited(ctx, c, "added server", server.Name, err))
}

func (g gatewayRoutes) get(ctx context.Context, c access.Caller, in *ByName) (*reply[gateway.Server], error) {
	return answer(g.gateway.Server(ctx, c.Workspace, in.Name))
}

func (g gatewayRoutes) edit(ctx context.Context, c access.Caller, in *struct {
	ByName
	Body gateway.Edit
}) (*reply[gateway.Server], error) {
	server, err := g.gateway.Edit(ctx, c.Workspace, in.Name, in.Body)
	return answer(server, g.audited(ctx, c, "edited server", in.Name, err))
}

func (g gatewayRoutes) remove(ctx context.Context, c access.Caller, in *ByName) (*nothing, error) {
	return nil, g.audited(ctx, c, "removed server", in.Name, g.gateway.Remove(ctx, c.Workspace, in.Name))
}

func (g gatewayRoutes) refresh(ctx context.Context, c access.Caller, in *ByName) (*reply[gateway.Server], error) {
	return answer(g.gateway.Refresh(ctx, c.Workspace, in.Name))
}

func (g gatewayRoutes) tools(ctx context.Context, c access.Caller, in *ByName) (*list[gateway.Tool], error) {
	return all(g.gateway.Tools(ctx, c.Workspace, in.Name))
}

func (g gatewayRoutes) changes(ctx context.Context, c access.Caller, in *ByName) (*reply[gateway.Review], error) {
	return answer(g.gateway.Review(ctx, c.Workspace, in.Name))
}

// Approval names the changes that an admin has read.
type Approval struct {
	Digest string `json:"digest"`
}

func (g gatewayRoutes) approve(ctx context.Context, c access.Caller, in *struct {
	ByName
	Body Approval
}) (*reply[gateway.Server], error) {
	server, err := g.gateway.Approve(ctx, c.Workspace, in.Name, in.Body.Digest)
	return answer(server, g.audited(ctx, c, "approved the changes of server", in.Name, err))
}

// ClientSettings is a client's configuration, with the values of its variables.
type ClientSettings struct {
	Settings string            `json:"settings" doc:"The JSON, as text"`
	Values   map[string]string `json:"values,omitempty"`
}

func (g gatewayRoutes) paste(ctx context.Context, c access.Caller, in *request[ClientSettings]) (*reply[gateway.Imported], error) {
	imported, err := g.gateway.Import(ctx, c.Workspace, in.Body.Settings, in.Body.Values)
	for _, server := range imported.Added {
		g.access.Audit(ctx, c, "added server", server.Name)
	}
	return answer(imported, err)
}

func (g gatewayRoutes) policy(ctx context.Context, c access.Caller, _ *nothing) (*reply[gateway.Policy], error) {
	return answer(g.gateway.Policy(ctx, c.Workspace))
}

// ServerFilter is the filter of one server.
type ServerFilter struct {
	Server string `json:"server"`
	gateway.Filter
}

func (g gatewayRoutes) filterServer(ctx context.Context, c access.Caller, in *request[ServerFilter]) (*reply[gateway.Policy], error) {
	policy, err := g.gateway.SetServerFilter(ctx, c.Workspace, in.Body.Server, in.Body.Filter)
	return answer(policy, g.audited(ctx, c, "set the policy of server", in.Body.Server, err))
}

func (g gatewayRoutes) filterKey(ctx context.Context, c access.Caller, in *struct {
	ByID
	Body gateway.Filter
}) (*reply[gateway.Policy], error) {
	policy, err := g.gateway.SetKeyFilter(ctx, c.Workspace, in.ID, in.Body)
	return answer(policy, g.audited(ctx, c, "set the policy of key", in.ID, err))
}

// Instructions are offered to clients as a prompt.
type Instructions struct {
	Instructions string `json:"instructions"`
}

func (g gatewayRoutes) instructions(ctx context.Context, c access.Caller, _ *nothing) (*reply[Instructions], error) {
	text, err := g.gateway.Instructions(ctx, c.Workspace)
	return answer(Instructions{text}, err)
}

func (g gatewayRoutes) setInstructions(ctx context.Context, c access.Caller, in *request[Instructions]) (*reply[Instructions], error) {
	err := g.gateway.SetInstructions(ctx, c.Workspace, in.Body.Instructions)
	return answer(in.Body, g.audited(ctx, c, "set the instructions of workspace", c.Workspace, err))
}

func (g gatewayRoutes) grant(ctx context.Context, c access.Caller, _ *nothing) (*reply[gateway.Grant], error) {
	return answer(g.gateway.Grant(ctx, c))
}

// OnRun is the headers that say whose call this is.
type OnRun struct {
	Agent  string `header:"X-Perch-Agent"`
	Run    string `header:"X-Perch-Run"`
	Parent string `header:"X-Perch-Parent" doc:"The span under which the call is nested"`
}

func (o OnRun) caller(key access.Caller) gateway.Caller {
	return gateway.Caller{Caller: key, Agent: o.Agent, Run: o.Run, Parent: o.Parent}
}

func (g gatewayRoutes) admit(ctx context.Context, c access.Caller, in *struct {
	OnRun
	Body gateway.LocalTool
}) (*reply[gateway.Admission], error) {
	return answer(g.gateway.AdmitLocal(ctx, in.caller(c), in.Body))
}

// Recorded names the run on which a call was recorded.
type Recorded struct {
	RunID string `json:"run_id"`
}

func (g gatewayRoutes) record(ctx context.Context, c access.Caller, in *struct {
	OnRun
	Body gateway.LocalCall
}) (*reply[Recorded], error) {
	run, err := g.gateway.RecordLocal(ctx, in.caller(c), in.Body)
	return answer(Recorded{run}, err)
}
