package account_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/account"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/web/webtest"
)

func TestABadAnswerSaysWhyAndStoresNothing(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	answering := func(name, value string) upstreamtest.Protection {
		return upstreamtest.Protection{Answer: func(answer url.Values) {
			answer.Set(name, value)
			if value == "" {
				answer.Del(name)
			}
		}}
	}
	for _, c := range []struct {
		how  upstreamtest.Protection
		says string
	}{
		{how: answering("state", "forged"), says: "(its state) belongs to no sign-in"},
		{how: answering("state", ""), says: "(its state) belongs to no sign-in"},
		{how: answering("iss", w.up.Issuer+"/"), says: "another issuer"},
		{how: answering("iss", ""), says: "names no issuer"},
		{how: answering("error", "access_denied"), says: "was denied"},
		{how: answering("error", webtest.Markup), says: "refused: " + webtest.Markup},
		{how: answering("code", ""), says: "sent no code"},
		{how: answering("code", "guessed"), says: "invalid_grant"},
		{how: at("/token", says(http.StatusOK, "<html>")), says: "not a token"},
		{how: at("/token", says(http.StatusOK, `{"access_token":"a\nb"}`)), says: "no header can hold"},
		{how: at("/token", says(http.StatusOK, `{"access_token":"abc","token_type":"DPoP"}`)), says: "only Bearer"},
		{how: at("/token", says(http.StatusBadGateway, `{"access_token":"abc"}`)), says: "HTTP 502"},
		{how: at("/token", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}), says: "HTTP 307"},
		{how: upstreamtest.Protection{Resource: func(m map[string]any) { m["resource"] = w.up.Issuer }}, says: "for another resource"},
	} {
		w.up.Set(c.how)
		page := w.press(ana, "/accounts/work").Expect("body", c.says)
		if page.Status < http.StatusBadRequest || len(w.stored("upstream account")) > 0 {
			t.Errorf("%q: status %d, and %d accounts", c.says, page.Status, len(w.stored("upstream account")))
		}
	}
}

func TestTheCallbackWorksOnceForWhoeverBeganIt(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Admin), w.user("bo", access.Member)
	w.add("")
	ana.browser.StopBefore(account.CallbackPath)
	begin := func() string { return w.press(ana, "/accounts/work").Header.Get("Location") }

	callback := begin()
	bo.browser.Open(callback).Expect(".notice.bad", "no sign-in that you began")
	herKey := apptest.Must(w.Access.OrderKey(t.Context(), access.System(workspace, "test"), access.KeyOrder{Role: access.Admin, Owner: ana.Owner.Email}))
	webtest.Visitor(t, w.URL).SignIn(herKey.Secret).Open(callback).Expect(".notice.bad", "no sign-in that you began")
	w.wantAccounts(0)
	ana.browser.Open(callback).Expect(".notice.ok", "Connected")
	ana.browser.Open(callback).Expect(".notice.bad", "used already")

	callback = begin()
	w.Clock.Add(15 * time.Minute)
	ana.browser.Open(callback).Expect(".notice.bad", "15 minutes")
	callback = begin()
	w.Do(w.Admin, "PATCH /servers/work", `{"url":"`+w.up.URL+`?other"}`).Expect(http.StatusOK)
	ana.browser.Open(callback).Expect(".notice.bad", "an admin changed server work")
	w.wantAccounts(0)
}

func TestAForgottenRegistrationIsMadeAgain(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Member), w.user("bo", access.Member)
	w.add("")
	w.connect(ana)
	w.up.ForgetClients()
	want(t, "where the first try ends", w.press(bo, "/accounts/work").URL.Path, "/authorize")
	w.connect(bo)
	want(t, "registrations", w.up.Counts().Registrations, 2)
}

func TestBadMetadataIsNamedOnTheServer(t *testing.T) {
	w := newWorld(t)
	set := func(name string, value any) func(map[string]any) { return func(m map[string]any) { m[name] = value } }
	// The guard refuses these by their text, and nothing is dialled.
	const private = "https://10.0.0.1/x"
	for says, how := range map[string]upstreamtest.Protection{
		"for another resource":                           {Resource: set("resource", w.up.URL+"-other")},
		"names no authorization server":                  {Resource: set("authorization_servers", nil)},
		"metadata is refused: 10.0.0.1":                  {Resource: set("authorization_servers", []string{private})},
		"another issuer":                                 {Metadata: set("issuer", w.up.URL)},
		"token_endpoint is refused":                      {Metadata: set("token_endpoint", private)},
		"registration_endpoint is refused":               {Metadata: set("registration_endpoint", private)},
		"revocation_endpoint is refused":                 {Metadata: set("revocation_endpoint", private)},
		"authorization_endpoint must start with https:/": {Metadata: set("authorization_endpoint", "javascript:alert(1)")},
		"PKCE":                        {Metadata: set("code_challenge_methods_supported", []string{"plain"})},
		"is missing, or is not valid": at("/.well-known/oauth-authorization-server", says(http.StatusOK, "<html>")),
		"answered HTTP 503":           at("/.well-known/oauth-authorization-server", says(http.StatusServiceUnavailable, "")),
	} {
		w.up.Set(how)
		added := w.add("")
		want(t, "health", added.Health, gateway.NeedsToken)
		wantAll(t, "error", added.Error, "cannot sign in", says)
		w.Do(w.Admin, "DELETE /servers/work", nil).Expect(http.StatusNoContent)
	}
}

func TestPerchIsItsOwnClientDocumentWhereItCanBeFetched(t *testing.T) {
	const public = "https://127.0.0.1"
	w := newWorld(t, func(o *app.Options) { o.Settings.PublicURL = public })
	w.up.Set(upstreamtest.Protection{Metadata: func(m map[string]any) { m["client_id_metadata_document_supported"] = true }})
	ana := w.user("ana", access.Member)
	w.add("")
	consent := apptest.Must(url.Parse(apptest.Must(w.Gateway.Connect(t.Context(), ana.Principal, gateway.Link{Server: "work"}))))
	want(t, "client_id", consent.Query().Get("client_id"), public+account.DocumentPath)
	want(t, "registrations", w.up.Counts().Registrations, 0)
	w.Do("", "GET /"+account.DocumentPath, nil).Expect(http.StatusOK,
		`"client_id":"`+public+account.DocumentPath+`"`, `"redirect_uris":["`+consent.Query().Get("redirect_uri")+`"]`)
}

func TestPerchSignsInToAnotherPerch(t *testing.T) {
	w := newWorld(t)
	other := apptest.Start(t, func(o *app.Options) { o.Now = w.Now })
	w.Do(w.Admin, "POST /servers", `{"name":"work","url":"`+other.URL+`/mcp"}`).Expect(http.StatusCreated, "needs_account")
	for _, name := range []string{"ana", "bo"} {
		here, there := w.user(name, access.Member), other.Person(workspace, name+"@other.example", access.Member)
		// Cookies know no ports, so each Perch has a browser of its own.
		here.browser.StopBefore("/authorize")
		consent := w.press(here, w.refusedWithLink(here.agent, "work__register_agent")).Header.Get("Location")
		browser := webtest.Visitor(t, other.URL).Holding(there.SignIn)
		browser.StopBefore(account.CallbackPath)
		here.browser.Open(browser.Allow(consent).Header.Get("Location")).Expect(".notice.ok", "Connected")

		w.Clock.Add(2 * time.Hour)
		registered := apptest.Call[v1.Registered](here.agent, "work__register_agent", `{"name":"`+name+`"}`)
		apptest.WantToolText(t, here.agent, "work__post_status", `{"agent_id":"`+registered.ID+`","state":"running"}`, false)
		other.RunJobs()
		other.Do(other.Admin, "GET /runs?owner="+there.Owner.Email, nil).Expect(http.StatusOK, there.Owner.Email)
	}
	other.Do(other.Admin, "GET /grants", nil).Expect(http.StatusOK, `"client_name":"Perch"`)
	w.Do(w.Admin, "DELETE /servers/work", nil).Expect(http.StatusNoContent)
	want(t, "grants there", len(apptest.Get[[]json.RawMessage](other, "/grants")), 0)
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// opensLinks is the official client, with URL elicitation.
func (w *world) opensLinks(u user, revision string, open func(link string) (action string)) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: open(r.Params.URL)}, nil
		},
	})
	transport := &mcp.StreamableClientTransport{Endpoint: w.URL + "/mcp", HTTPClient: &http.Client{Transport: bearer(u.Key)}}
	session := apptest.Must(client.Connect(w.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision}))
	w.t.Cleanup(func() { _ = session.Close() })
	return session
}

func TestAClientThatOpensLinksIsAskedToInEitherEra(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	link, whoami := w.refusedWithLink(ana.agent, "work__whoami"), &mcp.CallToolParams{Name: "work__whoami"}

	_, err := w.opensLinks(ana, "2025-11-25", nil).CallTool(t.Context(), whoami)
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || refusal.Code != mcp.CodeURLElicitationRequired {
		t.Fatalf("a legacy client got %v", err)
	}
	var data struct{ Elicitations []mcp.ElicitParams }
	if err := json.Unmarshal(refusal.Data, &data); err != nil || data.Elicitations[0].URL != link || data.Elicitations[0].ElicitationID == "" {
		t.Errorf("its data is %s", refusal.Data)
	}
	w.refusedWithLink(w.Connect(ana.Key, apptest.Connection{Revision: "2025-11-25"}), "work__whoami")

	declined := apptest.Must(w.opensLinks(ana, "", func(string) string { return "decline" }).CallTool(t.Context(), whoami))
	wantAll(t, "after declining", declined.Content[0].(*mcp.TextContent).Text, link)

	// The client accepts as it opens the link, and the person takes longer.
	opened, done := make(chan string), make(chan *mcp.CallToolResult)
	session := w.opensLinks(ana, "", func(link string) string {
		opened <- link
		return "accept"
	})
	go func() { done <- apptest.Must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "work__whoami"})) }()
	w.press(ana, <-opened)
	wantAll(t, "after connecting", (<-done).Content[0].(*mcp.TextContent).Text, "ana as ana")
}
