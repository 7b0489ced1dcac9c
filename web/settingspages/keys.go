package settingspages

import (
	"perch/shared/access"
	"perch/shared/store/paging"
	"perch/web/frame"
)

type keysView struct {
	Keys  paging.Of[access.Key]
	Roles []access.Role
	// Created is the key just made, if any.
	Created access.NewKey
}

func (p pages) keys(r *frame.Request) (frame.Reply, error) { return p.keysWith(r, access.NewKey{}) }

func (p pages) keysWith(r *frame.Request, created access.NewKey) (frame.Reply, error) {
	keys, err := p.access.Keys(r.Context(), r.Workspace, r.Paging())
	return frame.Page{Template: "keys", Title: "Keys", Data: keysView{Keys: keys, Roles: access.Roles, Created: created}}, err
}

// createKey answers with the page itself: a redirect would have to carry the secret.
func (p pages) createKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.CreateKey(r.Context(), r.Principal, r.Field("label"), access.Role(r.Field("role")))
	if err != nil {
		return nil, err
	}
	return p.keysWith(r, key)
}

func (p pages) revokeKey(r *frame.Request) (frame.Reply, error) {
	err := p.access.RevokeKey(r.Context(), r.Principal, r.PathValue("id"))
	return frame.Redirect{To: "/settings/keys", Notice: "Key revoked. It stops working everywhere within 10 seconds."}, err
}
