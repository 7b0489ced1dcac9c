// Package settingspages is the dashboard's section for keys, workspaces, the
// server's health and the audit list.
package settingspages

import (
	"embed"

	"perch/shared/access"
	"perch/shared/jobstatus"
	"perch/web/frame"
)

type pages struct {
	access *access.Service
	health *jobstatus.Service
}

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(keys *access.Service, h *jobstatus.Service) frame.Section {
	p := pages{access: keys, health: h}
	return frame.Section{
		Templates: templates,
		Nav:       []frame.NavLink{{Label: "Settings", Path: "/settings", Icon: "sliders", Order: 90}},
		Routes: []frame.Route{
			{Pattern: "GET /settings", Need: access.View, Handle: frame.Live(frame.EachMinute, p.server)},
			{Pattern: "GET /settings/keys", Need: access.Manage, Handle: p.keys},
			{Pattern: "POST /settings/keys", Need: access.Manage, Handle: p.createKey, Back: p.keys},
			{Pattern: "POST /settings/keys/{id}/revoke", Need: access.Manage, Handle: p.revokeKey, Back: p.keys},
			{Pattern: "GET /settings/workspaces", Need: access.Operate, Handle: p.workspaces},
			{Pattern: "POST /settings/workspaces", Need: access.Operate, Handle: p.createWorkspace, Back: p.workspaces},
			{Pattern: "GET /settings/audit", Need: access.Manage, Handle: p.audit},
		},
	}
}

type healthView struct {
	jobstatus.Server
	Jobs    []jobstatus.Job
	Pending int
}

func (p pages) server(r *frame.Request) (frame.Page, error) {
	jobs, err := p.health.JobList(r.Context())
	if err != nil {
		return frame.Page{}, err
	}
	view := healthView{Server: p.health.Server(r.Context()), Jobs: jobs}
	view.Pending, err = p.health.PendingChunks(r.Context(), r.Workspace)
	return frame.Page{Template: "server", Title: "Settings", Data: view}, err
}

type workspacesView struct {
	Workspaces []access.Workspace
	// Created is the first key of the workspace just made, if any.
	Created access.NewKey
}

func (p pages) workspaces(r *frame.Request) (frame.Reply, error) {
	return p.workspacesWith(r, access.NewKey{})
}

func (p pages) workspacesWith(r *frame.Request, created access.NewKey) (frame.Reply, error) {
	workspaces, err := p.access.Workspaces(r.Context())
	return frame.Page{Template: "workspaces", Title: "Workspaces", Data: workspacesView{Workspaces: workspaces, Created: created}}, err
}

func (p pages) createWorkspace(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.CreateWorkspace(r.Context(), r.Principal, r.Field("name"))
	if err != nil {
		return nil, err
	}
	return p.workspacesWith(r, key)
}

func (p pages) audit(r *frame.Request) (frame.Reply, error) {
	entries, err := p.access.AuditList(r.Context(), r.Workspace, r.Paging())
	return frame.Page{Template: "audit", Title: "Audit log", Data: entries}, err
}
