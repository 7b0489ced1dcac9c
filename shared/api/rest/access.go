package rest

import (
	"cmp"
	"context"
	"net/http"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
)

type accessRoutes struct{ access *access.Service }

// AccessRoutes are the routes of keys, workspaces and the audit list.
func AccessRoutes(keys *access.Service) []Route {
	a := accessRoutes{keys}
	return []Route{
		route(Spec{Pattern: "GET /me", Need: access.Read, Summary: "Get the workspace and role of the calling key"}, a.me),
		route(Spec{Pattern: "GET /keys", Need: access.Manage, Summary: "List keys, newest first"}, a.listKeys),
		route(Spec{Pattern: "POST /keys", Need: access.Manage, Summary: "Create a key, which is shown only here", Status: http.StatusCreated}, a.createKey),
		route(Spec{Pattern: "DELETE /keys/{id}", Need: access.Manage, Summary: "Revoke a key"}, a.revokeKey),
		route(Spec{Pattern: "GET /audit", Need: access.Manage, Summary: "List the audit log, newest first"}, a.audit),
		route(Spec{Pattern: "GET /workspaces", Need: access.Operate, Summary: "List workspaces"}, a.listWorkspaces),
		route(Spec{Pattern: "POST /workspaces", Need: access.Operate, Summary: "Create a workspace and its first admin key", Status: http.StatusCreated}, a.createWorkspace),
	}
}

func (accessRoutes) me(_ context.Context, c access.Principal, _ *nothing) (*reply[v1.Me], error) {
	return answer(v1.Me{Workspace: c.Workspace, KeyID: c.Via.KeyID, Label: cmp.Or(c.Via.Label, c.Name), Role: string(c.Role), Imported: c.Via.Imported}, nil)
}

// Key is what can be read of a key.
type Key struct {
	ID         string       `json:"id"`
	Label      string       `json:"label"`
	KeyPrefix  string       `json:"key_prefix" doc:"The key's last four characters"`
	CreatedAt  v1.Timestamp `json:"created_at"`
	LastUsedAt *string      `json:"last_used_at" doc:"Up to ten minutes behind"`
	Revoked    bool         `json:"revoked"`
	Role       access.Role  `json:"role" enum:"agent,viewer,admin"`
}

func keyOf(k access.Key) Key {
	return Key{
		ID: k.KeyID, Label: k.Label, KeyPrefix: k.Suffix, Role: k.Role, Revoked: k.Revoked,
		CreatedAt: v1.TimestampOf(k.CreatedAt), LastUsedAt: v1.OptionalTimestamp(k.LastUsedAt),
	}
}

func (a accessRoutes) listKeys(ctx context.Context, c access.Principal, in *Paging) (*list[Key], error) {
	keys, err := a.access.Keys(ctx, c.Workspace, in.whole())
	return listOf(in, keys, keyOf), err
}

// KeyOrder is the body that creates a key.
type KeyOrder struct {
	Label string      `json:"label,omitempty"`
	Role  access.Role `json:"role,omitempty" enum:"agent,viewer,admin" doc:"agent by default"`
}

// CreatedKey is a new key with its text.
type CreatedKey struct {
	Key
	Secret string `json:"key"`
}

func (a accessRoutes) createKey(ctx context.Context, c access.Principal, in *request[KeyOrder]) (*reply[CreatedKey], error) {
	key, err := a.access.CreateKey(ctx, c, in.Body.Label, in.Body.Role)
	return answer(CreatedKey{keyOf(key.Key), key.Secret}, err)
}

func (a accessRoutes) revokeKey(ctx context.Context, c access.Principal, in *struct {
	ID string `path:"id"`
}) (*nothing, error) {
	return nil, a.access.RevokeKey(ctx, c, in.ID)
}

func (a accessRoutes) audit(ctx context.Context, c access.Principal, in *Paging) (*list[access.AuditEntry], error) {
	entries, err := a.access.AuditList(ctx, c.Workspace, in.page())
	return listOf(in, entries, func(e access.AuditEntry) access.AuditEntry { return e }), err
}

func (a accessRoutes) listWorkspaces(ctx context.Context, _ access.Principal, _ *nothing) (*reply[[]access.Workspace], error) {
	return answer(a.access.Workspaces(ctx))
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
	return answer(CreatedWorkspace{key.Workspace, key.Secret}, err)
}
