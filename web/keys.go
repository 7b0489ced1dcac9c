package web

import (
	"perch/shared/access"
	"perch/shared/store/paging"
)

type keysView struct {
	Keys  paging.Of[access.Key]
	Roles []access.Role
	// Created is the key just made, if any.
	Created access.NewKey
}

func (p settingsPages) keys(r *Request) (Reply, error) { return p.keysWith(r, access.NewKey{}) }

func (p settingsPages) keysWith(r *Request, created access.NewKey) (Reply, error) {
	keys, err := p.access.Keys(r.Context(), r.Workspace, r.Paging())
	if err != nil {
		return nil, err
	}
	return Page{Template: "keys", Title: "Keys", Data: keysView{Keys: keys, Roles: access.Roles, Created: created}}, nil
}

// createKey answers with the page itself: a redirect would have to carry the secret.
func (p settingsPages) createKey(r *Request) (Reply, error) {
	key, err := p.access.CreateKey(r.Context(), r.Principal, r.Field("label"), access.Role(r.Field("role")))
	if err != nil {
		return nil, err
	}
	return p.keysWith(r, key)
}

func (p settingsPages) revokeKey(r *Request) (Reply, error) {
	err := p.access.RevokeKey(r.Context(), r.Principal, r.PathValue("id"))
	return Redirect{To: "/settings/keys", Notice: "The key is revoked. It stops working everywhere within 10 seconds."}, err
}
