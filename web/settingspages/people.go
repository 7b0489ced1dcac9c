package settingspages

import (
	"encoding/base64"
	"fmt"
	"html/template"
	"time"

	"rsc.io/qr"

	"perch/shared/access"
	"perch/shared/base/urlpath"
	"perch/web/frame"
)

// oneTimeLink is an invitation or a sign-in link just made. The zero value is none.
type oneTimeLink struct {
	URL, Email string
	Until      time.Time
	Invitation bool
}

func signInLink(r *frame.Request, link access.NewLink) oneTimeLink {
	return oneTimeLink{URL: link.URL(r.BaseURL()), Email: link.Email, Until: link.Until}
}

// QR is the link as an image, for a phone's camera.
func (l oneTimeLink) QR() (template.URL, error) {
	code, err := qr.Encode(l.URL, qr.M)
	if err != nil {
		return "", fmt.Errorf("draw QR code: %w", err)
	}
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(code.PNG())), nil
}

type peopleView struct {
	People []access.Membership
	Roles  []access.Role
	Link   oneTimeLink
}

func (p pages) people(r *frame.Request) (frame.Reply, error) { return p.peopleWith(r, oneTimeLink{}) }

func (p pages) peopleWith(r *frame.Request, link oneTimeLink) (frame.Reply, error) {
	people, err := p.access.People(r.Context(), r.Workspace)
	return frame.Page{Template: "people", Title: "People", Data: peopleView{People: people, Roles: access.PersonRoles, Link: link}}, err
}

// invite answers with the page itself: a redirect would have to carry the link.
func (p pages) invite(r *frame.Request) (frame.Reply, error) {
	invitation, err := p.access.Invite(r.Context(), r.Principal, r.Field("email"), r.Field("name"), access.Role(r.Field("role")))
	if err != nil {
		return nil, err
	}
	return p.peopleWith(r, oneTimeLink{URL: invitation.URL(r.BaseURL()), Email: invitation.Email, Until: invitation.InvitationEnds, Invitation: true})
}

func (p pages) linkFor(r *frame.Request) (frame.Reply, error) {
	link, err := p.access.LinkFor(r.Context(), r.Principal, r.Field("email"))
	if err != nil {
		return nil, err
	}
	return p.peopleWith(r, signInLink(r, link))
}

// holdings is what a person has in one workspace that can be revoked.
type holdings struct {
	// Path is the page that shows them, below which their forms are.
	Path    string
	Keys    []access.Key
	Clients []access.Grant
}

func (p pages) holdingsOf(r *frame.Request, personID, path string) (holdings, error) {
	keys, err := p.access.KeysOf(r.Context(), r.Workspace, personID)
	if err != nil {
		return holdings{}, err
	}
	clients, err := p.access.Grants(r.Context(), r.Workspace, personID)
	return holdings{Path: path, Keys: keys, Clients: clients}, err
}

type personView struct {
	access.Membership
	Holdings holdings
	Roles    []access.Role
}

func personPath(r *frame.Request) string {
	return "/settings/people/" + urlpath.Segment(r.PathValue("id"))
}

func (p pages) person(r *frame.Request) (frame.Reply, error) {
	m, err := p.access.FindPerson(r.Context(), r.Workspace, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	held, err := p.holdingsOf(r, m.PersonID, personPath(r))
	return frame.Page{Template: "person", Title: m.Email, Data: personView{Membership: m, Holdings: held, Roles: access.PersonRoles}}, err
}

func (p pages) changePerson(r *frame.Request) (frame.Reply, error) {
	change := access.PersonChange{Name: sent[string](r, "name"), Role: sent[access.Role](r, "role")}
	m, err := p.access.ChangePerson(r.Context(), r.Principal, r.PathValue("id"), change)
	if m.PersonID == r.Owner.ID && m.Role != access.Admin {
		return frame.Redirect{To: "/", Notice: "You are no longer an admin."}, err
	}
	return frame.Redirect{To: personPath(r), Notice: "Saved. It takes effect everywhere within 10 seconds."}, err
}

// sent returns a field of the form, or nil if the form has no such field.
func sent[T ~string](r *frame.Request, name string) *T {
	if !r.PostForm.Has(name) {
		return nil
	}
	return new(T(r.Field(name)))
}

func (p pages) removePerson(r *frame.Request) (frame.Reply, error) {
	err := p.access.RemovePerson(r.Context(), r.Principal, r.PathValue("id"))
	if r.PathValue("id") == r.Owner.ID {
		return frame.Redirect{To: "/", Notice: "You have left the workspace " + r.Workspace + "."}, err
	}
	return frame.Redirect{To: "/settings/people", Notice: "Removed. Their keys, clients and sign-ins here end within 10 seconds."}, err
}

// revokeHeldKey returns the handler of a form on the page at path, as revokeClient does.
func (p pages) revokeHeldKey(path func(*frame.Request) string) frame.Handler {
	return func(r *frame.Request) (frame.Reply, error) {
		err := p.access.RevokeKey(r.Context(), r.Principal, r.PathValue("key"))
		return frame.Redirect{To: path(r), Notice: keyRevoked}, err
	}
}

func (p pages) revokeClient(path func(*frame.Request) string) frame.Handler {
	return func(r *frame.Request) (frame.Reply, error) {
		err := p.access.RevokeGrant(r.Context(), r.Principal, r.PathValue("client"))
		return frame.Redirect{To: path(r), Notice: "Client revoked. It stops working everywhere within 10 seconds."}, err
	}
}
