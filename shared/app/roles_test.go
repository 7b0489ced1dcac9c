package app_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/localdev/server/daemon"
	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// private is in all that the default workspace holds, and in no request.
const private = "PRIVATEWORD"

// startWithDaemon starts a Perch that also has the routes and the page of `perch serve`.
func startWithDaemon(t *testing.T) *apptest.Perch {
	p := apptest.Start(t)
	daemon.Operator{Monitor: daemon.NewMonitor(), Site: p.Site, DataDir: t.TempDir(), Exit: func() {}}.Install()
	server := httptest.NewServer(apptest.Must(p.Handler()))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

func TestTheTablesOfRolesListAllThatIsServed(t *testing.T) {
	p := startWithDaemon(t)
	var prompts []string
	for _, prompt := range p.Tools.Prompts {
		prompts = append(prompts, prompt.Name)
	}
	// These are mounted beside the table of routes.
	fixed := []string{"GET //health", "GET /openapi.json", "POST //v1/traces", "POST //v1/logs", "POST //v1/metrics"}
	check := func(table string, listed map[string]audience, served []string) {
		for _, name := range served {
			if listed[name] == nil {
				t.Errorf("%s is served: say in %s who may use it", name, table)
			}
		}
		for name := range listed {
			if !slices.Contains(served, name) {
				t.Errorf("%s is in %s, and is not served", name, table)
			}
		}
	}
	check("routeAudience", routeAudience, append(servedRoutes(p), fixed...))
	check("toolAudience", toolAudience, servedTools(p))
	check("promptAudience", promptAudience, prompts)
	check("pageAudience", pageAudience, servedPages(p))
}

func TestEachRoleMayUseWhatItsTableSaysAndOnlyInItsWorkspace(t *testing.T) {
	for _, c := range []struct {
		who       caller
		role      access.Role
		workspace string
		// person is set for someone who is signed in as themselves, and so has only the dashboard.
		person bool
		// token is set for a client that such a person has allowed.
		token bool
	}{
		{who: noKey},
		{who: agent, role: access.Agent, workspace: "default"},
		{who: viewer, role: access.Viewer, workspace: "default"},
		{who: operator, role: access.Admin, workspace: "default"},
		{who: agent, role: access.Agent, workspace: "other"},
		{who: viewer, role: access.Viewer, workspace: "other"},
		{who: admin, role: access.Admin, workspace: "other"},
		{who: member, role: access.Member, workspace: "default", person: true},
		{who: member, role: access.Member, workspace: "other", person: true},
		{who: admin, role: access.Admin, workspace: "other", person: true},
		{who: agent, role: access.Admin, workspace: "default", token: true},
		{who: agent, role: access.Admin, workspace: "other", token: true},
	} {
		for face, walk := range map[string]func(*visit){"REST": (*visit).routes, "MCP": (*visit).tools, "dashboard": (*visit).pages} {
			if c.person && face != "dashboard" {
				continue
			}
			t.Run(fmt.Sprint(face, "/", c.who, "/", c.workspace), func(t *testing.T) {
				v := newVisit(t)
				v.who, v.foreign = c.who, c.workspace != access.DefaultWorkspace
				if c.person {
					v.person = v.Person(c.workspace, "visitor@example.com", c.role)
					if c.role == access.Member && !v.foreign {
						v.useOwnRule()
					}
				} else if c.token {
					v.key = v.Grant(v.Person(c.workspace, "visitor@example.com", c.role).Principal, "Editor").Access
				} else if c.who != noKey {
					v.key = v.Key(c.workspace, c.role)
				}
				before := storedRecords(v.Perch, access.DefaultWorkspace+"#")
				walk(v)

				maySee := !v.foreign && (face != "dashboard" || c.who != agent)
				if saw := len(v.sawPrivate) > 0; saw != maySee {
					t.Errorf("the default workspace's data was shown by %q", v.sawPrivate)
				}
				changed := changedRecords(before, storedRecords(v.Perch, access.DefaultWorkspace+"#"))
				if mayChange := maySee && c.who != viewer; (len(changed) > 0) != mayChange {
					t.Errorf("changed in the default workspace: %.300q", changed)
				}
			})
		}
	}
}

// visit is one caller's walk through all of one face.
type visit struct {
	*apptest.Perch
	who caller
	// Either key or person is set, unless who is noKey.
	key    string
	person apptest.Person
	// foreign is set for a caller who is not of the default workspace.
	foreign bool
	// fill turns a pattern into a path to something in the default workspace.
	fill func(pattern string) string
	// body and query suit nearly every route and tool, which ignore the rest.
	body, query string
	sawPrivate  []string
}

func newVisit(t *testing.T) *visit {
	p := startWithDaemon(t)
	p.Workspace("other")
	rule := apptest.Decode[rest.Rule](p.Do(p.Admin, "POST /alerts", `{"name":"`+private+`","condition":"any_status","channel_type":"generic","webhook_url":"`+channeltest.New(t, "generic").URL+`"}`))
	id := apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /errors", `{"agent":"etl `+private+`","run_id":"run","message":"`+private+`"}`)).AgentID
	key := apptest.Decode[rest.CreatedKey](p.Do(p.Admin, "POST /keys", `{"label":"`+private+`"}`))
	p.Do(p.Agent, "POST /tool-calls", `{"agent_id":"`+id+`","tool_name":"`+private+`"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /agents/"+id+"/stop", `{"reason":"`+private+`"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"prd","source_name":"thing","content":"The thing is `+private+`"}`).Expect(http.StatusOK)
	p.Do(p.Admin, "POST /servers", `{"name":"thing","url":"`+apptest.Down(t)+`"}`).Expect(http.StatusCreated)
	colleague := p.Person(access.DefaultWorkspace, "colleague@example.com", access.Member).ID
	p.Do(p.Admin, "PATCH /people/"+colleague, `{"name":"`+private+`"}`).Expect(http.StatusOK)
	question := apptest.Decode[v1.Question](p.Do(p.Agent, "POST /questions", `{"agent":"asker","question":"`+private+`"}`))
	p.Advance(time.Minute)
	return &visit{
		Perch: p,
		fill: strings.NewReplacer(
			"/agents/{id}", "/agents/"+id, "/alerts/{id}", "/alerts/"+rule.ID, "/keys/{id}", "/keys/"+key.ID,
			"/questions/{id}/", "/questions/"+question.ID+"/", "GET /questions/{id}", "GET /questions/"+question.ID, "/inbox/{id}", "/inbox/"+question.ID,
			"/people/{id}", "/people/"+colleague, "{key}", key.ID, "{client}", "thing", "{holder}", "shared",
			"/history/{id}", "/history/"+apptest.Get[[]rest.Delivery](p, "/alerts/history")[0].ID,
			"{fingerprint}", apptest.Get[[]rest.ErrorGroup](p, "/errors/groups")[0].Fingerprint,
			"{email}", "nobody@example.com", "{id}", "thing", "{name}", "thing", "{n}", "0", "{run...}", "run", "{$}", "",
		).Replace,
		body:  `{"agent_id":"` + id + `","run_id":"run","state":"running","message":"m","tool_name":"t","resolved":true,"query":"thing","task":"thing","source_name":"thing"}`,
		query: "?agent_id=" + id + "&source_type=prd&source_name=thing&q=thing",
	}
}

// useOwnRule leads the visit to a rule of the person's own, and to an alert of
// it: a member may change no other.
func (v *visit) useOwnRule() {
	f := alert.Fields{Name: new("mine"), Condition: new("agent_error"), Channel: new("generic"), URL: &channeltest.New(v.T, "generic").URL}
	rule, _, err := v.Alerts.CreateRule(v.T.Context(), v.person.Principal, f)
	if err != nil {
		v.T.Fatal(err)
	}
	v.Do(v.person.Key, "POST /errors", `{"agent":"mine","message":"m"}`).Expect(http.StatusOK)
	v.RunJobs()
	history := apptest.Get[[]rest.Delivery](v.Perch, "/alerts/history")
	sent := history[slices.IndexFunc(history, func(d rest.Delivery) bool { return d.RuleID == rule.ID })]
	own, others := strings.NewReplacer("/alerts/{id}", "/alerts/"+rule.ID, "/history/{id}", "/history/"+sent.ID), v.fill
	v.fill = func(pattern string) string { return others(own.Replace(pattern)) }
}

// readsFirst orders a table's patterns so that nothing is deleted before it is read.
func readsFirst(table map[string]audience) []string {
	var reads, writes []string
	for _, pattern := range slices.Sorted(maps.Keys(table)) {
		if strings.HasPrefix(pattern, "GET ") {
			reads = append(reads, pattern)
		} else {
			writes = append(writes, pattern)
		}
	}
	return append(reads, writes...)
}

// expect checks that the caller was refused if, and only if, it is not in the audience.
func (v *visit) expect(name string, allowed audience, refused bool, reply string) {
	v.T.Helper()
	if refused == (slices.Contains(allowed, v.who) || v.person.IsPerson() && slices.Contains(allowed, anyPerson)) {
		v.T.Errorf("%s is for %q; refused: %v, with %.200s", name, allowed, refused, reply)
	}
	if strings.Contains(reply, private) {
		v.sawPrivate = append(v.sawPrivate, name)
	}
}

func (v *visit) routes() {
	refusal := http.StatusForbidden
	if v.who == noKey {
		refusal = http.StatusUnauthorized
	}
	for _, pattern := range readsFirst(routeAudience) {
		reply := v.Do(v.key, v.fill(pattern)+v.query, v.body)
		v.expect(pattern, routeAudience[pattern], reply.Status == refusal, string(reply.Body))
		// A name in the catalog is the same for all workspaces.
		foreignID := v.foreign && strings.Contains(pattern, "{") && !strings.Contains(pattern, "/catalog/")
		wrongRefusal := reply.Status != refusal && (reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden)
		if wrongRefusal || reply.Status == http.StatusInternalServerError || foreignID && reply.Status < 400 {
			v.T.Errorf("%s gave %d %.200s", pattern, reply.Status, reply.Body)
		}
	}
}

func (v *visit) tools() {
	if v.who == noKey {
		for method, table := range map[string]map[string]audience{"tools/call": toolAudience, "prompts/get": promptAudience} {
			for name, allowed := range table {
				reply := v.Do("", "POST //mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"name":%q}}`, method, name))
				v.expect(name, allowed, reply.Status == http.StatusUnauthorized, string(reply.Body))
			}
		}
		return
	}
	const refusal = "This needs"
	session := v.Connect(v.key, apptest.Connection{})
	for _, name := range slices.Sorted(maps.Keys(promptAudience)) {
		prompt, err := session.GetPrompt(v.T.Context(), &mcp.GetPromptParams{Name: name, Arguments: map[string]string{"task": "thing"}})
		v.expect(name, promptAudience[name], err != nil, fmt.Sprintf("%s %v", apptest.Must(json.Marshal(prompt)), err))
	}
	for _, name := range slices.Sorted(maps.Keys(toolAudience)) {
		text, failed := session.Try(name, v.body)
		v.expect(name, toolAudience[name], failed && strings.Contains(text, refusal), text)
	}
}

func (v *visit) pages() {
	person := webtest.As(v.T, apptest.Must(v.Dashboard()), v.person.SignIn)
	if v.key != "" {
		person.Send(http.MethodPost, "/login", url.Values{"api_key": {v.key}})
	}
	const signOut = "POST /logout"
	for _, pattern := range append(slices.DeleteFunc(readsFirst(pageAudience), func(p string) bool { return p == signOut }), signOut) {
		method, path, _ := strings.Cut(v.fill(pattern), " ")
		var form url.Values
		if method != http.MethodGet {
			form = formToken(person)
		}
		page := person.Send(method, path+v.query+"&workspace="+v.person.Workspace, form)
		sentToSignIn := page.Find(`form[action="/login"]`).Length() > 0 && !strings.Contains(page.Source, "You are signed out")
		v.expect(pattern, pageAudience[pattern], sentToSignIn || page.Status == http.StatusForbidden, page.Says("main")+page.Source)
	}
}

func TestAnAgentKeyCannotReadWhoIsAlerted(t *testing.T) {
	p := apptest.Start(t, func(o *app.Options) {
		o.Settings.SMTPURL, o.Settings.MailFrom = "smtp://"+strings.TrimPrefix(apptest.Down(t), "http://"), "perch@example.com"
	})
	p.Do(p.Admin, "POST /alerts", `{"name":"mail","condition":"agent_error","channel_type":"email","recipient":"ops@example.com"}`).Expect(http.StatusCreated)
	p.Do(p.Viewer, "GET /alerts", nil).Expect(http.StatusOK, "ops@example.com")
	p.Do(p.Agent, "GET /alerts", nil).Expect(http.StatusForbidden, "viewer")
	p.Do(p.Agent, "GET /alerts/history", nil).Expect(http.StatusForbidden, "viewer")
}
