package rest

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
)

type accessRoutes struct{ access *access.Service }

// AccessRoutes are the routes of keys, workspaces and the audit log.
func AccessRoutes(keys *access.Service) []Route {
	a := accessRoutes{keys}
	return []Route{
		route(Spec{Pattern: "GET /me", Need: access.Read, Summary: "Get the workspace and role of the calling key"}, a.me),
		route(Spec{Pattern: "GET /keys", Need: access.Manage, Summary: "List keys, newest first"}, a.listKeys),
		route(Spec{Pattern: "POST /keys", Need: access.Manage, Summary: "Create a key, which is shown only here", Status: http.StatusCreated}, a.createKey),
		route(Spec{Pattern: "PATCH /keys/{id}", Need: access.Manage, Summary: "Change a key's label, owner or expiry"}, a.changeKey),
		route(Spec{Pattern: "DELETE /keys/{id}", Need: access.Manage, Summary: "Revoke a key"}, a.revokeKey),
		route(Spec{Pattern: "GET /audit", Need: access.Manage, Summary: "List the audit log, newest first"}, a.audit),
		route(Spec{Pattern: "GET /workspaces", Need: access.Operate, Summary: "List workspaces"}, a.listWorkspaces),
		route(Spec{Pattern: "POST /workspaces", Need: access.Operate, Summary: "Create a workspace and its first admin key", Status: http.StatusCreated}, a.createWorkspace),
		route(Spec{Pattern: "POST /workspaces/{name}/keys", Need: access.Operate, Summary: "Give a workspace a new admin key", Status: http.StatusCreated}, a.createAdminKey),
		route(Spec{Pattern: "DELETE /workspaces/{name}", Need: access.Operate, Summary: "Delete a workspace and all its data"}, a.deleteWorkspace),
	}
}

func (accessRoutes) me(_ context.Context, c access.Principal, _ *nothing) (*reply[v1.Me], error) {
	return answer(v1.Me{Workspace: c.Workspace, KeyID: c.Via.KeyID, Label: cmp.Or(c.Via.Label, c.Name), Role: string(c.Role), Imported: c.Via.Imported, Owner: c.Owner.Email}, nil)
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
	Owner      string       `json:"owner,omitempty" doc:"The e-mail address of the person whose key it is"`
	ExpiresAt  time.Time    `json:"expires_at,omitzero"`
}

func keyOf(k access.Key) Key {
	return Key{
		ID: k.KeyID, Label: k.Label, KeyPrefix: k.Suffix, Role: k.Role, Revoked: k.Revoked, Owner: k.Owner.Email, ExpiresAt: k.ExpiresAt,
		CreatedAt: v1.TimestampOf(k.CreatedAt), LastUsedAt: v1.OptionalTimestamp(k.LastUsedAt),
	}
}

func (a accessRoutes) listKeys(ctx context.Context, c access.Principal, in *Paging) (*list[Key], error) {
	keys, err := a.access.Keys(ctx, c.Workspace, in.whole())
	return listOf(in, keys, keyOf), err
}

// KeyOrder is the body that creates a key.
type KeyOrder struct {
	Label     string      `json:"label,omitempty"`
	Role      access.Role `json:"role,omitempty" enum:"agent,viewer,admin" doc:"agent by default"`
	Owner     string      `json:"owner,omitempty" doc:"The e-mail address of a person in the workspace"`
	ExpiresAt string      `json:"expires_at,omitempty" doc:"An RFC 3339 time, a date, or a number of days such as 90d"`
}

// CreatedKey is a new key with its text.
type CreatedKey struct {
	Key
	Secret string `json:"key"`
}

func (a accessRoutes) createKey(ctx context.Context, c access.Principal, in *request[KeyOrder]) (*reply[CreatedKey], error) {
	key, err := a.access.OrderKey(ctx, c, access.KeyOrder(in.Body))
	return answer(CreatedKey{Key: keyOf(key.Key), Secret: key.Secret}, err)
}

// KeyEdit is the body that changes a key. A field that is left out stays as it is.
type KeyEdit struct {
	Label     *string   `json:"label,omitempty"`
	Owner     Clearable `json:"owner,omitzero" doc:"The e-mail address of a person in the workspace, or null for none"`
	ExpiresAt Clearable `json:"expires_at,omitzero" doc:"An RFC 3339 time, a date, a number of days such as 90d, or null for none"`
}

func (a accessRoutes) changeKey(ctx context.Context, c access.Principal, in *struct {
	ID   string `path:"id"`
	Body KeyEdit
}) (*reply[Key], error) {
	key, err := a.access.ChangeKey(ctx, c, in.ID, access.KeyChange{Label: in.Body.Label, Owner: in.Body.Owner.Text, ExpiresAt: in.Body.ExpiresAt.Text})
	return answer(keyOf(key), err)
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
