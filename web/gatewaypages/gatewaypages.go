// Package gatewaypages is the dashboard's section for a workspace's MCP servers.
package gatewaypages

import (
	"context"
	"embed"
	"html/template"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/base/urlpath"
	"perch/shared/gateway"
	"perch/shared/gateway/account"
	"perch/shared/gateway/policy"
	"perch/shared/store/paging"
	"perch/web/frame"
)

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(g *gateway.Service, keys *access.Service) frame.Section {
	p := pages{gateway: g, access: keys}
	list := frame.Live(frame.EachMinute, p.list)
	return frame.Section{
		Templates: templates,
		Funcs:     template.FuncMap{"instructionSettings": gateway.InstructionSettings, "signInFields": signInFieldsOf},
		Nav:       []frame.NavLink{{Label: "Servers", Path: "/servers", Icon: "server", Order: 70}},
		Routes: []frame.Route{
			{Pattern: "GET /servers", Need: access.View, Handle: list},
			{Pattern: "POST /servers", Need: access.Manage, Handle: p.add, Back: list},
			{Pattern: "POST /gateway/import", Need: access.Manage, Handle: p.paste, Back: list},
			{Pattern: "GET /servers/{name}", Need: access.View, Handle: p.server},
			{Pattern: "POST /servers/{name}", Need: access.Manage, Handle: p.edit, Back: p.server},
			{Pattern: "POST /servers/{name}/token", Need: access.Manage, Handle: p.setToken, Back: p.server},
			{Pattern: "POST /servers/{name}/switch", Need: access.Manage, Handle: p.toggle, Back: p.server},
			{Pattern: "POST /servers/{name}/ask", Need: access.Manage, Handle: p.switchAsking, Back: p.server},
			{Pattern: "POST /servers/{name}/refresh", Need: access.Manage, Handle: p.refresh, Back: p.server},
			{Pattern: "POST /servers/{name}/approve", Need: access.Manage, Handle: p.approve, Back: p.server},
			{Pattern: "POST /servers/{name}/remove", Need: access.Manage, Handle: p.remove},
			{Pattern: "GET /servers/{name}/console", Need: access.Manage, Handle: p.console},
			{Pattern: "POST /servers/{name}/console", Need: access.Manage, Handle: p.run, Back: p.console},
			{Pattern: "POST /servers/{name}/accounts/{holder}/disconnect", Need: access.Manage, Handle: p.disconnect},
			{Pattern: "GET " + accountsPath, Need: access.View, Handle: p.accounts},
			{Pattern: "GET /accounts/{name}", Need: access.View, Handle: p.account},
			{Pattern: "POST /accounts/{name}/connect", Need: access.Act, Handle: p.connect, Back: p.account},
			{Pattern: "POST /accounts/{name}/disconnect", Need: access.Act, Handle: p.disconnectOwn, Back: p.account},
			{Pattern: "GET " + account.CallbackPath, Need: access.View, Handle: p.callback, Back: p.accounts},
			{Pattern: "GET /gateway/policy", Need: access.View, Handle: p.policy},
			{Pattern: "POST /gateway/policy/servers", Need: access.Manage, Handle: p.setServerFilter, Back: p.policy},
			{Pattern: "POST /gateway/policy/servers/{name}", Need: access.Manage, Handle: p.setServerFilter, Back: p.policy},
			{Pattern: "POST /gateway/policy/keys/{id}", Need: access.Manage, Handle: p.setKeyFilter, Back: p.policy},
			{Pattern: "POST /gateway/policy/people/{email}", Need: access.Manage, Handle: p.setPersonFilter, Back: p.policy},
			{Pattern: "GET /gateway/policy/keys/{id}/tools", Need: access.Manage, Handle: p.keyTools},
			{Pattern: "GET /gateway/policy/people/{email}/tools", Need: access.Manage, Handle: p.personTools},
			{Pattern: "GET /gateway/instructions", Need: access.View, Handle: p.instructions},
			{Pattern: "POST /gateway/instructions", Need: access.Manage, Handle: p.setInstructions, Back: p.instructions},
		},
		Finders: []frame.Finder{{Label: "Servers", Find: p.find}},
	}
}

type pages struct {
	gateway *gateway.Service
	access  *access.Service
}

func serverPath(name string) string { return "/servers/" + urlpath.Segment(name) }

func (p pages) find(ctx context.Context, workspace, query string, limit int) ([]frame.Hit, error) {
	servers, err := p.gateway.Servers(ctx, access.Principal{Workspace: workspace})
	var hits []frame.Hit
	for _, srv := range servers {
		if len(hits) < limit && strings.Contains(strings.ToLower(srv.Name+" "+srv.URL), strings.ToLower(query)) {
			hits = append(hits, frame.Hit{Title: srv.Name, Detail: srv.URL, URL: serverPath(srv.Name)})
		}
	}
	return hits, err
}

type serversView struct {
	Servers []gateway.Server
	// Pasted is the outcome of a paste, and Settings its text while it lacks values.
	Pasted   gateway.Imported
	Settings string
	Values   map[string]string
}

func (p pages) list(r *frame.Request) (frame.Page, error) { return p.listWith(r, serversView{}) }

func (p pages) listWith(r *frame.Request, view serversView) (_ frame.Page, err error) {
	view.Servers, err = p.gateway.Servers(r.Context(), r.Principal)
	return frame.Page{Template: "gateway-servers", Title: "Servers", Data: view, Under: "/servers"}, err
}

func (p pages) add(r *frame.Request) (frame.Reply, error) {
	headers, err := headerLines(r.Field("headers"))
	if err != nil {
		return nil, err
	}
	srv, err := p.gateway.Add(r.Context(), r.Principal, gateway.NewServer{
		Name: r.Field("name"), URL: r.Field("url"), Headers: headers, HoldChanges: r.Field("hold_changes") != "",
		SignInSettings: signInSettings(r),
	})
	return afterSaving(srv, "Server added."), err
}

// afterSaving leads to a server's page. Only a server that works gets a notice of
// success; the page of any other says that the change is saved, and what is wrong.
func afterSaving(srv gateway.Server, notice string) frame.Redirect {
	if srv.Error != "" && srv.Health != gateway.NeedsAccount {
		return frame.Redirect{To: serverPath(srv.Name) + "?saved=1"}
	}
	return frame.Redirect{To: serverPath(srv.Name), Notice: notice}
}

// headerLines reads headers as they are written in a request.
func headerLines(text string) (map[string]string, error) {
	headers := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		name, value, found := strings.Cut(line, ":")
		if found {
			headers[name] = value
		} else if strings.TrimSpace(line) != "" {
			return nil, fault.Invalid("headers", "line %d of headers has no colon; write each as Name: value", i+1)
		}
	}
	return headers, nil
}

func (p pages) paste(r *frame.Request) (frame.Reply, error) {
	values := r.Fields("variable.")
	pasted, err := p.gateway.Import(r.Context(), r.Principal, r.Field("settings"), values)
	if err != nil {
		return nil, err
	}
	switch {
	case len(pasted.Needs) > 0:
		return p.listWith(r, serversView{Pasted: pasted, Settings: r.Field("settings"), Values: values})
	case len(pasted.Skipped) > 0 || len(pasted.Filters) > 0 || slices.ContainsFunc(pasted.Added, notHealthy):
		return p.listWith(r, serversView{Pasted: pasted})
	}
	return frame.Redirect{To: "/servers", Notice: "Added " + figure.Plural(len(pasted.Added), "server") + "."}, nil
}

func notHealthy(srv gateway.Server) bool { return srv.Health != gateway.Healthy }

// How much of a server's page its tools and its changes may fill.
const (
	toolsPerPage    = 200
	reviewPageBytes = 128 << 10
)

type serverView struct {
	gateway.Server
	ToolList  paging.Of[gateway.Tool]
	Review    gateway.Review
	Connected connectedView
	Filter    policy.Filter
}

func (p pages) server(r *frame.Request) (frame.Reply, error) {
	name := r.PathValue("name")
	server, err := p.gateway.Server(r.Context(), r.Principal, name)
	if err != nil {
		return nil, err
	}
	tools, err := p.gateway.ToolPage(r.Context(), r.Principal, name, paging.Request{Limit: toolsPerPage, Cursor: r.URL.Query().Get("tools")})
	if err != nil {
		return nil, err
	}
	review, err := p.gateway.Review(r.Context(), r.Principal, name, r.Paging().Cursor, reviewPageBytes)
	if err != nil {
		return nil, err
	}
	filter, err := p.gateway.ServerFilter(r.Context(), r.Workspace, name)
	if err != nil {
		return nil, err
	}
	view := serverView{Server: server, ToolList: tools, Review: review, Filter: filter}
	if server.Issuer != "" {
		view.Connected, err = p.connectedTo(r, name)
	}
	return frame.Page{Template: "gateway-server", Title: name, Data: view}, err
}

// change applies an edit, and goes back to the server's page.
func (p pages) change(r *frame.Request, edit gateway.Edit, notice string) (frame.Reply, error) {
	srv, err := p.gateway.Edit(r.Context(), r.Principal, r.PathValue("name"), edit)
	return afterSaving(srv, notice), err
}

func (p pages) edit(r *frame.Request) (frame.Reply, error) {
	headers, err := headerLines(r.Field("headers"))
	if err != nil {
		return nil, err
	}
	edit := gateway.Edit{Headers: headers, Instructions: new(typedText(r, "instructions")), HoldChanges: new(r.Field("hold_changes") != "")}
	edit.SignInEdit = signInEdit(r)
	if r.Field("url") != "" {
		edit.URL = new(r.Field("url"))
	}
	return p.change(r, edit, "Server saved.")
}

// typedText undoes the CRLF that a browser sends for each line break.
func typedText(r *frame.Request, field string) string {
	return strings.ReplaceAll(r.Field(field), "\r\n", "\n")
}

func (p pages) setToken(r *frame.Request) (frame.Reply, error) {
	if r.Field("token") == "" {
		return nil, fault.Invalid("token", "token is required")
	}
	srv, err := p.gateway.Edit(r.Context(), r.Principal, r.PathValue("name"), gateway.Edit{Headers: gateway.BearerToken(r.Field("token"))})
	if err == nil && srv.Health == gateway.NeedsToken {
		err = fault.Invalid("token", "The server rejected this token: it answered 401.")
	}
	return afterSaving(srv, "Token saved."), err
}

func (p pages) toggle(r *frame.Request) (frame.Reply, error) {
	if r.Field("disabled") == "true" {
		return p.change(r, gateway.Edit{Disabled: new(true)}, "Server disabled. Agents no longer see it.")
	}
	return p.change(r, gateway.Edit{Disabled: new(false)}, "Server enabled.")
}

func (p pages) refresh(r *frame.Request) (frame.Reply, error) {
	srv, err := p.gateway.Refresh(r.Context(), r.Principal, r.PathValue("name"))
	to := frame.Redirect{To: serverPath(srv.Name)}
	if srv.Health == gateway.Healthy {
		to.Notice = "Server refreshed."
	}
	return to, err
}

func (p pages) approve(r *frame.Request) (frame.Reply, error) {
	srv, err := p.gateway.Approve(r.Context(), r.Principal, r.PathValue("name"), r.Field("digest"))
	return frame.Redirect{To: serverPath(srv.Name), Notice: "Changes approved."}, err
}

func (p pages) remove(r *frame.Request) (frame.Reply, error) {
	err := p.gateway.Remove(r.Context(), r.Principal, r.PathValue("name"))
	return frame.Redirect{To: "/servers", Notice: "Server removed."}, err
}
