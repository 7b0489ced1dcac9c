// Package catalogpages is the dashboard's section for browsing public MCP
// servers, and letting agents use them.
package catalogpages

import (
	"embed"

	"perch/shared/access"
	"perch/shared/base/urlpath"
	"perch/shared/catalog"
	"perch/shared/gateway"
	"perch/web/frame"
)

type pages struct {
	catalog *catalog.Service
	gateway *gateway.Service
}

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(servers *catalog.Service, own *gateway.Service) frame.Section {
	p := pages{catalog: servers, gateway: own}
	return frame.Section{
		Templates: templates,
		Nav:       []frame.NavLink{{Label: "Catalog", Path: "/catalog", Icon: "compass", Order: 75}},
		Routes: []frame.Route{
			{Pattern: "GET /catalog", Need: access.View, Handle: p.browse},
			{Pattern: "POST /catalog/sync", Need: access.Manage, Handle: p.sync, Back: p.browse},
			{Pattern: "POST /catalog/policy", Need: access.Manage, Handle: p.setPolicy, Back: p.browse},
			{Pattern: "GET /catalog/servers/{name}", Need: access.View, Handle: p.server},
			{Pattern: "POST /catalog/servers/{name}/connect", Need: access.Manage, Handle: p.connect, Back: p.server},
			{Pattern: "POST /catalog/servers/{name}/revoke", Need: access.Manage, Handle: p.revoke, Back: p.server},
		},
	}
}

type catalogView struct {
	Status catalog.Status
	Policy catalog.Policy
	Grants []catalog.Grant
	catalog.Listed
	// Notice is that of a search.
	Notice string
}

// browse fetches nothing for an unused catalog until someone searches or syncs.
func (p pages) browse(r *frame.Request) (frame.Reply, error) {
	const rows = 30
	var view catalogView
	query := r.Field("q")
	if query != "" {
		found, err := p.catalog.Search(r.Context(), r.Principal, query, rows)
		if err != nil {
			return nil, err
		}
		view.Servers, view.Notice = found.Servers, found.Notice
	}
	status, err := p.catalog.Status(r.Context())
	if err == nil && query == "" && status.Servers > 0 {
		view.Listed, err = p.catalog.List(r.Context(), r.Principal, r.FormValue("cursor"), rows)
	}
	if err != nil {
		return nil, err
	}
	view.Status = status
	if view.Grants, err = p.catalog.Grants(r.Context(), r.Workspace); err != nil {
		return nil, err
	}
	view.Policy, err = p.catalog.Policy(r.Context(), r.Workspace)
	syncing := status.State != catalog.Idle && status.State != catalog.Unused
	return frame.Page{Template: "catalog", Title: "Catalog", Data: view, Live: syncing}, err
}

func (p pages) sync(r *frame.Request) (frame.Reply, error) {
	_, err := p.catalog.Sync(r.Context(), r.Principal)
	return frame.Redirect{To: "/catalog", Notice: "Sync started."}, err
}

func (p pages) setPolicy(r *frame.Request) (frame.Reply, error) {
	err := p.catalog.SetPolicy(r.Context(), r.Principal, catalog.Policy(r.Field("policy")))
	return frame.Redirect{To: "/catalog", Notice: "Policy saved."}, err
}

func (p pages) server(r *frame.Request) (frame.Reply, error) {
	server, err := p.catalog.Describe(r.Context(), r.Principal, r.PathValue("name"))
	return frame.Page{Template: "catalog-server", Title: server.Name, Data: server}, err
}

// connect adds a server to the gateway or approves it, by the button pressed.
func (p pages) connect(r *frame.Request) (frame.Reply, error) {
	name, remote, secrets := r.PathValue("name"), r.Field("url"), r.Fields("secrets.")
	if r.Field("as") == "approved" {
		_, err := p.catalog.Grant(r.Context(), r.Principal, name, catalog.GrantChange{Approved: new(true), Secrets: secrets, URL: remote})
		return frame.Redirect{To: "/catalog/servers/" + urlpath.Segment(name), Notice: "Server approved."}, err
	}
	own, err := p.catalog.AsOwn(r.Context(), r.Workspace, name, catalog.Adoption{Name: r.Field("name"), Secrets: secrets, URL: remote})
	if err != nil {
		return nil, err
	}
	added, err := p.gateway.Add(r.Context(), r.Principal, own)
	to := frame.Redirect{To: "/servers/" + urlpath.Segment(added.Name)}
	if added.Error == "" || added.Health == gateway.NeedsAccount { // else its page says what is wrong, as with a rejected secret
		to.Notice = "Server added."
	}
	return to, err
}

func (p pages) revoke(r *frame.Request) (frame.Reply, error) {
	name := r.PathValue("name")
	err := p.catalog.Revoke(r.Context(), r.Principal, name)
	return frame.Redirect{To: "/catalog/servers/" + urlpath.Segment(name), Notice: "Approval revoked and secrets deleted."}, err
}
