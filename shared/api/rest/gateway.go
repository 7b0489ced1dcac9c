package rest

import (
	"context"
	"net/http"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
)

type gatewayRoutes struct{ gateway *gateway.Service }

// GatewayRoutes are the routes of a workspace's MCP servers and their policy.
func GatewayRoutes(servers *gateway.Service) []Route {
	g := gatewayRoutes{servers}
	return []Route{
		route(Spec{Pattern: "GET /servers", Need: access.View, Summary: "List MCP servers with their health and figures"}, g.list),
		route(Spec{Pattern: "POST /servers", Need: access.Manage, Summary: "Add a server, and read its lists", Status: http.StatusCreated}, g.add),
		route(Spec{Pattern: "GET /servers/{name}", Need: access.View, Summary: "Get a server"}, g.get),
		route(Spec{Pattern: "PATCH /servers/{name}", Need: access.Manage, Summary: "Edit or disable a server"}, g.edit),
		route(Spec{Pattern: "DELETE /servers/{name}", Need: access.Manage, Summary: "Remove a server with its secrets"}, g.remove),
		route(Spec{Pattern: "POST /servers/{name}/refresh", Need: access.Manage, Summary: "Refresh a server's tools, prompts and resources"}, g.refresh),
		route(Spec{Pattern: "GET /servers/{name}/tools", Need: access.View, Summary: "List a server's tools"}, g.tools),
		route(Spec{Pattern: "GET /servers/{name}/changes", Need: access.View, Summary: "Get what a server changed since the last approval"}, g.changes),
		route(Spec{Pattern: "POST /servers/{name}/approve", Need: access.Manage, Summary: "Approve a server's changes"}, g.approve),
		route(Spec{Pattern: "POST /gateway/import", Need: access.Manage, Summary: "Add the servers in a client's mcpServers JSON"}, g.paste),
		route(Spec{Pattern: "GET /gateway/policy", Need: access.View, Summary: "Get the gateway policy"}, g.policy),
		route(Spec{Pattern: "PUT /gateway/policy/servers", Need: access.Manage, Summary: "Set a server's filter"}, g.filterServer),
		route(Spec{Pattern: "PUT /gateway/policy/keys/{id}", Need: access.Manage, Summary: "Set a key's filter"}, g.filterKey),
		route(Spec{Pattern: "PUT /gateway/policy/people/{email}", Need: access.Manage, Summary: "Set a person's filter"}, g.filterPerson),
		route(Spec{Pattern: "GET /gateway/policy/keys/{id}/tools", Need: access.Manage, Summary: "List the tools that a key may and may not call, with reasons"}, g.keyTools),
		route(Spec{Pattern: "GET /gateway/policy/people/{email}/tools", Need: access.Manage, Summary: "List the tools that a person may and may not call, with reasons"}, g.personTools),
		route(Spec{Pattern: "GET /gateway/instructions", Need: access.View, Summary: "Get the workspace's custom instructions"}, g.instructions),
		route(Spec{Pattern: "PUT /gateway/instructions", Need: access.Manage, Summary: "Set the workspace's custom instructions"}, g.setInstructions),
		route(Spec{Pattern: "GET /gateway/grant", Need: access.Report, Summary: "Get the policy that applies to the calling key"}, g.grant),
		route(Spec{Pattern: "POST /gateway/admit", Need: access.Report, Summary: "Authorize a local tool call"}, g.admit),
		route(Spec{Pattern: "POST /gateway/calls", Need: access.Report, Summary: "Record a local tool call"}, g.record),
	}
}

// ByName is the name in a route's path.
type ByName struct {
	Name string `path:"name"`
}

func (g gatewayRoutes) list(ctx context.Context, c access.Principal, _ *nothing) (*list[gateway.Server], error) {
	return all(g.gateway.Servers(ctx, c))
}

func (g gatewayRoutes) add(ctx context.Context, c access.Principal, in *request[gateway.NewServer]) (*reply[gateway.Server], error) {
	return answer(g.gateway.Add(ctx, c, in.Body))
}

func (g gatewayRoutes) get(ctx context.Context, c access.Principal, in *ByName) (*reply[gateway.Server], error) {
	return answer(g.gateway.Server(ctx, c, in.Name))
}

func (g gatewayRoutes) edit(ctx context.Context, c access.Principal, in *struct {
	ByName
	Body gateway.Edit
}) (*reply[gateway.Server], error) {
	return answer(g.gateway.Edit(ctx, c, in.Name, in.Body))
}

func (g gatewayRoutes) remove(ctx context.Context, c access.Principal, in *ByName) (*nothing, error) {
	return nil, g.gateway.Remove(ctx, c, in.Name)
}

func (g gatewayRoutes) refresh(ctx context.Context, c access.Principal, in *ByName) (*reply[gateway.Server], error) {
	return answer(g.gateway.Refresh(ctx, c, in.Name))
}

func unchanged[T any](row T) T { return row }

func (g gatewayRoutes) tools(ctx context.Context, c access.Principal, in *struct {
	ByName
	Paging
}) (*list[gateway.Tool], error) {
	tools, err := g.gateway.ToolPage(ctx, c, in.Name, in.whole())
	return listOf(&in.Paging, tools, unchanged), err
}

// reviewPageBytes fits a Lambda reply even if every character has to be escaped twice.
const reviewPageBytes = 768 << 10

func (g gatewayRoutes) changes(ctx context.Context, c access.Principal, in *struct {
	ByName
	Cursor string `query:"cursor" doc:"The next cursor from the previous page"`
}) (*reply[gateway.Review], error) {
	return answer(g.gateway.Review(ctx, c, in.Name, in.Cursor, reviewPageBytes))
}

// Approval names the changes that an admin has read.
type Approval struct {
	Digest string `json:"digest"`
}

func (g gatewayRoutes) approve(ctx context.Context, c access.Principal, in *struct {
	ByName
	Body Approval
}) (*reply[gateway.Server], error) {
	return answer(g.gateway.Approve(ctx, c, in.Name, in.Body.Digest))
}

// ClientSettings is a client's configuration, with the values of its variables.
type ClientSettings struct {
	Settings string            `json:"settings" doc:"The JSON, as text"`
	Values   map[string]string `json:"values,omitempty"`
}

func (g gatewayRoutes) paste(ctx context.Context, c access.Principal, in *request[ClientSettings]) (*reply[gateway.Imported], error) {
	return answer(g.gateway.Import(ctx, c, in.Body.Settings, in.Body.Values))
}

func (g gatewayRoutes) policy(ctx context.Context, c access.Principal, _ *nothing) (*reply[gateway.Policy], error) {
	return answer(g.gateway.Policy(ctx, c))
}

// ServerFilter is the filter of one server.
type ServerFilter struct {
	Server string `json:"server"`
	policy.Filter
}

func (g gatewayRoutes) filterServer(ctx context.Context, c access.Principal, in *request[ServerFilter]) (*reply[gateway.Policy], error) {
	return answer(g.gateway.SetServerFilter(ctx, c, in.Body.Server, in.Body.Filter))
}

func (g gatewayRoutes) filterKey(ctx context.Context, c access.Principal, in *struct {
	ByID
	Body policy.Filter
}) (*reply[gateway.Policy], error) {
	return answer(g.gateway.SetKeyFilter(ctx, c, in.ID, in.Body))
}

// ByEmail is the person in a route's path.
type ByEmail struct {
	Email string `path:"email"`
}

func (g gatewayRoutes) filterPerson(ctx context.Context, c access.Principal, in *struct {
	ByEmail
	Body policy.Filter
}) (*reply[gateway.Policy], error) {
	return answer(g.gateway.SetPersonFilter(ctx, c, in.Email, in.Body))
}

// ExplainQuery narrows a list of decisions.
type ExplainQuery struct {
	Server  string `query:"server" doc:"Only this server, which may be the catalog's or a stdio server"`
	Tool    string `query:"tool" doc:"Only this tool of that server, whether or not Perch knows it"`
	Verdict string `query:"verdict" enum:"allowed,ask,denied"`
	Paging
}

func (q *ExplainQuery) query() gateway.ExplainQuery {
	return gateway.ExplainQuery{Server: q.Server, Tool: q.Tool, Verdict: policy.Verdict(q.Verdict), Page: q.whole()}
}

func (g gatewayRoutes) keyTools(ctx context.Context, c access.Principal, in *struct {
	ByID
	ExplainQuery
}) (*list[gateway.Explanation], error) {
	rows, err := g.gateway.ExplainKey(ctx, c, in.ID, in.query())
	return listOf(&in.Paging, rows, unchanged), err
}

func (g gatewayRoutes) personTools(ctx context.Context, c access.Principal, in *struct {
	ByEmail
	ExplainQuery
}) (*list[gateway.Explanation], error) {
	rows, err := g.gateway.ExplainPerson(ctx, c, in.Email, in.query())
	return listOf(&in.Paging, rows, unchanged), err
}

// Instructions are offered to clients as a prompt.
type Instructions struct {
	Instructions string `json:"instructions"`
}

func (g gatewayRoutes) instructions(ctx context.Context, c access.Principal, _ *nothing) (*reply[Instructions], error) {
	text, err := g.gateway.Instructions(ctx, c.Workspace)
	return answer(Instructions{text}, err)
}

func (g gatewayRoutes) setInstructions(ctx context.Context, c access.Principal, in *request[Instructions]) (*reply[Instructions], error) {
	err := g.gateway.SetInstructions(ctx, c, in.Body.Instructions)
	return answer(in.Body, err)
}

func (g gatewayRoutes) grant(ctx context.Context, c access.Principal, _ *nothing) (*reply[policy.Grant], error) {
	return answer(g.gateway.Grant(ctx, c))
}

// OnRun is the headers that say whose call this is.
type OnRun struct {
	RunHeaders
	Parent string `header:"X-Perch-Parent" doc:"The span under which the call is nested"`
}

func (o OnRun) caller(key access.Principal) gateway.Caller {
	return gateway.Caller{Principal: key, Sender: o.sender(), Parent: o.Parent}
}

func (g gatewayRoutes) admit(ctx context.Context, c access.Principal, in *struct {
	OnRun
	AgentID string `query:"agent_id" doc:"The agent that the call's arguments name, if they do"`
	RunID   string `query:"run_id" doc:"The run that they name. Its stop refuses the call, as does that of the headers' run"`
	Body    gateway.LocalRequest
}) (*reply[gateway.Admission], error) {
	caller := in.caller(c)
	caller.Named = fleet.Target{AgentID: in.AgentID, RunID: in.RunID}
	return answer(g.gateway.AdmitLocal(ctx, caller, in.Body))
}

// Recorded names the run on which a call was recorded.
type Recorded struct {
	RunID string `json:"run_id"`
}

func (g gatewayRoutes) record(ctx context.Context, c access.Principal, in *struct {
	OnRun
	Body gateway.LocalCall
}) (*reply[Recorded], error) {
	run, err := g.gateway.RecordLocal(ctx, in.caller(c), in.Body)
	return answer(Recorded{run}, err)
}
