package settingspages_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// team is a Perch with no provider.
type team struct {
	*apptest.Perch
	dashboard http.Handler
}

func newTeam(t *testing.T) team {
	p := apptest.Start(t)
	return team{Perch: p, dashboard: apptest.Must(p.Dashboard())}
}

func (m team) browser() *webtest.Person { return webtest.Stranger(m.T, m.dashboard) }

func (m team) join(workspace, email string, role access.Role) (apptest.Person, *webtest.Person) {
	person := m.Person(workspace, email, role)
	return person, webtest.As(m.T, m.dashboard, person.SignIn)
}

// invite returns the path of a new invitation.
func (m team) invite(key, email string) string {
	invited := apptest.Decode[rest.InvitedPerson](m.Do(key, "POST /people", rest.PersonOrder{Email: email}).Expect(http.StatusCreated))
	return strings.TrimPrefix(invited.InvitationURL, m.URL)
}

// shownLink returns the path of the link that a page has just made.
func (m team) shownLink(page webtest.Page) string {
	return strings.TrimPrefix(page.Says("#one-time-link pre"), m.URL)
}

func signedOut(t *testing.T, browser *webtest.Person) {
	t.Helper()
	if page := browser.Open("/"); page.URL.Path != "/login" {
		t.Errorf("still signed in: %s", page.Says(".account"))
	}
}

func TestAnInvitationSignsOnePersonInOnce(t *testing.T) {
	m := newTeam(t)
	admin := webtest.SignIn(t, m.dashboard, m.Admin)
	invitation := m.shownLink(admin.Open("/settings/people").Submit("/settings/people", "email", "Ada@example.com"))

	ada, late := m.browser(), m.browser()
	latePage := late.Open(invitation).Expect("main", "ada@example.com", "member")
	signedOut(t, late)
	forged := ada.Send(http.MethodPost, invitation, nil, "Sec-Fetch-Site", "cross-site")
	forged.Expect("main", "another site")
	ada.Open(invitation).Submit("/invitation").Expect("h1", "Connect an agent").Expect(".account", "ada@example.com")
	latePage.Submit("/invitation").Expect("main", "has been used")
	signedOut(t, late)
	admin.Open("/settings/audit").Expect("tbody", "invited ada@example.com (member)", "accepted an invitation as member")
}

func TestAnInvitationEndsWithTimeReplacementOrRemoval(t *testing.T) {
	m := newTeam(t)
	replaced, current := m.invite(m.Admin, "ada@example.com"), m.invite(m.Admin, "ada@example.com")
	withdrawn := m.invite(m.Admin, "bo@example.com")
	m.Do(m.Admin, "DELETE /people/bo@example.com", nil).Expect(http.StatusNoContent)
	m.Clock.Add(access.InvitationLasts - time.Second)
	m.browser().Open(current).Expect("h1", "Join default")
	refused := func(invitation string) {
		t.Helper()
		browser := m.browser()
		browser.Send(http.MethodPost, invitation, nil).Expect("main", "Ask an admin for a new one")
		signedOut(t, browser)
	}
	refused(replaced)
	refused(withdrawn)
	refused("/invitation")
	m.Clock.Add(time.Second)
	refused(current)
}

func TestAnExistingPersonAcceptsWhileSignedInAndThenSwitches(t *testing.T) {
	m := newTeam(t)
	_, ada := m.join("default", "ada@example.com", access.Admin)
	_, bo := m.join("default", "bo@example.com", access.Member)
	lab := m.Workspace("lab")
	invitation := m.invite(lab, "ada@example.com")
	// An admin can make a key in anyone's name, so that proves nothing.
	key := apptest.Decode[rest.CreatedKey](m.Do(lab, "POST /keys", `{"role":"viewer","owner":"ada@example.com"}`))
	withKey := webtest.SignIn(t, m.dashboard, key.Secret)
	for _, other := range []*webtest.Person{m.browser(), bo, withKey} {
		other.Open(invitation).Submit("/invitation").Expect("body", "Sign in as that person")
	}
	withKey.Open("/me").Expect("main", "own sign-in")

	agent := m.Register("etl")
	ada.Open(invitation).Submit("/invitation").Expect(".account", "lab")
	ada.Open("/settings/keys").Expect("main", "you have the role member in workspace lab")
	missing := ada.Open("/agents/"+agent).Expect("main", "another workspace")
	missing.Submit("/workspace", "workspace", "default").Expect("h1", "etl").Expect(".account", "default")
	token := bo.Open("/").Value("[name=xsrf]")
	bo.Send(http.MethodPost, "/workspace", url.Values{"xsrf": {token}, "workspace": {"lab"}}).Expect("main", "You are not in")

	m.Do(m.Admin, "DELETE /people/ada@example.com", nil).Expect(http.StatusNoContent)
	ada.Open("/").Expect(".account", "lab")
}

func TestAnAdminWhoTookAnInvitationThemselvesCannotFollowThatPersonElsewhere(t *testing.T) {
	m := newTeam(t)
	m.Workspace("lab")
	t.Run("after the operator's link", func(t *testing.T) {
		_, impostor := m.join("lab", "ada@example.com", access.Member)
		spare := m.shownLink(impostor.Open("/me").Submit("/me/link"))
		link := apptest.Decode[rest.SignInLink](m.Do(m.Admin, "POST /people/ada@example.com/link", nil))
		m.browser().Open(strings.TrimPrefix(link.URL, m.URL)).Submit("/login/link").Expect(".account", "ada@example.com")
		signedOut(t, impostor)
		m.browser().Open(spare).Expect("main", "has been used or has expired")
	})
	t.Run("after passing on a link of their own", func(t *testing.T) {
		_, impostor := m.join("lab", "bo@example.com", access.Member)
		bo := m.browser()
		bo.Open(m.shownLink(impostor.Open("/me").Submit("/me/link"))).Submit("/login/link")
		bo.Open(m.invite(m.Admin, "bo@example.com")).Submit("/invitation").Expect(".account", "default")
		signedOut(t, impostor)
	})
}

func TestALinkSignsInAnotherDeviceOnce(t *testing.T) {
	m := newTeam(t)
	_, laptop := m.join("default", "ada@example.com", access.Viewer)
	made := laptop.Open("/me").Submit("/me/link")
	if !strings.HasPrefix(made.Find("img.qr").AttrOr("src", ""), "data:image/png;base64,") {
		t.Error("there is no QR code")
	}
	m.Clock.Add(time.Minute)
	phone, late := m.browser(), m.browser()
	latePage := late.Open(m.shownLink(made)).Expect("main", "ada@example.com")
	const iPhone = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1"
	phone.Send(http.MethodPost, m.shownLink(made), nil, "User-Agent", iPhone).Expect(".account", "ada@example.com")
	latePage.Submit("/login/link").Expect("main", "has been used")
	signedOut(t, late)

	expired := m.shownLink(laptop.Open("/me").Submit("/me/link"))
	m.Clock.Add(access.OwnLinkLasts)
	m.browser().Open(expired).Expect("main", "has expired")

	// Signing a lost phone out also ends the link that its finder made.
	finders := m.shownLink(phone.Open("/me").Submit("/me/link"))
	page := laptop.Open("/me").Expect("#sign-ins", "Safari on iOS", "this one")
	end := page.Find("#sign-ins form").AttrOr("action", "")
	_, bo := m.join("default", "bo@example.com", access.Admin)
	bo.Send(http.MethodPost, end, url.Values{"xsrf": {bo.Open("/").Value("[name=xsrf]")}}).Expect("body", "Sign-in not found")
	page.Submit(end)
	signedOut(t, phone)
	m.browser().Open(finders).Expect("main", "has expired")
}

func TestWithNoProviderASignInLastsWhileItIsUsed(t *testing.T) {
	m := newTeam(t)
	_, ada := m.join("default", "ada@example.com", access.Member)
	for range 3 {
		m.Clock.Add(access.IdleSignInLasts - time.Second)
		ada.Open("/").Expect(".account", "default")
	}
	m.Clock.Add(access.IdleSignInLasts)
	signedOut(t, ada)
}

func TestAPersonMakesAndRevokesOnlyTheirOwnKeys(t *testing.T) {
	m := newTeam(t)
	_, ada := m.join("default", "ada@example.com", access.Member)
	bo, _ := m.join("default", "bo@example.com", access.Member)
	_, viewer := m.join("default", "cy@example.com", access.Viewer)

	page := ada.Open("/me").Submit("/me/keys", "label", "scripts", "role", "agent", "owner", "bo@example.com")
	key := page.Says(".secret pre")
	m.Do(key, "GET /me", nil).Expect(http.StatusOK, `"owner":"ada@example.com"`, `"label":"scripts"`)
	page.Submit("/me/keys", "label", "more", "role", "admin").Expect("body", "cannot own a key")
	viewer.Open("/me").Submit("/me/keys", "label", "more", "role", "agent").Expect("body", "cannot own a key")

	token := url.Values{"xsrf": {page.Value("[name=xsrf]")}}
	for _, foreign := range []string{bo.Key, m.Agent} {
		id := apptest.Must(m.Access.Authenticate(t.Context(), access.KeyProof(foreign), access.Read)).Via.KeyID
		ada.Send(http.MethodPost, "/me/keys/"+id+"/revoke", token).Expect("body", "not found")
		m.Do(foreign, "GET /me", nil).Expect(http.StatusOK)
	}
	page = ada.Open("/me").Expect(`#keys tr:contains("scripts")`, "just now")
	page.Submit(page.Find(`#keys tr:contains("scripts") form`).AttrOr("action", ""))
	m.Do(key, "GET /me", nil).Expect(http.StatusUnauthorized, "revoked")
}

func TestChangesNameThePersonAndSayWhatChanged(t *testing.T) {
	m := newTeam(t)
	_, ada := m.join("default", "ada@example.com", access.Admin)
	bo, boBrowser := m.join("default", "bo@example.com", access.Member)
	boBrowser.Open("/knowledge").Upload("/knowledge", "files", "notes.md", "Invoices are kept.")
	m.Do(bo.Key, "POST /embeddings/index", `{"source_type":"doc","source_name":"more.md","content":"Refunds take a week."}`).Expect(http.StatusOK)
	ada.Open("/knowledge").ExpectEach("#knowledge-sources small", "by bo@example.com", "by bo@example.com")
	m.Do(m.Viewer, "GET /embeddings/sources", nil).Expect(http.StatusOK, `"updated_by":"bo@example.com"`)

	path := "/settings/people/" + bo.ID
	stale := ada.Open(path)
	ada.Open(path).Submit(path, "role", "viewer")
	stale.Submit(path, "name", "Bo").Expect(".notice.bad", "someone else changed this")
	ada.Open("/settings/audit").
		Expect(`tr:contains("changed person")`, "ada@example.com", "Role: member → viewer").
		Expect(`tr:contains("more.md")`, "bo@example.com", "API key")
}

func TestDeletingAWorkspaceNeedsItsName(t *testing.T) {
	m := newTeam(t)
	_, ada := m.join("default", "ada@example.com", access.Admin)
	page := ada.Open("/settings/workspaces").Submit("/settings/workspaces", "name", "lab").Expect("#switcher", "lab")
	key := page.Submit("/settings/workspaces/lab/keys").Says(".secret pre")
	page.Submit("/settings/workspaces/lab/delete", "confirm", "yes").Expect(".field-error", "name")
	m.Do(key, "GET /audit", nil).Expect(http.StatusOK, "ada@example.com", "created key")

	page.Submit("/workspace", "workspace", "lab").Expect(".account", "lab")
	m.Do(m.Admin, "DELETE /workspaces/lab", nil).Expect(http.StatusNoContent)
	m.Do(key, "GET /me", nil).Expect(http.StatusUnauthorized)
	ada.Open("/").Expect(".account", "default")
}

func TestAClientIsRevokedByItsPersonOrAnAdmin(t *testing.T) {
	m := newTeam(t)
	ada, own := m.join("default", "ada@example.com", access.Member)
	_, bo := m.join("default", "bo@example.com", access.Member)
	admin := webtest.SignIn(t, m.dashboard, m.Admin)
	key := apptest.Must(m.Access.Authenticate(t.Context(), access.KeyProof(m.Admin), access.Manage))
	for _, c := range []struct {
		browser *webtest.Person
		path    string
		holder  access.Principal
	}{{own, "/me", ada.Principal}, {admin, "/settings/people/" + ada.ID, ada.Principal}, {admin, "/settings/keys/" + key.ID, key}} {
		token := m.Grant(c.holder, "Editor"+webtest.Markup).Access
		page := c.browser.Open(c.path).Expect("#clients", "Editor", "just now")
		revoke := page.Find("#clients form").AttrOr("action", "")
		bo.Send(http.MethodPost, "/me"+strings.TrimPrefix(revoke, c.path), url.Values{"xsrf": {bo.Open("/").Value("[name=xsrf]")}}).Expect("body", "Client not found")
		m.Do(token, "GET /me", nil).Expect(http.StatusOK)
		page.Submit(revoke).Expect(".notice.ok", "Client revoked")
		m.Do(token, "GET /me", nil).Expect(http.StatusUnauthorized)
	}

	token := m.Grant(ada.Principal, "Editor").Access
	m.Do(token, "GET /me", nil).Expect(http.StatusOK)
	admin.Open("/settings/people/" + ada.ID).Submit("/settings/people/" + ada.ID + "/remove")
	m.Do(token, "GET /me", nil).Expect(http.StatusUnauthorized, "owner was removed")
}
