package settingspages

import (
	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/web/frame"
)

type workspacesView struct {
	Workspaces []access.Workspace
	// Created is the admin key just made, if any.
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

func (p pages) createAdminKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.CreateAdminKey(r.Context(), r.Principal, r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return p.workspacesWith(r, key)
}

func (p pages) deleteWorkspace(r *frame.Request) (frame.Reply, error) {
	name := r.PathValue("name")
	if r.Field("confirm") != name {
		return nil, fault.Invalid("confirm", "Type the workspace's name to delete it.")
	}
	err := p.access.DeleteWorkspace(r.Context(), r.Principal, name)
	return frame.Redirect{To: "/settings/workspaces", Notice: "“" + name + "” is deleted. Its data is being erased."}, err
}
