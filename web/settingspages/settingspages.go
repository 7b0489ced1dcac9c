// Package settingspages is the dashboard's section for people, keys, workspaces,
// the server's health and the audit log, and each person's own page.
package settingspages

import (
	"embed"
	"slices"

	"perch/shared/access"
	"perch/shared/jobstatus"
	"perch/shared/sealing"
	"perch/shared/trace"
	"perch/shared/trace/price"
	"perch/web/frame"
)

type pages struct {
	access  *access.Service
	health  *jobstatus.Service
	sealing sealing.Service
}

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(keys *access.Service, h *jobstatus.Service, prices *price.Service, traces *trace.Service, secrets sealing.Service) frame.Section {
	p := pages{access: keys, health: h, sealing: secrets}
	return frame.Section{
		Templates: templates,
		Nav: []frame.NavLink{
			{Label: "Your access", Path: accountPath, Icon: "person", Order: 85, Need: access.Self},
			{Label: "Settings", Path: "/settings", Icon: "sliders", Order: 90},
		},
		Routes: slices.Concat([]frame.Route{
			{Pattern: "GET /settings", Need: access.View, Handle: frame.Live(frame.EachMinute, p.server)},
			{Pattern: "POST /settings/sealing-key/rotate", Need: access.Operate, Handle: p.rotateSealingKey, Back: frame.Live(frame.EachMinute, p.server)},
			{Pattern: "GET /settings/keys", Need: access.Manage, Handle: p.keys},
			{Pattern: "POST /settings/keys", Need: access.Manage, Handle: p.createKey, Back: p.keys},
			{Pattern: "GET /settings/keys/{id}", Need: access.Manage, Handle: p.key},
			{Pattern: "POST /settings/keys/{id}", Need: access.Manage, Handle: p.changeKey, Back: p.key},
			{Pattern: "POST /settings/keys/{id}/clients/{client}/revoke", Need: access.Manage, Handle: p.revokeClient(keyPath), Back: p.key},
			{Pattern: "POST /settings/keys/{id}/revoke", Need: access.Manage, Handle: p.revokeKey, Back: p.keys},
			{Pattern: "GET /settings/workspaces", Need: access.Operate, Handle: p.workspaces},
			{Pattern: "POST /settings/workspaces", Need: access.Operate, Handle: p.createWorkspace, Back: p.workspaces},
			{Pattern: "POST /settings/workspaces/{name}/keys", Need: access.Operate, Handle: p.createAdminKey, Back: p.workspaces},
			{Pattern: "POST /settings/workspaces/{name}/delete", Need: access.Operate, Handle: p.deleteWorkspace, Back: p.workspaces},
			{Pattern: "GET /settings/audit", Need: access.Manage, Handle: p.audit},

			{Pattern: "GET /settings/people", Need: access.Manage, Handle: p.people},
			{Pattern: "POST /settings/people", Need: access.Manage, Handle: p.invite, Back: p.people},
			{Pattern: "POST /settings/links", Need: access.Operate, Handle: p.linkFor, Back: p.people},
			{Pattern: "GET /settings/people/{id}", Need: access.Manage, Handle: p.person},
			{Pattern: "POST /settings/people/{id}", Need: access.Manage, Handle: p.changePerson, Back: p.person},
			{Pattern: "POST /settings/people/{id}/remove", Need: access.Manage, Handle: p.removePerson, Back: p.person},
			{Pattern: "POST /settings/people/{id}/keys/{key}/revoke", Need: access.Manage, Handle: p.revokeHeldKey(personPath), Back: p.person},
			{Pattern: "POST /settings/people/{id}/clients/{client}/revoke", Need: access.Manage, Handle: p.revokeClient(personPath), Back: p.person},

			{Pattern: "GET /me", Need: access.Self, Handle: p.account},
			{Pattern: "POST /me/keys", Need: access.Self, Handle: p.createOwnKey, Back: p.account},
			{Pattern: "POST /me/keys/{key}/revoke", Need: access.Self, Handle: p.revokeHeldKey(ownPath), Back: p.account},
			{Pattern: "POST /me/clients/{client}/revoke", Need: access.Self, Handle: p.revokeClient(ownPath), Back: p.account},
			{Pattern: "POST /me/link", Need: access.Self, Handle: p.ownLink, Back: p.account},
			{Pattern: "POST /me/sign-ins/{id}/end", Need: access.Self, Handle: p.endSignIn, Back: p.account},
		}, priceRoutes(prices), telemetryRoutes(traces)),
	}
}

type healthView struct {
	jobstatus.Server
	Jobs    []jobstatus.Job
	Pending int
	// Unreadable names secrets. Only an operator gets SealingKey.
	Unreadable []string
	SealingKey sealing.Key
}

func (p pages) server(r *frame.Request) (frame.Page, error) {
	jobs, err := p.health.JobList(r.Context())
	if err != nil {
		return frame.Page{}, err
	}
	view := healthView{Server: p.health.Server(r.Context()), Jobs: jobs}
	view.Unreadable, err = p.sealing.Unreadable(r.Context(), r.Workspace)
	if err == nil && r.Can(access.Operate) {
		view.SealingKey, err = p.sealing.Key(r.Context())
	}
	if err != nil {
		return frame.Page{}, err
	}
	view.Pending, err = p.health.PendingChunks(r.Context(), r.Workspace)
	return frame.Page{Template: "server", Title: "Settings", Data: view}, err
}

func (p pages) rotateSealingKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.sealing.Rotate(r.Context(), r.Principal)
	notice := "The sealing key is replaced. If you keep a copy of it, replace that too."
	if key.Given {
		notice = "Only the first key in PERCH_SEALING_KEY opens the secrets now."
	}
	return frame.Redirect{To: "/settings", Notice: notice}, err
}

func (p pages) audit(r *frame.Request) (frame.Reply, error) {
	entries, err := p.access.AuditList(r.Context(), r.Workspace, r.Paging())
	return frame.Page{Template: "audit", Title: "Audit log", Data: entries}, err
}
