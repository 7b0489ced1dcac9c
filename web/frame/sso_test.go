package frame_test

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/access/oidc/oidctest"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/archive"
	"perch/web/webtest"
)

// company is a Perch whose provider lets in example.com.
type company struct {
	*apptest.Perch
	provider *oidctest.Provider
}

func newCompany(t *testing.T, adjust ...func(*app.Options)) company {
	provider := oidctest.New(t)
	use := func(o *app.Options) { o.Settings.OIDC = provider.Settings("example.com") }
	return company{Perch: apptest.Start(t, append([]func(*app.Options){use}, adjust...)...), provider: provider}
}

// signIn takes a new browser through the provider, and returns it with the page that it ends on.
func (c company) signIn(subject, email string, changes ...oidctest.Claims) (*webtest.Person, webtest.Page) {
	c.provider.Be(subject, email, changes...)
	browser := webtest.Visitor(c.T, c.URL)
	return browser, browser.Open("/me").Follow("#sso")
}

func (c company) invite(key, email, role string) rest.InvitedPerson {
	return apptest.Decode[rest.InvitedPerson](c.Do(key, "POST /people", rest.PersonOrder{Email: email, Role: access.Role(role)}).Expect(http.StatusCreated))
}

func (c company) people() []rest.Person { return apptest.Get[[]rest.Person](c.Perch, "/people") }

func expectRefusal(t *testing.T, browser *webtest.Person, page webtest.Page, status int, says string) {
	t.Helper()
	if page.Status != status {
		t.Errorf("status %d, want %d: %s", page.Status, status, page.Says("body"))
	}
	page.Expect("body", says)
	if path := browser.Open("/").URL.Path; path != "/login" {
		t.Errorf("the browser is signed in, at %s", path)
	}
}

func TestAnOpenDomainLetsItsPeopleInAsMembers(t *testing.T) {
	c := newCompany(t)
	c.provider.Be("1", "Ada@Example.com", oidctest.Claims{"name": "Ada Lovelace"})
	browser := webtest.Visitor(t, c.URL)
	if page := browser.Open("/errors?q=disk+full&list=resolved").Follow("#sso"); page.URL.RequestURI() != "/errors?q=disk+full&list=resolved" {
		t.Errorf("signing in led to %s", page.URL)
	}
	browser.Open("/me").Expect("main", "ada@example.com, member of default")
	people := c.people()
	if len(people) != 1 || people[0].Name != "Ada Lovelace" || !apptest.Must(c.Access.Person(t.Context(), people[0].ID)).ProviderSignInAt.Equal(c.Now()) {
		t.Errorf("%+v", people)
	}
	if page := webtest.Visitor(t, c.URL).Open("/login/sso?next=" + url.QueryEscape("//example.com/")); page.URL.String() != c.URL+"/" {
		t.Errorf("signing in led to %s", page.URL)
	}
}

func TestWhoSignedInBeforeARestoreSignsInAsTheBackupsPerson(t *testing.T) {
	old, c := apptest.Start(t), newCompany(t)
	ada := old.Person(access.DefaultWorkspace, "ada@example.com", access.Member)
	c.signIn("1", "ada@example.com")

	ctx, by := t.Context(), access.System(access.DefaultWorkspace, "test")
	var file []byte
	for cursor := ""; ; {
		part, next, err := old.Archive.Backup(ctx, by, cursor)
		file = append(file, apptest.Must(part, err)...)
		cursor = next
		if next == "" {
			break
		}
	}
	contents, err := archive.Verify(bytes.NewReader(file), app.RecordKinds)
	restore := apptest.Must(c.Archive.Begin(ctx, by, archive.Order{Header: apptest.Must(contents.Header, err)}))
	for part, err := range archive.Parts(bytes.NewReader(file), 0) {
		if err := c.Archive.Restore(ctx, by, restore.ID, apptest.Must(part, err)); err != nil {
			t.Fatal(err)
		}
	}
	if err := c.Archive.Finish(ctx, by, restore.ID); err != nil {
		t.Fatal(err)
	}

	_, page := c.signIn("1", "ada@example.com")
	page.Expect("main", "ada@example.com, member of default", "laptop")
	if people := c.people(); len(people) != 1 || people[0].ID != ada.ID {
		t.Errorf("the people are %+v, want only %s", people, ada.ID)
	}
}

func TestAProvidersBadAnswerSignsNobodyIn(t *testing.T) {
	c := newCompany(t)
	for name, test := range map[string]struct {
		email  string
		claims oidctest.Claims
		says   string
	}{
		"a wrong nonce":                {claims: oidctest.Claims{"nonce": "another"}, says: "nonce"},
		"no nonce":                     {claims: oidctest.Claims{"nonce": nil}, says: "nonce"},
		"a wrong issuer":               {claims: oidctest.Claims{"iss": "https://other.example"}, says: "different provider"},
		"a wrong audience":             {claims: oidctest.Claims{"aud": "other"}, says: "audience"},
		"a token issued to another":    {claims: oidctest.Claims{"aud": []string{"perch", "other"}, "azp": "other"}, says: "audience"},
		"an expired token":             {claims: oidctest.Claims{"exp": c.Now().Add(-time.Minute).Unix()}, says: "expired"},
		"no subject":                   {claims: oidctest.Claims{"sub": nil}, says: "no subject"},
		"an unverified address":        {claims: oidctest.Claims{"email_verified": false}, says: "has not verified"},
		"an unverified one, as text":   {claims: oidctest.Claims{"email_verified": "false"}, says: "has not verified"},
		"an unverified one, at Entra":  {claims: oidctest.Claims{"email_verified": nil, "xms_edov": false}, says: "has not verified"},
		"a stranger":                   {email: "eve@example.org", says: "no invitation"},
		"a domain that only ends so":   {email: "eve@notexample.com", says: "no invitation"},
		"a subdomain":                  {email: "eve@mail.example.com", says: "no invitation"},
		"a domain before the last @":   {email: "eve@example.com@example.org", says: "no usable e-mail address"},
		"a letter that folds to ASCII": {email: "eve@exampİe.com", says: "no invitation"},
	} {
		t.Run(name, func(t *testing.T) {
			email := test.email
			if email == "" {
				email = "ada@example.com"
			}
			browser, page := c.signIn("1", email, test.claims)
			expectRefusal(t, browser, page, http.StatusForbidden, test.says)
		})
	}
	t.Run("a forged signature", func(t *testing.T) {
		c.provider.Be("1", "ada@example.com")
		c.provider.Forge()
		browser := webtest.Visitor(t, c.URL)
		expectRefusal(t, browser, browser.Open("/login/sso"), http.StatusForbidden, "signature")
	})
	if people := c.people(); len(people) > 0 {
		t.Errorf("%+v", people)
	}
}

func TestAnAddressIsVerifiedAsEachProviderSaysIt(t *testing.T) {
	c := newCompany(t)
	for name, claims := range map[string]oidctest.Claims{
		"cognito": {"email_verified": "true"},
		"entra":   {"email_verified": nil, "xms_edov": true},
		"okta":    {"email_verified": nil},
	} {
		_, page := c.signIn(name, name+"@example.com", claims)
		page.Expect("main", name+"@example.com, member")
	}
	for says, info := range map[string]oidctest.Claims{
		"has not verified": {"sub": "2", "email": "bo@example.com"},
		"another subject":  {"sub": "3", "email": "bo@example.com", "email_verified": true},
		"no invitation":    {"sub": "2", "email": "bo@example.org", "email_verified": true},
	} {
		c.provider.Be("2", "bo@example.com", oidctest.Claims{"email_verified": nil})
		c.provider.SetUserInfo(info)
		browser := webtest.Visitor(t, c.URL)
		expectRefusal(t, browser, browser.Open("/login/sso"), http.StatusForbidden, says)
	}
}

// halfway returns a browser that has been to the provider, and the query with which it is sent back.
func (c company) halfway() (*webtest.Person, url.Values) {
	browser := webtest.Visitor(c.T, c.URL)
	browser.StopBefore("/login/callback")
	back := apptest.Must(url.Parse(browser.Open("/login/sso").Header.Get("Location")))
	return browser, back.Query()
}

func TestAnAnswerWorksOnlyOnceAndInTheBrowserThatAsked(t *testing.T) {
	c := newCompany(t)
	c.provider.Be("1", "ada@example.com")
	comeBack := func(browser *webtest.Person, query url.Values, changes ...string) webtest.Page {
		for i := 0; i < len(changes); i += 2 {
			query.Set(changes[i], changes[i+1])
		}
		return browser.Open("/login/callback?" + query.Encode())
	}

	browser, query := c.halfway()
	stranger := webtest.Visitor(t, c.URL)
	expectRefusal(t, stranger, comeBack(stranger, query), http.StatusForbidden, "state")
	expectRefusal(t, stranger, comeBack(stranger, query, "state", ""), http.StatusForbidden, "state")
	expectRefusal(t, browser, comeBack(browser, query, "state", "another"), http.StatusForbidden, "state")

	browser, query = c.halfway()
	expectRefusal(t, browser, comeBack(browser, query, "iss", "https://other.example"), http.StatusForbidden, "another issuer")
	browser, query = c.halfway()
	expectRefusal(t, browser, comeBack(browser, query, "error", "access_denied", "error_description", webtest.Markup), http.StatusForbidden, "access_denied")

	// The thief's own attempt has another verifier.
	_, stolen := c.halfway()
	thief, query := c.halfway()
	expectRefusal(t, thief, comeBack(thief, query, "code", stolen.Get("code")), http.StatusForbidden, "invalid_grant")

	browser, query = c.halfway()
	comeBack(browser, query).Expect(".account", "default")
	thief, own := c.halfway()
	expectRefusal(t, thief, comeBack(thief, own, "code", query.Get("code")), http.StatusForbidden, "invalid_grant")
}

func TestIdentityIsTheAccountAndNotTheAddress(t *testing.T) {
	c := newCompany(t)
	laptop, _ := c.signIn("1", "ada@example.com")
	ada := c.people()[0]

	browser, page := c.signIn("2", "ada@example.com")
	expectRefusal(t, browser, page, http.StatusForbidden, "another account")

	c.Do(c.Admin, "POST /keys", `{"owner":"ada@example.com"}`).Expect(http.StatusCreated)
	_, page = c.signIn("1", "lovelace@example.com")
	page.Expect("main", "lovelace@example.com")
	c.Do(c.Admin, "GET /keys", nil).Expect(http.StatusOK, `"owner":"lovelace@example.com"`)
	if people := c.people(); len(people) != 1 || people[0].ID != ada.ID || people[0].Email != "lovelace@example.com" {
		t.Errorf("after a change of address: %+v", people)
	}

	c.Do(c.Admin, "DELETE /people/"+ada.ID, nil).Expect(http.StatusNoContent)
	for _, account := range [][2]string{{"1", "lovelace@example.com"}, {"1", "new@example.com"}} {
		browser, page = c.signIn(account[0], account[1])
		expectRefusal(t, browser, page, http.StatusForbidden, "was removed")
	}
	browser, page = c.signIn("3", "lovelace@example.com")
	expectRefusal(t, browser, page, http.StatusForbidden, "another account")

	c.invite(c.Admin, "lovelace@example.com", "viewer")
	_, page = c.signIn("1", "lovelace@example.com")
	page.Expect("main", "viewer of default")
	laptop.Open("/").Expect("h1", "Sign in")
}

func TestWithAProviderAnInvitationNeedsItsOwnAccountThere(t *testing.T) {
	c := newCompany(t)
	invitation := c.invite(c.Workspace("lab"), "bo@example.org", "admin").InvitationURL
	accept := func(subject, email string) (*webtest.Person, webtest.Page) {
		c.provider.Be(subject, email)
		browser := webtest.Visitor(t, c.URL)
		return browser, browser.Open(strings.TrimPrefix(invitation, c.URL)).Submit("/invitation")
	}
	browser, page := accept("1", "ada@example.com")
	expectRefusal(t, browser, page, http.StatusForbidden, "This invitation is for bo@example.org")
	browser, _ = accept("2", "bo@example.org")
	browser.Open("/me").Expect("main", "bo@example.org, admin of lab")
	webtest.Visitor(t, c.URL).Open(strings.TrimPrefix(invitation, c.URL)).Expect("main", "has been used")

	c.invite(c.Admin, "late@example.org", "member")
	c.invite(c.Admin, "late@example.com", "admin")
	c.Clock.Add(access.InvitationLasts)
	browser, page = c.signIn("3", "late@example.org")
	expectRefusal(t, browser, page, http.StatusForbidden, "expired")
	_, page = c.signIn("4", "late@example.com")
	page.Expect("main", "member of default")
}

func TestAChainOfLinksDoesNotOutlastTheProvidersSignIn(t *testing.T) {
	c := newCompany(t)
	laptop, _ := c.signIn("1", "ada@example.com")
	c.Clock.Add(access.SignInLasts - time.Minute)
	link := laptop.Open("/me").Submit("/me/link").Says(".secret pre")
	phone := webtest.Visitor(t, c.URL)
	phone.Open(strings.TrimPrefix(link, c.URL)).Submit("/login/link").Expect(".account", "default")
	c.Clock.Add(time.Minute)
	phone.Open("/").Expect("h1", "Sign in")
}

func TestANewProviderIsTakenOnFromAnExistingSignIn(t *testing.T) {
	old := newCompany(t)
	old.signIn("1", "ada@example.com")
	c := newCompany(t, old.Beside)
	browser, page := c.signIn("1", "ada@example.com")
	expectRefusal(t, browser, page, http.StatusForbidden, "another account")

	link := apptest.Decode[rest.SignInLink](c.Do(c.Admin, "POST /people/ada@example.com/link", nil).Expect(http.StatusCreated))
	browser.Open(strings.TrimPrefix(link.URL, c.URL)).Submit("/login/link")
	browser.Open("/login").Follow("#sso").Expect(".account", "default")
	_, page = c.signIn("1", "ada@example.com")
	page.Expect("main", "ada@example.com, member")
	browser, page = old.signIn("1", "ada@example.com")
	expectRefusal(t, browser, page, http.StatusForbidden, "replaced")
}

func TestAProviderThatIsDownOrSetUpWronglySaysSoAndKeysStillWork(t *testing.T) {
	for says, spoil := range map[string]func(*app.Options){
		"PERCH_OIDC_CLIENT_SECRET": func(o *app.Options) { o.Settings.OIDC.ClientSecret = "wrong" },
		"PERCH_OIDC_ISSUER":        func(o *app.Options) { o.Settings.OIDC.Issuer += "/" },
	} {
		browser, page := newCompany(t, spoil).signIn("1", "ada@example.com")
		expectRefusal(t, browser, page, http.StatusServiceUnavailable, says)
	}

	c := newCompany(t)
	signedIn, _ := c.signIn("1", "ada@example.com")
	underWay, query := c.halfway()
	c.provider.Close()
	expectRefusal(t, underWay, underWay.Open("/login/callback?"+query.Encode()), http.StatusServiceUnavailable, "cannot be reached")
	browser, page := c.signIn("1", "ada@example.com")
	expectRefusal(t, browser, page, http.StatusServiceUnavailable, "cannot be reached")
	page.Submit("/login", "api_key", c.Admin)
	browser.Open("/").Expect(".account", "default")
	signedIn.Open("/").Expect(".account", "default")
}
