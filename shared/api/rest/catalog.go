package rest

import (
	"context"
	"net/http"

	"perch/shared/access"
	"perch/shared/catalog"
	"perch/shared/gateway"
)

type catalogRoutes struct {
	catalog *catalog.Service
	gateway *gateway.Service
}

// CatalogRoutes are the routes of the catalog of public MCP servers. A server's
// name holds a slash, which a path has as %2F.
func CatalogRoutes(servers *catalog.Service, own *gateway.Service) []Route {
	r := catalogRoutes{servers, own}
	return []Route{
		route(Spec{Pattern: "GET /catalog", Need: access.Read, Summary: "Get the catalog's size, and how its sync is going"}, r.status),
		route(Spec{Pattern: "POST /catalog/sync", Need: access.Report, Summary: "Start a sync", Status: http.StatusAccepted}, r.sync),
		route(Spec{Pattern: "GET /catalog/search", Need: access.Read, Summary: "Search public servers"}, r.search),
		route(Spec{Pattern: "GET /catalog/servers", Need: access.Read, Summary: "List public servers by name"}, r.list),
		route(Spec{Pattern: "GET /catalog/servers/{name}", Need: access.Read, Summary: "Describe a public server"}, r.describe),
		route(Spec{Pattern: "POST /catalog/servers/{name}/add", Need: access.Manage, Summary: "Add a public server to the gateway", Status: http.StatusCreated}, r.adopt),
		route(Spec{Pattern: "GET /catalog/policy", Need: access.Read, Summary: "Get which public servers agents may call"}, r.policy),
		route(Spec{Pattern: "PUT /catalog/policy", Need: access.Manage, Summary: "Set which public servers agents may call"}, r.setPolicy),
		route(Spec{Pattern: "GET /catalog/grants", Need: access.View, Summary: "List approvals and bound secrets"}, r.grants),
		route(Spec{Pattern: "PUT /catalog/grants/{name}", Need: access.Manage, Summary: "Approve a server, or bind secrets to it"}, r.grant),
		route(Spec{Pattern: "DELETE /catalog/grants/{name}", Need: access.Manage, Summary: "Withdraw a server's approval and secrets"}, r.revoke),
	}
}

func (r catalogRoutes) status(ctx context.Context, _ access.Principal, _ *nothing) (*reply[catalog.Status], error) {
	return answer(r.catalog.Status(ctx))
}

func (r catalogRoutes) sync(ctx context.Context, c access.Principal, _ *nothing) (*reply[catalog.Status], error) {
	return answer(r.catalog.Sync(ctx, c))
}

func (r catalogRoutes) search(ctx context.Context, c access.Principal, in *struct {
	Query string `query:"q" required:"true"`
	Limit int    `query:"limit" default:"10"`
}) (*reply[catalog.Found], error) {
	return answer(r.catalog.Search(ctx, c, in.Query, in.Limit))
}

func (r catalogRoutes) list(ctx context.Context, c access.Principal, in *struct {
	After string `query:"after" doc:"The next cursor from the previous page"`
	Limit int    `query:"limit" default:"50"`
}) (*reply[catalog.Listed], error) {
	return answer(r.catalog.List(ctx, c, in.After, in.Limit))
}

func (r catalogRoutes) describe(ctx context.Context, c access.Principal, in *ByName) (*reply[catalog.Description], error) {
	return answer(r.catalog.Describe(ctx, c, in.Name))
}

func (r catalogRoutes) adopt(ctx context.Context, c access.Principal, in *struct {
	ByName
	Body catalog.Adoption
}) (*reply[gateway.Server], error) {
	own, err := r.catalog.AsOwn(ctx, c.Workspace, in.Name, in.Body)
	if err != nil {
		return nil, err
	}
	return answer(r.gateway.Add(ctx, c, own))
}

// CatalogPolicy says which public servers a workspace's agents may call.
type CatalogPolicy struct {
	Policy catalog.Policy `json:"policy" enum:"remote,approved,discovery"`
}

func (r catalogRoutes) policy(ctx context.Context, c access.Principal, _ *nothing) (*reply[CatalogPolicy], error) {
	policy, err := r.catalog.Policy(ctx, c.Workspace)
	return answer(CatalogPolicy{policy}, err)
}

func (r catalogRoutes) setPolicy(ctx context.Context, c access.Principal, in *request[CatalogPolicy]) (*reply[CatalogPolicy], error) {
	err := r.catalog.SetPolicy(ctx, c, in.Body.Policy)
	return answer(in.Body, err)
}

func (r catalogRoutes) grants(ctx context.Context, c access.Principal, _ *nothing) (*list[catalog.Grant], error) {
	return all(r.catalog.Grants(ctx, c.Workspace))
}

func (r catalogRoutes) grant(ctx context.Context, c access.Principal, in *struct {
	ByName
	Body catalog.GrantChange
}) (*reply[catalog.Grant], error) {
	return answer(r.catalog.Grant(ctx, c, in.Name, in.Body))
}

func (r catalogRoutes) revoke(ctx context.Context, c access.Principal, in *ByName) (*nothing, error) {
	return nil, r.catalog.Revoke(ctx, c, in.Name)
}
