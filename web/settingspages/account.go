package settingspages

import (
	"perch/shared/access"
	"perch/web/frame"
)

// accountPath is a signed-in person's own page.
const accountPath = "/me"

func ownPath(*frame.Request) string { return accountPath }

type accountView struct {
	Holdings holdings
	SignIns  []access.SignIn
	// Created and Link are what was just made, if anything.
	Created access.NewKey
	Link    oneTimeLink
}

func (p pages) account(r *frame.Request) (frame.Reply, error) { return p.accountWith(r, accountView{}) }

func (p pages) accountWith(r *frame.Request, view accountView) (frame.Reply, error) {
	var err error
	if view.Holdings, err = p.holdingsOf(r, r.Owner.ID, accountPath); err != nil {
		return nil, err
	}
	view.SignIns, err = p.access.SignIns(r.Context(), r.Principal)
	return frame.Page{Template: "account-page", Title: "Your access", Data: view}, err
}

func (p pages) createOwnKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.OrderKey(r.Context(), r.Principal, access.KeyOrder{
		Label: r.Field("label"), Role: access.Role(r.Field("role")), Owner: r.Owner.Email, ExpiresAt: r.Field("expires_at"),
	})
	if err != nil {
		return nil, err
	}
	return p.accountWith(r, accountView{Created: key})
}

func (p pages) ownLink(r *frame.Request) (frame.Reply, error) {
	link, err := p.access.OwnLink(r.Context(), r.Principal)
	if err != nil {
		return nil, err
	}
	return p.accountWith(r, accountView{Link: signInLink(r, link)})
}

func (p pages) endSignIn(r *frame.Request) (frame.Reply, error) {
	err := p.access.EndSignIn(r.Context(), r.Principal, r.PathValue("id"))
	return frame.Redirect{To: accountPath, Notice: "That browser is signed out."}, err
}
