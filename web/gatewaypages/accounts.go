package gatewaypages

import (
	"net/url"

	"perch/shared/gateway"
	"perch/shared/gateway/account"
	"perch/web/frame"
)

const accountsPath = "/accounts"

func (p pages) accounts(r *frame.Request) (frame.Reply, error) {
	own, err := p.gateway.Accounts(r.Context(), r.Principal)
	return frame.Page{Template: "gateway-accounts", Title: "Your accounts", Data: own, Under: "/servers"}, err
}

type accountView struct {
	gateway.AccountPage
	// Path is the page's own, and Link what its form sends back.
	Path string
	Link url.Values
	// Review is what the server has changed in the person's own lists.
	Review gateway.Review
	// Connected is who else has an account on a catalog server, which has no page among the gateway's.
	Connected connectedView
}

// connectedView lists who is connected to a server.
type connectedView struct {
	Path     string
	Accounts []gateway.Account
}

func (p pages) connectedTo(r *frame.Request, server string) (view connectedView, err error) {
	view.Path = serverPath(server)
	view.Accounts, err = p.gateway.ServerAccounts(r.Context(), r.Workspace, server)
	return view, err
}

func (p pages) account(r *frame.Request) (frame.Reply, error) {
	link := gateway.ParseLink(r.PathValue("name"), r.Form)
	page, err := p.gateway.AccountPage(r.Context(), r.Principal, link)
	if err != nil {
		return nil, err
	}
	view := accountView{AccountPage: page, Path: gateway.AccountPath(page.Server), Link: link.Query()}
	if !page.InGateway {
		view.Connected, err = p.connectedTo(r, page.Server)
	} else if page.Kind == account.Personal {
		view.Review, err = p.gateway.Review(r.Context(), r.Principal, page.Server, r.Paging().Cursor, reviewPageBytes)
	}
	return frame.Page{Template: "gateway-account", Title: "Account on " + page.Server, Data: view, Under: "/servers", LeavesSite: true}, err
}

func (p pages) connect(r *frame.Request) (frame.Reply, error) {
	name := r.PathValue("name")
	consentPage, err := p.gateway.Connect(r.Context(), r.Principal, gateway.ParseLink(name, r.Form))
	if consentPage == "" {
		return frame.Redirect{To: gateway.AccountPath(name), Notice: "Connected. That key now uses your accounts, and your agent can try again."}, err
	}
	return frame.Redirect{To: consentPage}, err
}

// callback is where an authorization server sends the browser back. The sign-in's
// cookie comes with it, since that is SameSite=Lax and this is a GET.
func (p pages) callback(r *frame.Request) (frame.Reply, error) {
	link, err := p.gateway.FinishConnecting(r.Context(), r.Principal, r.URL.Query())
	if link.Workspace != r.Workspace {
		return frame.Redirect{To: accountsPath, Notice: "Connected to " + link.Server + " in the workspace " + link.Workspace + "."}, err
	}
	return frame.Redirect{To: gateway.AccountPath(link.Server), Notice: "Connected. Your agent can try again."}, err
}

func afterDisconnecting(to string, outcome gateway.Disconnected) frame.Redirect {
	if outcome.Revoked {
		return frame.Redirect{To: to, Notice: "Disconnected. The tokens are deleted and revoked."}
	}
	return frame.Redirect{To: to, Notice: "Disconnected. The tokens are deleted, but not revoked, so end Perch's access at the service too: " + outcome.Reason + "."}
}

func (p pages) disconnectOwn(r *frame.Request) (frame.Reply, error) {
	outcome, err := p.gateway.DisconnectOwn(r.Context(), r.Principal, r.PathValue("name"))
	return afterDisconnecting(accountsPath, outcome), err
}

func (p pages) disconnect(r *frame.Request) (frame.Reply, error) {
	name := r.PathValue("name")
	outcome, err := p.gateway.Disconnect(r.Context(), r.Principal, name, r.PathValue("holder"))
	if gateway.CheckServerName(name) != nil { // the catalog's
		return afterDisconnecting(gateway.AccountPath(name), outcome), err
	}
	return afterDisconnecting(serverPath(name), outcome), err
}

func signInSettings(r *frame.Request) gateway.SignInSettings {
	return gateway.SignInSettings{
		Account: account.Kind(r.Field("account")), ClientID: r.Field("client_id"), ClientSecret: r.Field("client_secret"), Scopes: r.Field("scopes"),
	}
}

// signInEdit keeps the stored secret if the form's is empty, since the form cannot show it.
func signInEdit(r *frame.Request) gateway.SignInEdit {
	if !r.PostForm.Has("account") {
		return gateway.SignInEdit{}
	}
	typed := signInSettings(r)
	edit := gateway.SignInEdit{Account: &typed.Account, ClientID: &typed.ClientID, Scopes: &typed.Scopes}
	if typed.ClientSecret != "" {
		edit.ClientSecret = &typed.ClientSecret
	}
	return edit
}

// signInFields is what the template of a form's OAuth fields needs.
type signInFields struct {
	Form   frame.Form
	Server gateway.Server
}

func signInFieldsOf(form frame.Form, server ...gateway.Server) signInFields {
	fields := signInFields{Form: form}
	if len(server) > 0 {
		fields.Server = server[0]
	}
	return fields
}
