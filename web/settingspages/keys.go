package settingspages

import (
	"slices"

	"perch/shared/access"
	"perch/shared/base/urlpath"
	"perch/shared/store/paging"
	"perch/web/frame"
)

const keyRevoked = "Key revoked. It stops working everywhere within 10 seconds."

type keysView struct {
	Keys  paging.Of[access.Key]
	Roles []access.Role
	// People are who can be given a key.
	People []access.Membership
	// Created is the key just made, if any.
	Created access.NewKey
}

func (p pages) keys(r *frame.Request) (frame.Reply, error) { return p.keysWith(r, access.NewKey{}) }

func (p pages) keysWith(r *frame.Request, created access.NewKey) (frame.Reply, error) {
	keys, err := p.access.Keys(r.Context(), r.Workspace, r.Paging())
	if err != nil {
		return nil, err
	}
	people, err := p.possibleOwners(r)
	return frame.Page{Template: "keys", Title: "Keys", Data: keysView{Keys: keys, Roles: access.Roles, People: people, Created: created}}, err
}

func (p pages) possibleOwners(r *frame.Request) ([]access.Membership, error) {
	people, err := p.access.People(r.Context(), r.Workspace)
	return slices.DeleteFunc(people, func(m access.Membership) bool { return m.State == access.Removed }), err
}

// createKey answers with the page itself: a redirect would have to carry the secret.
func (p pages) createKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.OrderKey(r.Context(), r.Principal, access.KeyOrder{
		Label: r.Field("label"), Role: access.Role(r.Field("role")), Owner: r.Field("owner"), ExpiresAt: r.Field("expires_at"),
	})
	if err != nil {
		return nil, err
	}
	return p.keysWith(r, key)
}

type keyView struct {
	access.Key
	People []access.Membership
	// Holdings has the clients that were allowed by someone signed in with the key.
	Holdings holdings
}

func keyPath(r *frame.Request) string { return "/settings/keys/" + urlpath.Segment(r.PathValue("id")) }

func (p pages) key(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.Key(r.Context(), r.Workspace, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	view := keyView{Key: key, Holdings: holdings{Path: keyPath(r)}}
	if view.People, err = p.possibleOwners(r); err != nil {
		return nil, err
	}
	view.Holdings.Clients, err = p.access.Grants(r.Context(), r.Workspace, key.KeyID)
	return frame.Page{Template: "key", Title: "Edit key", Data: view}, err
}

func (p pages) changeKey(r *frame.Request) (frame.Reply, error) {
	change := access.KeyChange{Label: sent[string](r, "label"), Owner: sent[string](r, "owner"), ExpiresAt: sent[string](r, "expires_at")}
	_, err := p.access.ChangeKey(r.Context(), r.Principal, r.PathValue("id"), change)
	return frame.Redirect{To: "/settings/keys", Notice: "Key saved. It takes effect everywhere within 10 seconds."}, err
}

func (p pages) revokeKey(r *frame.Request) (frame.Reply, error) {
	err := p.access.RevokeKey(r.Context(), r.Principal, r.PathValue("id"))
	return frame.Redirect{To: "/settings/keys", Notice: keyRevoked}, err
}
