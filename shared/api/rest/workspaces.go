package rest

import (
	"context"
	"time"

	"perch/shared/access"
)

// Workspace is what can be read of a workspace.
type Workspace struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

func (a accessRoutes) listWorkspaces(ctx context.Context, _ access.Principal, _ *nothing) (*list[Workspace], error) {
	workspaces, err := a.access.Workspaces(ctx)
	rows := make([]Workspace, len(workspaces))
	for i, w := range workspaces {
		rows[i] = Workspace{Name: w.Name, CreatedAt: w.CreatedAt}
	}
	return all(rows, err)
}

// WorkspaceOrder is the body that creates a workspace.
type WorkspaceOrder struct {
	Name string `json:"name" doc:"Letters, digits, - and _; taken in lower case"`
}

// CreatedWorkspace is a new workspace with its first admin key.
type CreatedWorkspace struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

func (a accessRoutes) createWorkspace(ctx context.Context, c access.Principal, in *request[WorkspaceOrder]) (*reply[CreatedWorkspace], error) {
	key, err := a.access.CreateWorkspace(ctx, c, in.Body.Name)
	return answer(CreatedWorkspace{Name: key.Workspace, Key: key.Secret}, err)
}

type workspacePath struct {
	Name string `path:"name"`
}

func (a accessRoutes) createAdminKey(ctx context.Context, c access.Principal, in *workspacePath) (*reply[CreatedKey], error) {
	key, err := a.access.CreateAdminKey(ctx, c, in.Name)
	return answer(CreatedKey{Key: keyOf(key.Key), Secret: key.Secret}, err)
}

func (a accessRoutes) deleteWorkspace(ctx context.Context, c access.Principal, in *workspacePath) (*nothing, error) {
	return nil, a.access.DeleteWorkspace(ctx, c, in.Name)
}
