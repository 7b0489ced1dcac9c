package frame

import (
	"cmp"
	"net/http"

	"github.com/mileusna/useragent"

	"perch/shared/access"
	"perch/shared/base/fault"
)

// mountEntrances adds the ways of signing in and out, and the switcher.
func (d *Dashboard) mountEntrances() {
	d.mux.Handle("GET /login", d.serve(d.templates, d.signInPage))
	d.mountOpen(Route{Pattern: "POST /login", Handle: resumeUnsent(d.signIn), Back: d.signInPage})
	for _, route := range []Route{
		{Pattern: "GET /login/sso", Handle: d.startSSO, Back: d.signInPage},
		{Pattern: "GET " + callbackPath, Handle: asVisitor(d.finishSSO), Back: d.signInPage},
		{Pattern: "GET " + access.LinkPath, Handle: d.linkPage},
		{Pattern: "POST " + access.LinkPath, Handle: d.useLink},
		{Pattern: "GET " + access.InvitationPath, Handle: d.invitationPage},
		{Pattern: "POST " + access.InvitationPath, Handle: asVisitor(d.accept), Back: d.invitationPage},
	} {
		d.mountOpen(route)
	}
	d.mux.Handle("POST /logout", d.serve(d.templates, guard(Route{Need: access.View, Handle: d.signOut, AnyWorkspace: true, signedOut: leave})))
	d.mux.Handle("POST /workspace", d.serve(d.templates, guard(Route{Need: access.Self, Handle: d.switchWorkspace, AnyWorkspace: true})))
}

// mountOpen adds a route that needs no sign-in, within the limits on those.
func (d *Dashboard) mountOpen(route Route) {
	admitted := d.serve(d.templates, route.handler())
	d.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, plain *http.Request) {
		if err := d.Access.LimitOpen(w, plain, access.SignInRate); err != nil {
			r := &Request{Request: plain, dashboard: d, templates: d.templates, writer: w}
			r.fail(err)
			return
		}
		admitted.ServeHTTP(w, plain)
	})
}

// asVisitor gives a handler whoever is signed in already, if anyone. The page
// that follows a refusal is still a stranger's.
func asVisitor(handle Handler) Handler {
	return func(r *Request) (Reply, error) {
		visitor := *r
		if err := visitor.identify(access.View); err != nil && !fault.Is(err, fault.KindUnauthenticated) {
			return nil, err
		}
		return handle(&visitor)
	}
}

// enter gives the browser a sign-in in place of the one that it had, and sends it on.
func (r *Request) enter(made access.NewSignIn, next string) (Reply, error) {
	if old := r.cookie(signInCookie); old != "" {
		if err := r.dashboard.Access.SignOut(r.Context(), old); err != nil {
			return nil, err
		}
	}
	r.setCookie(signInCookie, made.Token, int(made.KeepFor.Seconds()))
	return Redirect{To: ownPathOr(next, "/")}, nil
}

// welcome is enter for someone who has just accepted an invitation.
func (r *Request) welcome(made access.NewSignIn) (Reply, error) {
	if made.Role == access.Viewer { // who has no agents to connect
		return r.enter(made, "/")
	}
	return r.enter(made, "/setup")
}

func ownPathOr(address, fallback string) string {
	if isOwnPath(address) {
		return address
	}
	return fallback
}

// device describes the browser, for its person's list of sign-ins.
func (r *Request) device() string {
	agent := useragent.Parse(r.UserAgent())
	if agent.OS == "" {
		return cmp.Or(agent.Name, "Unknown browser")
	}
	return agent.Name + " on " + agent.OS
}

type invitationView struct {
	access.Membership
	Token string
}

func (d *Dashboard) invitationPage(r *Request) (Reply, error) {
	invited, err := d.Access.Invitation(r.Context(), r.Field("token"))
	view := invitationView{Membership: invited, Token: r.Field("token")}
	return Page{Template: "invitation", Title: "Invitation", Data: view, LeavesSite: d.Provider != nil}, err
}

func (d *Dashboard) accept(r *Request) (Reply, error) {
	token := r.Field("token")
	if d.Provider != nil {
		invited, err := d.Access.Invitation(r.Context(), token)
		if err != nil {
			return nil, err
		}
		return d.sendToProvider(r, visit{invitation: token}, invited.Email)
	}
	made, err := d.Access.Accept(r.Context(), token, r.Principal, r.device())
	if err != nil {
		return nil, err
	}
	return r.welcome(made)
}

type linkView struct {
	Email, Token string
}

// linkPage asks first, so that a mail scanner or a chat's preview cannot use the link up.
func (d *Dashboard) linkPage(r *Request) (Reply, error) {
	owner, err := d.Access.LinkOwner(r.Context(), r.Field("token"))
	return Page{Template: "sign-in-link", Title: "Sign in", Data: linkView{Email: owner.Email, Token: r.Field("token")}}, err
}

func (d *Dashboard) useLink(r *Request) (Reply, error) {
	made, err := d.Access.UseLink(r.Context(), r.Field("token"), r.device())
	if err != nil {
		return nil, err
	}
	return r.enter(made, "/")
}
