// Package catalogpages is the dashboard's section for browsing public MCP
// servers, and letting agents use them.
package catalogpages

import (
	"embed"
	"net/url"
	"strings"

	"perch/shared/access"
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
	p := pages{servers, own}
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
	catalog.Listed
}

// browse fetches nothing for an unused catalog until someone searches or syncs.
func (p pages) browse(r *frame.Request) (frame.Reply, error) {
	const rows = 30
	var view catalogView
	var err error
	if query := r.Field("q"); query != "" {
		var found catalog.Found
		found, err = p.catalog.Search(r.Context(), r.Workspace, query, rows)
		view.Servers = found.Servers
	}
	if err == nil {
		view.Status, err = p.catalog.Status(r.Context())
	}
	if err == nil && r.Field("q") == "" && view.Status.Servers > 0 {
		view.Listed, err = p.catalog.List(r.Context(), r.Workspace, r.FormValue("cursor"), rows)
	}
	if err == nil {
		view.Policy, err = p.catalog.Policy(r.Context(), r.Workspace)
	}
	return frame.Page{Template: "catalog", Title: "Catalog", Data: view, Live: view.Status.State != catalog.Idle && view.Status.State != catalog.Unused}, err
}

func (p pages) sync(r *frame.Request) (frame.Reply, error) {
	if _, err := p.catalog.Sync(r.Context(), r.Principal); err != nil {
		return nil, err
	}
	return frame.Redirect{To: "/catalog", Notice: "A sync has started."}, nil
}

func (p pages) setPolicy(r *frame.Request) (frame.Reply, error) {
	if err := p.catalog.SetPolicy(r.Context(), r.Principal, catalog.Policy(r.Field("policy"))); err != nil {
		return nil, err
	}
	return frame.Redirect{To: "/catalog", Notice: "The policy is saved."}, nil
}

func (p pages) server(r *frame.Request) (frame.Reply, error) {
	server, err := p.catalog.Describe(r.Context(), r.Workspace, r.PathValue("name"))
	return frame.Page{Template: "catalog-server", Title: server.Name, Data: server}, err
}

// connect adds a server to the gateway or approves it, by the button pressed.
func (p pages) connect(r *frame.Request) (frame.Reply, error) {
	name, remote, secrets := r.PathValue("name"), r.Field("url"), map[string]string{}
	for field := range r.Form {
		if secret, ok := strings.CutPrefix(field, "secrets."); ok && r.Field(field) != "" {
			secrets[secret] = r.Field(field)
		}
	}
	if r.Field("as") == "approved" {
		if _, err := p.catalog.Grant(r.Context(), r.Principal, name, catalog.GrantChange{Approved: new(true), Secrets: secrets, URL: remote}); err != nil {
			return nil, err
		}
		return frame.Redirect{To: "/catalog/servers/" + url.PathEscape(name), Notice: "The server is approved."}, nil
	}
	own, err := p.catalog.AsOwn(r.Context(), r.Workspace, name, catalog.Adoption{Name: r.Field("name"), Secrets: secrets, URL: remote})
	if err != nil {
		return nil, err
	}
	added, err := p.gateway.Add(r.Context(), r.Principal, own)
	if err != nil {
		return nil, frame.BlameName(err)
	}
	return frame.Redirect{To: "/servers/" + url.PathEscape(added.Name), Notice: "The server is added."}, nil
}

func (p pages) revoke(r *frame.Request) (frame.Reply, error) {
	name := r.PathValue("name")
	if err := p.catalog.Revoke(r.Context(), r.Principal, name); err != nil {
		return nil, err
	}
	return frame.Redirect{To: "/catalog/servers/" + url.PathEscape(name), Notice: "The approval and its secrets are withdrawn."}, nil
}
