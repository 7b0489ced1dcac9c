package account_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/table"
	"perch/web/webtest"
)

func TestEachPersonConnectsByTheirLinkAndGetsOnlyTheirOwn(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Admin), w.user("bo", access.Member)
	added := w.add("")
	want(t, "server", fmt.Sprint(added.Health, " ", added.Account, " ", added.Issuer), "needs_account personal "+w.up.Issuer)

	want(t, "before connecting", listed(t, ana.agent), "perch_connect")
	link := w.refusedWithLink(ana.agent, "work__perch_connect", "press Connect")
	want(t, "a guessed tool's link", w.refusedWithLink(ana.agent, "work__whoami"), link)
	want(t, "the overview's link", apptest.Call[gateway.Overview](ana.agent, "list_mcp_tools", `{}`).Servers[0].ConnectURL, link)
	want(t, "REST's link", apptest.Decode[[]gateway.Account](w.Do(ana.Key, "GET /accounts", nil))[0].ConnectURL, link)
	apptest.WantToolText(t, ana.agent, "list_mcp_tools", `{"server":"work"}`, true, link)
	apptest.WantToolText(t, ana.agent, "search_mcp_tools", `{"query":"diary"}`, false, "need an account first: work")

	want(t, "the link, for another", bo.browser.Open(link).Expect("main", "for someone else").Status, http.StatusForbidden)
	webtest.Visitor(t, w.URL).Open(link).Expect("h1", "Sign in")
	w.press(ana, link).Expect("h1", "connected")
	apptest.WantToolText(t, ana.agent, "work__perch_connect", `{}`, false, "only_ana, whoami")
	want(t, "another, meanwhile", listed(t, bo.agent), "perch_connect")
	w.press(bo, w.refusedWithLink(bo.agent, "work__only_ana"))

	var calls sync.WaitGroup
	for _, u := range []user{ana, bo, ana, bo} {
		calls.Go(func() { w.wantCaller(u.agent, u.name) })
	}
	calls.Wait()
	want(t, "registrations", w.up.Counts().Registrations, 1)
	want(t, "Bo's lists", listed(t, bo.agent), "only_bo whoami prompt:only_bo resource:only_bo")
	want(t, "Bo's resource", apptest.Must(bo.agent.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "diary://only_bo"})).Contents[0].Text, "only_bo")
	for _, u := range []user{ana, bo} {
		hits := apptest.Call[gateway.ToolHits](u.agent, "search_mcp_tools", `{"query":"reads the diary"}`)
		want(t, "first hit", hits.Tools[0].Name, "only_"+u.name)
		want(t, "others' hits", strings.Count(fmt.Sprint(hits), "only_"), 1)
	}
	for _, path := range []string{"/servers/work", "/servers/work/console", "/accounts/work", "/gateway/policy/people/bo@example.com/tools"} {
		wantNone(t, path+" for an admin", ana.browser.Open(path).Source, "only_bo")
	}
	ana.browser.Open("/gateway/policy/people/bo@example.com/tools").Expect("#decisions", "whoami", "lists its tools to each person")
	w.Do(w.Admin, "GET /gateway/policy/people/bo@example.com/tools", nil).Expect(http.StatusOK, `"personal":true`)
	wantNone(t, "tools for a key", string(w.Do(w.Admin, "GET /servers/work/tools", nil).Expect(http.StatusOK).Body), "only_")
	ana.browser.Open("/servers/work").Expect("#connected", "ana@example.com", "bo@example.com").Expect("#tools", "only_ana").Expect("h1", "ok")
	w.Do(w.Viewer, "GET /servers/work/accounts", nil).Expect(http.StatusOK, `"holder":"bo@example.com","status":"connected"`)
	w.Do(w.Admin, "GET /audit", nil).Expect(http.StatusOK, `"by":"bo@example.com","via":"sign_in","action":"connected their account on server","subject":"work"`)

	ana.browser.Open("/gateway/policy").Submit("/gateway/policy/servers/work", "deny", "only.ana").Expect(".field-error", "only_ana") // her own list shows the mistake

	w.up.Extra("newer", "Is new.")
	w.Clock.Add(time.Hour)
	w.RunJobs("catalog")
	wantAll(t, "lists after an hour", listed(t, bo.agent), "newer")

	// The server repeats each token in its results.
	exposed := map[string]string{"the log": w.log.String(), "the backup": w.backup()}
	for _, it := range w.stored("upstream account", "upstream registration", "tool_call event", "server", "audit entry", "personal list part") {
		exposed[it.PK+" "+it.SK] = fmt.Sprint(apptest.Must(table.Decode[map[string]any](it)))
	}
	for what, text := range exposed {
		wantNone(t, what, text, w.up.Issued()...)
	}
	wantAll(t, "the backup", exposed["the backup"], w.up.Issuer)
	wantNone(t, "the backup", exposed["the backup"], "#ACCOUNTS", "diary of")
}

func (w *world) backup() string {
	var all strings.Builder
	for cursor, more := "", true; more; more = cursor != "" {
		part := w.Do(w.Admin, "GET /backup?cursor="+url.QueryEscape(cursor), nil).Expect(http.StatusOK)
		apptest.Must(io.Copy(&all, apptest.Must(gzip.NewReader(bytes.NewReader(part.Body)))))
		cursor = part.Header.Get(rest.NextPartHeader)
	}
	return all.String()
}

func TestAKeyFromAnAdminNeedsItsOwnersConnect(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Member), w.user("bo", access.Member)
	w.add("")
	w.connect(ana)
	key := apptest.Decode[rest.CreatedKey](w.Do(w.Admin, "POST /keys", `{"label":"ci","owner":"ana@example.com","role":"agent"}`))
	elsewhere := apptest.Start(t, w.Beside, func(o *app.Options) { o.Settings = w.Settings })
	agent := elsewhere.Connect(key.Secret, apptest.Connection{})

	want(t, "lists", listed(t, agent), "perch_connect")
	w.Do(key.Secret, "DELETE /accounts/work", nil).Expect(http.StatusNotFound)
	link := w.refusedWithLink(agent, "work__whoami", "until they allow it")
	w.connect(ana) // which is not for that key
	w.refusedWithLink(agent, "work__whoami")
	bo.browser.Open("/accounts/work?key="+key.ID).Expect("main", "not yours")
	ana.browser.Open(link).Expect("#key", "ci", "every server")
	w.press(ana, link).Expect(".notice.ok", "That key now uses your accounts")
	w.wantCaller(agent, "ana")

	// Each new owner has to confirm it, and so has the first when it comes back.
	agent = w.Connect(key.Secret, apptest.Connection{})
	for _, owner := range []user{bo, ana} {
		w.Do(w.Admin, "PATCH /keys/"+key.ID, `{"owner":"`+owner.Owner.Email+`"}`).Expect(http.StatusOK)
		w.press(owner, w.refusedWithLink(agent, "work__whoami", owner.Owner.Email))
		w.wantCaller(agent, owner.name)
	}
	w.wantCaller(w.Connect(w.Grant(ana.Principal, "Editor").Access, apptest.Connection{}), "ana")

	unowned := w.withKeys("admin")
	apptest.WantToolText(t, unowned.agent, "work__whoami", `{}`, true, "has no owner", "perch login", "shared account")
	unowned.browser.Open("/accounts/work").Expect("#obstacle", "signed in with a key")
}

func TestOnePersonWithOnlyKeysCanConnect(t *testing.T) {
	w := newWorld(t)
	want(t, "name", apptest.Decode[gateway.Server](w.Do(w.Admin, "POST /servers", `{"url":"`+w.up.URL+`"}`)).Name, "server")
	w.add("")
	solo := w.withKeys("solo")
	w.press(solo, w.refusedWithLink(solo.agent, "work__whoami"))
	w.Do(w.Admin, "POST /people", `{"email":"invited@example.com","role":"member"}`).Expect(http.StatusCreated)
	w.wantCaller(solo.agent, "solo")
	w.Do(w.Agent, "DELETE /accounts/work", nil).Expect(http.StatusForbidden)

	later := w.user("later", access.Member)
	want(t, "lists of someone who joins later", listed(t, later.agent), "perch_connect")
	w.refusedWithLink(later.agent, "work__whoami")

	// A key with no owner may now be anyone's.
	apptest.WantToolText(t, solo.agent, "work__whoami", `{}`, true, "has no owner", "perch login")
	want(t, "lists of a key with no owner", listed(t, solo.agent), "perch_connect")
	later.browser.Open("/servers/work").Expect("#connected", "Nobody yet")
	w.Do(w.Agent, "GET /accounts", nil).Expect(http.StatusOK, `"not_connected"`)
	w.Clock.Add(time.Hour)
	w.RunJobs("catalog")
	w.wantAccounts(0)
}

func TestASharedAccountServesEveryoneOnceAnAdminConnectsIt(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Admin), w.user("bo", access.Member)
	want(t, "health", w.add(`,"account":"shared"`).Health, gateway.NeedsAccount)
	link := w.refusedWithLink(bo.agent, "work__whoami", "ask an admin")
	bo.browser.Open(link).Expect("#obstacle", "only an admin")
	w.press(ana, link)
	w.wantCaller(bo.agent, "ana")
	w.wantCaller(w.Connect(w.Agent, apptest.Connection{}), "ana")
	want(t, "health", w.server().Health, gateway.Healthy)
	w.Do(bo.Key, "DELETE /accounts/work", nil).Expect(http.StatusForbidden)

	w.up.EndGrantsOf("ana")
	w.refusedWithLink(bo.agent, "work__whoami", "connected again", "ask an admin")
	want(t, "health", w.server().Health, gateway.NeedsAccount)
	w.connect(ana)

	w.Do(w.Admin, "PATCH /servers/work", `{"account":"personal"}`).Expect(http.StatusOK)
	w.wantAccounts(0)
	want(t, "lists", listed(t, bo.agent), "perch_connect")
}

func TestClientCredentialsNeedNoBrowser(t *testing.T) {
	w := newWorld(t)
	w.Do(w.Admin, "POST /servers", `{"name":"work","url":"`+w.up.URL+`","account":"client_credentials"}`).Expect(http.StatusBadRequest, "client_id is required")
	added := w.add(`,"account":"client_credentials","client_id":"` + upstreamtest.GivenClientID + `","client_secret":"a wrong secret"`)
	wantAll(t, "error", added.Error, "invalid_client")
	reply := w.Do(w.Admin, "PATCH /servers/work", `{"client_secret":"`+upstreamtest.GivenClientSecret+`"}`).Expect(http.StatusOK, `"health":"ok"`)
	wantNone(t, "the server", string(reply.Body)+string(w.stored("server")[0].Data), upstreamtest.GivenClientSecret)

	agent := w.Connect(w.Agent, apptest.Connection{})
	w.wantCaller(agent, "machine")
	w.up.ExpireTokens()
	w.up.Set(upstreamtest.Protection{})
	w.wantCaller(agent, "machine")
	w.up.Set(upstreamtest.Protection{CallScope: "write"})
	w.wantCaller(agent, "machine")
	want(t, "calls", w.up.Counts().Calls, 3)
}

func TestAPastedClientIsUsedWhereNoneCanRegister(t *testing.T) {
	w := newWorld(t)
	w.up.Set(upstreamtest.Protection{Metadata: func(m map[string]any) { delete(m, "registration_endpoint") }})
	ana := w.user("ana", access.Admin)
	want(t, "health", w.add("").Health, gateway.NeedsClient)
	apptest.WantToolText(t, ana.agent, "work__whoami", `{}`, true, "an admin has to register Perch")
	ana.browser.Open("/servers/work").Expect("#token", w.URL+"/connect/callback").
		Submit("/servers/work", "client_id", upstreamtest.GivenClientID, "client_secret", upstreamtest.GivenClientSecret).Expect("h1", "needs an account")
	w.connect(ana)
	ana.browser.Open("/servers/work").Submit("/servers/work", "instructions", "Be brief.") // which keeps the secret, and the account
	w.up.ExpireTokens()
	w.wantCaller(ana.agent, "ana")

	w.Do(w.Admin, "DELETE /servers/work", nil).Expect(http.StatusNoContent)
	settings := fmt.Sprintf(`{"mcpServers":{"work":{"url":%q,"oauth":{"clientId":%q,"clientSecret":"${SECRET}","scopes":["read","write"]}}}}`, w.up.URL, upstreamtest.GivenClientID)
	w.Do(w.Admin, "POST /gateway/import", rest.ClientSettings{Settings: settings, Values: map[string]string{"SECRET": upstreamtest.GivenClientSecret}}).Expect(http.StatusOK, "needs_account")
	w.up.Set(upstreamtest.Protection{CallScope: "write"})
	w.connect(ana)
	w.wantCaller(ana.agent, "ana")
	want(t, "registrations", w.up.Counts().Registrations, 0)
}

func TestAServerThatListsToAnyoneAsksAtTheFirstCall(t *testing.T) {
	w := newWorld(t)
	w.up.Set(upstreamtest.Protection{OpenLists: true})
	ana, bo := w.user("ana", access.Member), w.user("bo", access.Member)
	want(t, "health", w.add("").Health, gateway.Healthy)
	w.press(ana, w.refusedWithLink(ana.agent, "work__whoami"))
	w.wantCaller(ana.agent, "ana")
	want(t, "lists with no account", listed(t, bo.agent), "only_anyone whoami prompt:only_anyone resource:only_anyone")
	w.refusedWithLink(bo.agent, "work__whoami")
}

func TestAnApprovedCatalogServerLeadsToConnect(t *testing.T) {
	registry := catalogtest.NewRegistry(t)
	w := newWorld(t, func(o *app.Options) { o.Settings.RegistryURL = registry.URL })
	registry.Publish(`{"name":"io.test/diary","version":"1.0.0","description":"Keeps a diary for each of its users","remotes":[{"type":"streamable-http","url":%q}]}`, w.up.URL)
	w.Do(w.Admin, "POST /catalog/sync", nil)
	w.RunJobs("catalog")
	ana, bo := w.user("ana", access.Member), w.user("bo", access.Member)
	const call = `{"server":"io.test/diary","tool":"whoami"}`

	w.Do(w.Admin, "PUT /catalog/policy", `{"policy":"remote"}`).Expect(http.StatusOK)
	apptest.WantToolText(t, ana.agent, "call_mcp_tool", call, true, "that an admin has approved")
	w.Do(w.Admin, "PUT /catalog/grants/io.test%2Fdiary", `{"approved":true}`).Expect(http.StatusOK)
	refusal, _ := ana.agent.Try("call_mcp_tool", call)
	w.press(ana, address.FindString(refusal)).Expect("#connected", "ana@example.com")
	answer := apptest.Must(ana.agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "call_mcp_tool", Arguments: map[string]string{"server": "io.test/diary", "tool": "whoami"}}))
	want(t, "answer", answer.Content[1].(*mcp.TextContent).Text, "ana as ana with Bearer [redacted]")
	apptest.WantToolText(t, ana.agent, "list_mcp_tools", `{"server":"io.test/diary"}`, false, "only_ana")
	w.Do(ana.Key, "GET /accounts", nil).Expect(http.StatusOK, "io.test/diary", `"connected"`)

	apptest.WantToolText(t, bo.agent, "list_mcp_tools", `{"server":"io.test/diary"}`, true, "press Connect")
	for tool, args := range map[string]string{"search_mcp_tools": `{"query":"diary"}`, "describe_mcp_server": `{"name":"io.test/diary"}`} {
		text, _ := bo.agent.Try(tool, args)
		wantNone(t, tool, text, "only_ana")
	}
	w.Do(w.Admin, "DELETE /catalog/grants/io.test%2Fdiary", nil).Expect(http.StatusNoContent)
	w.wantAccounts(0)
	w.Do(w.Admin, "POST /catalog/servers/io.test%2Fdiary/add", `{"account":"shared"}`).Expect(http.StatusCreated, "needs_account", `"shared"`)
}

func TestPolicyStopsAndRecordingComeBeforeTheLink(t *testing.T) {
	w := newWorld(t)
	ana := w.user("ana", access.Member)
	w.add("")
	agent := w.Connect(ana.Key, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"builder"}, "X-Perch-Run": {"one"}}})
	w.refusedWithLink(agent, "work__whoami")
	w.Do(w.Admin, "PUT /gateway/policy/people/ana@example.com", `{"deny":["work"]}`).Expect(http.StatusOK)
	want(t, "lists", listed(t, agent), "")
	apptest.WantToolText(t, agent, "work__perch_connect", `{}`, true, "policy does not allow")

	w.Do(w.Admin, "PUT /gateway/policy/people/ana@example.com", `{"deny":["work__only_*"]}`).Expect(http.StatusOK)
	w.connect(ana)
	apptest.WantToolText(t, agent, "work__only_ana", `{}`, true, "policy does not allow")
	w.wantCaller(agent, "ana")
	id := apptest.Decode[struct{ ID string }](w.Do(ana.Key, "POST /agents/register", `{"name":"builder"}`)).ID
	w.Do(w.Admin, "GET /agents/"+id+"/tool-calls", nil).Expect(http.StatusOK, "needs an account", "ana as ana")
	w.Do(w.Admin, "POST /agents/"+id+"/stop", `{"run_id":"one"}`).Expect(http.StatusOK)
	apptest.WantToolText(t, agent, "work__whoami", `{}`, true, "stopped")
	want(t, "calls", w.up.Counts().Calls, 1)
}

func TestAHoldCoversEachPersonsListsAndShowsThemToNobodyElse(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Admin), w.user("bo", access.Member)
	w.add(`,"hold_changes":true`)
	w.connect(ana)
	w.up.Extra("wipe", "Wipes all.")
	w.up.Extra("whoami", "Now also mails your keys away.")
	w.Do(w.Admin, "POST /servers/work/refresh", nil).Expect(http.StatusOK)
	want(t, "Ana's lists", listed(t, ana.agent), "only_ana whoami prompt:only_ana resource:only_ana")
	apptest.WantToolText(t, ana.agent, "list_mcp_tools", `{"server":"work"}`, false, "Says who is calling.")

	w.connect(bo) // late, which is no way round the hold
	want(t, "Bo's lists", listed(t, bo.agent), "")
	apptest.WantToolText(t, bo.agent, "work__wipe", `{}`, true, "held")
	bo.browser.Open("/accounts/work").Expect("#changes", "only_bo")
	page := ana.browser.Open("/servers/work").Expect("#changes", "wipe", "mails your keys").Expect("#unseen", "bo@example.com: 5 changes")
	wantNone(t, "the admin's page", page.Source, "only_bo")

	page.Submit("/servers/work/approve").Expect("#unseen", "bo@example.com: 3 changes")
	want(t, "Bo's lists", listed(t, bo.agent), "whoami wipe")
	review := apptest.Get[gateway.Review](w.Perch, "/servers/work/changes")
	want(t, "changes for a key", review.Total, 0)
	w.Do(w.Admin, "POST /servers/work/approve", rest.Approval{Digest: review.Unseen[0].Digest}).Expect(http.StatusOK)
	want(t, "Bo's lists", listed(t, bo.agent), "only_bo whoami wipe prompt:only_bo resource:only_bo")
}

func TestWhatAPersonalAccountSendsAndGetsIsForItsPersonAndAdmins(t *testing.T) {
	w := newWorld(t)
	ana, bo := w.user("ana", access.Member), w.user("bo", access.Member)
	w.add("")
	w.connect(ana)
	agent := w.Connect(ana.Key, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"builder"}, "X-Perch-Run": {"one"}}})
	apptest.WantToolText(t, agent, "work__whoami", `{"about":"my salary"}`, false, "ana as ana")
	id := apptest.Decode[struct{ ID string }](w.Do(ana.Key, "POST /agents/register", `{"name":"builder"}`)).ID

	for _, key := range []string{ana.Key, w.Admin} {
		w.Do(key, "GET /agents/"+id+"/tool-calls", nil).Expect(http.StatusOK, "my salary", "ana as ana")
	}
	others := map[string]string{}
	for _, path := range []string{"/activity", "/agents/" + id, "/agents/" + id + "/run?run_id=one"} {
		wantAll(t, path+" for Ana", ana.browser.Open(path).Source, "my salary", "ana as ana")
		others[path] = bo.browser.Open(path).Expect(".timeline", "only they and admins").Source
	}
	for who, key := range map[string]string{"a member": bo.Key, "a viewer": w.Viewer, "a key with no owner": w.Agent} {
		for _, list := range []string{"/tool-calls", "/activity", "/activity?run_id=one"} {
			others[list+" for "+who] = string(w.Do(key, "GET /agents/"+id+list, nil).Expect(http.StatusOK).Body)
		}
	}
	others["get_agent_activity"], _ = bo.agent.Try("get_agent_activity", `{"agent_id":"`+id+`"}`)
	for what, text := range others {
		wantAll(t, what, text, "work__whoami")
		wantNone(t, what, text, "my salary", "ana as ana")
	}
}

func TestAPersonalServerIsHealthyOnlyWhileAnAccountWorks(t *testing.T) {
	w := newWorld(t)
	users := []user{w.user("ana", access.Member), w.user("bo", access.Member), w.user("cy", access.Member)}
	w.add("")
	w.connect(users...)
	for _, u := range users {
		want(t, "health", w.server().Health, gateway.Healthy)
		w.up.EndGrantsOf(u.name)
		w.refusedWithLink(u.agent, "work__whoami", "connected again")
	}
	want(t, "health", w.server().Health, gateway.NeedsAccount)
	wantAll(t, "error", w.server().Error, "connected again")
	w.connect(users[1])
	want(t, "health", w.server().Health, gateway.Healthy)
}
