package rest

import (
	"context"
	"time"

	"perch/shared/access"
)

type grantRoutes struct{ access *access.Service }

// GrantRoutes are the routes of the OAuth clients that people have allowed.
func GrantRoutes(keys *access.Service) []Route {
	g := grantRoutes{keys}
	return []Route{
		route(Spec{Pattern: "GET /grants", Need: access.Manage, Summary: "List the OAuth clients that have been allowed"}, g.list),
		route(Spec{Pattern: "DELETE /grants/{id}", Need: access.Manage, Summary: "Revoke an OAuth client's tokens"}, g.revoke),
	}
}

// OAuthGrant is one client's connection.
type OAuthGrant struct {
	ID         string    `json:"id"`
	ClientID   string    `json:"client_id"`
	ClientName string    `json:"client_name" doc:"What the client calls itself"`
	AllowedBy  string    `json:"allowed_by" doc:"The person's e-mail address, or the label of the key that was signed in with"`
	CreatedAt  time.Time `json:"created_at"`
	LastUsedAt time.Time `json:"last_used_at" doc:"Up to twenty minutes behind"`
	LapsesAt   time.Time `json:"lapses_at,omitzero" doc:"When the person must have signed in at the provider again"`
}

func grantOf(g access.Grant) OAuthGrant {
	return OAuthGrant{
		ID: g.ID, ClientID: g.ClientID, ClientName: g.ClientName, AllowedBy: g.HolderName,
		CreatedAt: g.CreatedAt.UTC(), LastUsedAt: g.LastUsedAt.UTC(), LapsesAt: g.LapsesAt.UTC(),
	}
}

func (g grantRoutes) list(ctx context.Context, c access.Principal, in *Paging) (*list[OAuthGrant], error) {
	grants, err := g.access.AllGrants(ctx, c.Workspace, in.page())
	return listOf(in, grants, grantOf), err
}

func (g grantRoutes) revoke(ctx context.Context, c access.Principal, in *struct {
	ID string `path:"id"`
}) (*nothing, error) {
	return nil, g.access.RevokeGrant(ctx, c, in.ID)
}
