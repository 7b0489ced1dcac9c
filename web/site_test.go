// These tests cover the dashboard as a whole. The frame and each section have their own.
package web_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"perch/shared/gateway/account"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/trace"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/base/text"
	"perch/shared/catalog/catalogtest"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/knowledge"
	"perch/shared/trace/price"
	"perch/web/webtest"
)

const workspace = access.DefaultWorkspace

// site is a whole Perch, with an admin signed in to its dashboard.
type site struct {
	*apptest.Perch
	dashboard http.Handler
	admin     *webtest.Person
	registry  *catalogtest.Registry
	// person is an admin whom fill adds.
	person apptest.Person
	// suffix is what fill was given.
	suffix string
}

func newSite(t testing.TB, adjust ...func(*app.Options)) *site {
	t.Helper()
	s := &site{registry: catalogtest.NewRegistry(t)}
	s.Perch = apptest.Start(t, append(adjust, func(o *app.Options) { o.Settings.RegistryURL = s.registry.URL })...)
	s.dashboard = apptest.Must(s.Dashboard())
	s.admin = s.signIn(s.Admin)
	return s
}

func (s *site) signIn(key string) *webtest.Person { return webtest.SignIn(s.T, s.dashboard, key) }

// report sends a report a second after the last, and returns the agent's id.
func (s *site) report(agent, run string, r fleet.Report) string {
	s.Clock.Add(time.Second)
	r.Target = fleet.Target{AgentName: agent, RunID: run}
	return apptest.Must(s.Fleet.Report(s.T.Context(), access.System(workspace, "test"), r)).AgentID
}

// rollUp lets the jobs bring lists, groups and charts up to date.
func (s *site) rollUp() { s.Advance(5 * time.Minute) }

// answering returns the address of a server that gives every request one answer.
func answering(t testing.TB, status int, says string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, says)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// publish lists a server in the registry that asks for a secret, which a remote at url takes as its token.
func (s *site) publish(name, description, url string) {
	s.registry.Publish(`{"name":%q,"title":%[2]q,"version":"1.2.0","description":%[2]q,"remotes":[{"type":"streamable-http","url":%q,
		"headers":[{"name":"Authorization","description":%[2]q,"value":"Bearer {key}","isRequired":true,"isSecret":true}]}]}`, name, description, url)
}

// fill gives every page something to show, and ends every text that a user,
// an agent or another server supplies with suffix.
func (s *site) fill(suffix string) {
	s.suffix = suffix
	ctx := s.T.Context()
	for name, code := range map[string]int{"On call": http.StatusOK, "Old channel": http.StatusGone, "Flaky relay": http.StatusBadGateway} {
		_, _, err := s.Alerts.CreateRule(ctx, access.System(workspace, "test"), alert.Fields{
			Name: new(name + suffix), Condition: new("agent_error"), Channel: new("generic"), URL: new(answering(s.T, code, "no"+suffix)),
		})
		s.check(err)
	}
	s.fillFleet(suffix)
	s.Do(s.Admin, "PUT /telemetry", `{"keep_content":true}`).Expect(200)
	apptest.Must(s.Traces.Take(ctx, access.System(workspace, "test"), trace.Export{Spans: webtest.Refund(s.Now(), suffix)}))
	s.fillServers(suffix)
	apptest.Must(s.Prices.Set(ctx, access.System(workspace, "test"), price.Override{Model: "tuned" + suffix, Input: new(1.5), Output: new(6.0)}))

	text := fmt.Sprintf("# Refunds %[1]s\n\nA refund goes back to the card that paid. %[1]s\n\n## Limits\n\nA refund over $500 needs a second person. %[1]s\n", suffix)
	apptest.Must(s.Knowledge.Index(ctx, access.System(workspace, "test"), knowledge.Ref{Type: "doc", Name: "refunds.md" + suffix}, text))
	apptest.Must(s.Knowledge.Index(ctx, access.System(workspace, "test"), knowledge.Ref{Type: "prd" + suffix, Name: "exports.md"}, "# Exports\n\nOrders are exported each night.\n"))
	s.RunJobs("indexer")
	apptest.Must(s.Access.CreateKey(ctx, access.System(workspace, "ada"), "build servers"+suffix, access.Agent))
	s.person = s.Person(workspace, "grace@example.com", access.Admin)
	for range 3 { // one for each answer
		taken := knowledge.File{Ref: knowledge.Ref{Type: "doc", Name: "refunds.md" + suffix}, IfExists: knowledge.Ask}
		apptest.Must(s.Knowledge.AddFile(ctx, s.person.Principal, knowledge.Content{File: taken, Data: []byte("Refunds take a week.")}))
	}
	apptest.Must(s.Access.OrderKey(ctx, s.person.Principal, access.KeyOrder{Label: "scripts" + suffix, Owner: "grace@example.com", ExpiresAt: "90d"}))
	apptest.Must(s.Access.Invite(ctx, s.person.Principal, "alan@example.com", "Alan"+suffix, access.Member))
	apptest.Must(s.Access.CreateWorkspace(ctx, s.person.Principal, "research"))
	s.fillAccounts(suffix)
	s.fillInbox(suffix)
	s.rollUp()
}

func (s *site) fillFleet(suffix string) {
	name, run := "nightly-export"+suffix, "run/1"+suffix
	metadata := json.RawMessage(fmt.Sprintf(`{%q:%q}`, "team"+suffix, "data"+suffix))
	_, _, err := s.Fleet.Register(s.T.Context(), access.System(workspace, "test"), fleet.Registration{Name: name, Description: new("Copies orders." + suffix), Metadata: &metadata})
	s.check(err)
	spent := webtest.Status(fleet.Running, "Exporting"+suffix)
	spent.Model, spent.Metadata, spent.Usage = "large"+suffix, metadata, fleet.Usage{InputTokens: 52_000, OutputTokens: 4000, CostUSD: 0.42}
	s.report(name, run, spent)
	s.report(name, run, webtest.Call(fleet.ToolCall{Name: "query" + suffix, Input: new("select 1" + suffix), Output: new("1" + suffix), ParentSpanID: "task"}, time.Second))
	s.report(name, run, webtest.Call(fleet.ToolCall{Name: "Task", SpanID: "task"}, 2*time.Second))
	s.report(name, run, webtest.Failure("The refund query timed out"+suffix, "main.py, line 48"+suffix))
	s.report("refund-bot", "1", webtest.Status(fleet.Completed, "Done"+suffix))
	s.report("checkout", "1", webtest.Status(fleet.Awaiting, "May I migrate?"+suffix))
	reviewer := s.report("reviewer", "1", webtest.Status(fleet.Running, "Reading"+suffix))
	s.report("reviewer", "2", webtest.Status(fleet.Running, "Reading"+suffix))
	apptest.Must(s.Fleet.RequestStop(s.T.Context(), access.System(workspace, "ada"+suffix), fleet.Stop{AgentID: reviewer, RunID: "2", Reason: "Wrong branch" + suffix}))
}

func (s *site) fillServers(suffix string) {
	ctx := s.T.Context()
	tickets := webtest.NewUpstream(s.T, "", "Finds tickets by their text."+suffix)
	for name, url := range map[string]string{
		"tickets": tickets.URL, "locked": webtest.NewUpstream(s.T, "token", "").URL, "broken": answering(s.T, http.StatusBadGateway, "down"+suffix),
	} {
		apptest.Must(s.Gateway.Add(ctx, access.System(workspace, "test"), gateway.NewServer{Name: name, URL: url}))
	}
	tickets.Offer("find_tickets", "Finds tickets by their text or label."+suffix)
	tickets.Offer("purge"+suffix, "Deletes old tickets.")
	apptest.Must(s.Gateway.Refresh(ctx, access.System(workspace, "test"), "tickets"))
	apptest.Must(s.Gateway.SetServerFilter(ctx, access.System(workspace, "test"), "tickets", policy.Filter{Deny: []string{"delete_*", "purge" + suffix}}))
	s.check(s.Gateway.SetInstructions(ctx, access.System(workspace, "test"), "Open a ticket first."+suffix))

	s.publish("com.example/refunds", "Looks up payments and issues refunds."+suffix, "https://refunds.example.com/mcp")
	s.registry.Publish(`{"name":"com.example/weather","version":"2.0.0","description":"Forecasts for any city, hour by hour.",
		"remotes":[{"type":"sse","url":"https://weather.example.com/sse"}]}`)
	s.registry.Publish(`{"name":"com.example/files","version":"0.3.1","description":"Reads and writes files in a folder.",
		"packages":[{"registryType":"npm","identifier":"example-files","version":"0.3.1","transport":{"type":"stdio"}}]}`)
	apptest.Must(s.Catalog.Sync(ctx, access.System(access.DefaultWorkspace, "test")))
	s.RunJobs("catalog")
}

// fillAccounts adds a server on which the person has an account, and one with a shared account.
func (s *site) fillAccounts(suffix string) {
	protected := upstreamtest.NewProtected(s.T)
	protected.Set(upstreamtest.Protection{Resource: func(m map[string]any) { m["scopes_supported"] = []string{"read" + suffix} }})
	browser := webtest.Visitor(s.T, s.URL).Holding(s.person.SignIn)
	for name, kind := range map[string]account.Kind{"diary": account.Personal, "wiki": account.Shared} {
		apptest.Must(s.Gateway.Add(s.T.Context(), s.person.Principal, gateway.NewServer{Name: name, URL: protected.URL, SignInSettings: gateway.SignInSettings{Account: kind}}))
		browser.Connect(name)
	}
}

// fillInbox asks questions of each kind, enough for each button to be pressed once.
func (s *site) fillInbox(suffix string) {
	ctx := s.T.Context()
	agent := apptest.Must(s.Access.Authenticate(ctx, access.KeyProof(s.Agent), access.Report))
	step := webtest.Call(fleet.ToolCall{Name: "Bash", Input: new("make release" + suffix)}, time.Second)
	step.Origin = fleet.Origin{Client: "codex", Host: "laptop" + suffix, Repository: "acme/shop" + suffix, Branch: "main" + suffix}
	s.report("release"+suffix, "1", webtest.Status(fleet.Running, "Tagging the release"+suffix))
	run := fleet.Target{AgentID: s.report("release"+suffix, "1", step), RunID: "1"}
	open := func(r ask.Request) ask.Question {
		s.Clock.Add(time.Second)
		r.Run, r.Key = run, s.Now().String()
		return apptest.Must(s.Ask.Open(ctx, agent, r))
	}
	call := ask.Request{
		Kind: ask.KindCall, Text: "Call delete_branch on github?" + suffix, Subject: "github__delete_branch" + suffix, Scope: "github",
		Payload: text.MustJSON(map[string]string{"branch": "old\u202e" + suffix, "token": "ghp_" + strings.Repeat("a1B2", 9)}),
	}
	choose := ask.Request{Kind: ask.KindQuestion, Text: "Which region comes first?" + suffix, Choices: []string{"eu-west-1" + suffix, "us-east-1"}, FreeText: true}
	for _, r := range []ask.Request{
		{Kind: ask.KindQuestion, Text: "Which tag shall I release?" + suffix}, call, choose, call, choose, call, choose, call,
		{Kind: ask.KindPermission, Text: "Run this command?", Subject: "Bash", Payload: []byte("git push --force" + suffix)},
	} {
		open(r)
	}
	apptest.Must(s.Ask.Answer(ctx, s.person.Principal, open(call).ID, ask.Reply{Approve: new(false), Note: "Keep it" + suffix}))
	apptest.Must(s.Ask.Answer(ctx, s.person.Principal, open(choose).ID, ask.Reply{Answer: "Neither" + suffix}))
}

func (s *site) check(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

func (s *site) addRule() alert.Rule {
	rule, _, err := s.Alerts.CreateRule(s.T.Context(), access.System(workspace, "test"), alert.Fields{Name: new("On call"), Condition: new("agent_error"), Channel: new("generic"), URL: new(answering(s.T, http.StatusOK, ""))})
	s.check(err)
	return rule
}
