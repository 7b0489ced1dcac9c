package app_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table"
	"perch/web/webtest"
)

type face string

const (
	restFace      face = "REST"
	mcpFace       face = "MCP"
	dashboardFace face = "dashboard"
)

// request is one way to ask for an operation.
type request struct {
	face face
	// route is a pattern, or a tool's name.
	route string
	// body is JSON, or a form's fields as a query. It may use the seed's $names.
	body string
}

func viaREST(pattern, body string) request {
	return request{face: restFace, route: pattern, body: body}
}
func viaMCP(tool, arguments string) request {
	return request{face: mcpFace, route: tool, body: arguments}
}
func viaForm(pattern, fields string) request {
	return request{face: dashboardFace, route: pattern, body: fields}
}

// operation is something that an admin can ask of more than one face.
type operation struct {
	name     string
	requests []request
	// target, unless empty, replaces the seed's id or name in each path.
	target string
	// stores is a text in the records that change. It is empty if none does.
	stores string
	// audits is the entry's action and subject. It is empty if there is no entry.
	audits string
	// refuses is a text in the refusal. It is empty if the operation succeeds.
	refuses string
	// ignore matches what is random in this operation, or differs between faces on purpose.
	ignore string
	// auditedOnlyOn, unless empty, is the one face on which the operation is audited.
	auditedOnlyOn face
}

func TestEveryFaceStoresAuditsAndRefusesAlike(t *testing.T) {
	seed := newSeed(t)
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			var first outcome
			for i, r := range op.requests {
				got := seed.perform(t, op, r)
				seed.check(t, op, r, got)
				if i == 0 {
					first = got
				} else {
					compare(t, op.requests[0], first, r, got)
				}
			}
		})
	}
}

func TestEveryChangeIsComparedOrHasOneFace(t *testing.T) {
	compared := map[request]bool{}
	for _, op := range operations {
		if !slices.ContainsFunc(op.requests, func(r request) bool { return r.face != op.requests[0].face }) {
			t.Errorf("%q uses one face", op.name)
		}
		for _, r := range op.requests {
			if op.refuses == "" {
				compared[request{face: r.face, route: r.route}] = true
			}
		}
	}
	p := startWithDaemon(t)
	for face, served := range map[face][]string{restFace: servedRoutes(p), mcpFace: servedTools(p), dashboardFace: servedPages(p)} {
		for _, route := range served {
			reads := strings.HasPrefix(route, "GET ") || face == mcpFace && slices.Contains(toolAudience[route], viewer)
			if !reads && compared[request{face: face, route: route}] == slices.Contains(oneFaceOnly[face], route) {
				t.Errorf("%s %s must be in either operations or oneFaceOnly", face, route)
			}
		}
		for _, route := range oneFaceOnly[face] {
			if !slices.Contains(served, route) {
				t.Errorf("%s %s is in oneFaceOnly, and is not served", face, route)
			}
		}
	}
}

// seed is a Perch with something of everything. Each request gets a fresh copy
// of it, so the ids that it holds are the same for every face.
type seed struct {
	*apptest.Perch
	blobs string
	// ana is the admin who makes every request.
	ana rest.CreatedKey
	// values are $names and what they stand for, in turn.
	values []string
}

func newSeed(t *testing.T) *seed {
	registry, receiver := catalogtest.NewRegistry(t), channeltest.New(t, "generic")
	steady, changing := upstreamtest.NewMock(t, "build"), upstreamtest.NewMock(t, "deploy")
	registry.Publish(`{"name":"io.test/weather","version":"1.0.0","description":"Weather for any city on earth","remotes":[{"type":"streamable-http","url":%q,
		"headers":[{"name":"Authorization","value":"Bearer {token}","isRequired":true,"variables":{"token":{"isRequired":true,"isSecret":true}}}]}]}`, steady.URL)
	s := &seed{blobs: t.TempDir()}
	s.Perch = apptest.Start(t, func(o *app.Options) {
		o.Blobs, o.Settings.RegistryURL = apptest.Must(dir.Open(s.blobs)), registry.URL
	})
	do := func(request, body string) apptest.Reply {
		reply := s.Do(s.Admin, request, body)
		apptest.Decode[json.RawMessage](reply)
		return reply
	}
	s.ana = apptest.Decode[rest.CreatedKey](do("POST /keys", `{"label":"ana","role":"admin"}`))
	key := apptest.Decode[rest.CreatedKey](do("POST /keys", `{"label":"ci"}`))
	rule := apptest.Decode[rest.Rule](do("POST /alerts", `{"name":"errors","condition":"agent_error","channel_type":"generic","webhook_url":"`+receiver.URL+`"}`))

	// Run a works, b has been asked to stop, and c has failed, with an alert that was given up.
	id := s.Register("etl")
	s.Status(id, "a", fleet.Running, "")
	s.Status(id, "b", fleet.Running, "")
	do("POST /agents/"+id+"/stop", `{"run_id":"b"}`)
	receiver.Revoke(1)
	do("POST /errors", `{"agent":"etl","run_id":"c","message":"no rows"}`)
	s.RunJobs()
	open := apptest.Get[[]rest.ErrorGroup](s.Perch, "/errors/groups")[0].Fingerprint
	do("POST /errors", `{"agent":"etl","run_id":"a","message":"slow disk","severity":"warning"}`)
	s.Advance(time.Second)
	resolved := apptest.Get[[]rest.ErrorGroup](s.Perch, "/errors/groups?q=slow")[0].Fingerprint
	do("PATCH /errors/groups/"+resolved, `{"resolved":true}`)

	do("POST /embeddings/index", `{"source_type":"doc","source_name":"notes.md","content":"Invoices are kept."}`)
	do("POST /servers", `{"name":"work","url":"`+steady.URL+`"}`)
	do("POST /servers", `{"name":"held","url":"`+changing.URL+`","hold_changes":true}`)
	changing.SetTools(upstreamtest.Tool("deploy", "Now to production."))
	do("POST /servers/held/refresh", "")
	s.Person(access.DefaultWorkspace, "filtered@example.com", access.Member)
	do("POST /catalog/sync", "")
	s.RunJobs("catalog", "indexer")
	do("PUT /catalog/grants/io.test%2Fweather", `{"secrets":{"token":"old"}}`)
	person := s.Person(access.DefaultWorkspace, "bo@example.com", access.Member)
	do("POST /people", `{"email":"cy@example.com"}`)
	do("PUT /prices", `{"model":"tuned","input":1,"output":2}`)
	s.Workspace("lab")
	question := apptest.Decode[v1.Question](do("POST /questions", `{"agent":"asker","run_id":"q","question":"When?","choices":["now","later"]}`))
	protected := upstreamtest.NewProtected(t)
	do("POST /servers", `{"name":"diary","url":"`+protected.URL+`","account":"shared"}`)
	webtest.Visitor(t, s.URL).SignIn(s.Admin).Connect("diary")
	s.Advance(2 * time.Minute)

	s.values = []string{
		"$agent", id, "$rule", rule.ID, "$key", key.ID, "$ana", s.ana.ID, "$open", open, "$resolved", resolved,
		"$question", question.ID, "$delivery", apptest.Get[[]rest.Delivery](s.Perch, "/alerts/history?given_up=true")[0].ID,
		"$digest", apptest.Get[gateway.Review](s.Perch, "/servers/held/changes").Digest,
		"$person", person.ID, "$client", s.Grant(person.Principal, "Editor").GrantID, "$webhook", receiver.URL, "$upstream", steady.URL,
	}
	return s
}

// expand replaces each $name with its value.
func (s *seed) expand(text string) string { return strings.NewReplacer(s.values...).Replace(text) }

// copy starts a Perch with all that the seed has stored.
func (s *seed) copy(t *testing.T) *apptest.Perch {
	p := apptest.Start(t, func(o *app.Options) {
		blobs := t.TempDir()
		if err := os.CopyFS(blobs, os.DirFS(s.blobs)); err != nil {
			t.Fatal(err)
		}
		o.Blobs, o.Settings = apptest.Must(dir.Open(blobs)), s.Settings
		if err := o.KeyStore.Create(t.Context(), apptest.Must(s.KeyStore.Load(t.Context()))); err != nil {
			t.Fatal(err)
		}
		var ops []table.Op
		for _, it := range storedItems(s.Perch) {
			ops = append(ops, table.Overwrite(it))
		}
		for batch := range slices.Chunk(ops, 25) {
			if err := o.Table.Write(t.Context(), batch...); err != nil {
				t.Fatal(err)
			}
		}
	})
	p.Clock.Add(s.Now().Sub(p.Now()))
	return p
}

var (
	wildcard = regexp.MustCompile(`\{\w+\}`)
	// usualTargets fill a pattern when its operation names no target.
	usualTargets = strings.NewReplacer(
		"/agents/{id}", "/agents/$agent", "/alerts/{id}", "/alerts/$rule", "/history/{id}", "/history/$delivery", "/keys/{id}", "/keys/$key",
		"/people/{id}", "/people/$person", "{key}", "$key", "/grants/{id}", "/grants/$client", "{client}", "$client",
		"/catalog/servers/{name}", "/catalog/servers/io.test%2Fweather", "/grants/{name}", "/grants/io.test%2Fweather",
		"/servers/{name}/accounts/{holder}", "/servers/diary/accounts/shared", "/accounts/{name}", "/accounts/diary",
		"/servers/{name}", "/servers/work", "/sources/{name}", "/sources/notes.md")
	// random matches what differs each time that it is made.
	random = regexp.MustCompile(strings.Join([]string{
		`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`, // an id
		`#F#\d+`,           // a shard of the feed
		`whsec_[^"]+`,      // a signing secret
		`docs/default/\w+`, // a document's blob
	}, "|"))
)

// outcome is what came of a request.
type outcome struct {
	// status is that of a refusal. MCP has none.
	status int
	// refusal is a message or, from the dashboard, the page that shows one.
	refusal string
	changed []string
	audited []access.AuditEntry
}

// perform makes a request of a fresh Perch.
func (s *seed) perform(t *testing.T, op operation, r request) outcome {
	p := s.copy(t)
	route := usualTargets.Replace(r.route)
	if op.target != "" {
		route = wildcard.ReplaceAllLiteralString(r.route, op.target)
	}
	route, body := s.expand(route), s.expand(r.body)
	var person *webtest.Person
	if r.face == dashboardFace {
		person = webtest.SignIn(t, apptest.Must(p.Dashboard()), s.ana.Secret)
	}
	before := storedRecords(p, "")

	var got outcome
	switch r.face {
	case restFace:
		if method, _, _ := strings.Cut(route, " "); method == http.MethodDelete {
			route, body = route+body, "" // its body is a query
		} else if query, content, _ := strings.Cut(body, " "); strings.HasPrefix(query, "?") {
			route, body = route+query, content
		}
		if reply := p.Do(s.ana.Secret, route, body); reply.Status >= 400 {
			got.status, got.refusal = reply.Status, errorMessage(string(reply.Body))
		}
	case mcpFace:
		if text, failed := p.Connect(s.ana.Secret, apptest.Connection{}).Try(route, body); failed {
			got.refusal = errorMessage(text)
		}
	case dashboardFace:
		if page := submit(person, strings.TrimPrefix(route, "POST "), apptest.Must(url.ParseQuery(body))); page.Status >= 400 {
			got.status, got.refusal = page.Status, page.Says("body")
		}
	}

	after := storedRecords(p, "")
	for _, line := range changedRecords(before, after) {
		if !strings.Contains(line, "#AUDIT ") && !strings.HasPrefix(line, "ONCE#") { // only forms keep their answers
			got.changed = append(got.changed, s.comparable(line, op.ignore))
		}
	}
	slices.Sort(got.changed)
	for _, entry := range apptest.Get[[]access.AuditEntry](p, "/audit") {
		if entry.At.Equal(p.Now()) { // the seed's entries are older
			got.audited = append(got.audited, entry)
		}
	}
	return got
}

// submit sends a form. One with the field "files" uploads "content" under that name.
func submit(person *webtest.Person, action string, fields url.Values) webtest.Page {
	if fields.Has("files") {
		return person.Open(action).Upload(action, "files", fields.Get("files"), fields.Get("content"))
	}
	maps.Copy(fields, formToken(person))
	return person.Send(http.MethodPost, action, fields)
}

func errorMessage(body string) string {
	var refusal struct{ Error string }
	if err := json.Unmarshal([]byte(body), &refusal); err != nil {
		return body
	}
	return refusal.Error
}

// comparable writes a record with $names for the seed's values, and without what is random or ignored.
func (s *seed) comparable(record, ignore string) string {
	for pair := range slices.Chunk(s.values, 2) {
		record = strings.ReplaceAll(record, pair[1], pair[0])
	}
	record = random.ReplaceAllString(record, "…")
	if ignore != "" {
		record = regexp.MustCompile(ignore).ReplaceAllString(record, "")
	}
	return record
}

// check holds one outcome against what its operation says.
func (s *seed) check(t *testing.T, op operation, r request, got outcome) {
	t.Helper()
	holds := func(text, want string) bool { return (text == "") == (want == "") && containsFold(text, want) }
	if !holds(got.refusal, op.refuses) {
		t.Errorf("%s %s: refused with %.400q, want %q", r.face, r.route, got.refusal, op.refuses)
	}
	if changed := strings.Join(got.changed, "\n"); !holds(changed, op.stores) {
		t.Errorf("%s %s: want %q to be stored, got\n%s", r.face, r.route, op.stores, changed)
	}

	var audited, want []string
	for _, entry := range got.audited {
		audited = append(audited, fmt.Sprintf("%s (%s, %s) %s %s", entry.By, entry.KeyID, entry.Via, entry.Action, entry.Subject))
	}
	if op.audits != "" && (op.auditedOnlyOn == "" || op.auditedOnlyOn == r.face) {
		via := "api_key"
		if r.face == dashboardFace {
			via = "sign_in"
		}
		want = []string{s.expand("ana ($ana, " + via + ") " + op.audits)}
	}
	if !slices.Equal(audited, want) {
		t.Errorf("%s %s: audited %q, want %q", r.face, r.route, audited, want)
	}
}

// The dashboard begins a message with a capital.
func containsFold(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

// compare holds an outcome against that of its operation's first request.
func compare(t *testing.T, first request, want outcome, r request, got outcome) {
	t.Helper()
	if !slices.Equal(got.changed, want.changed) {
		only := func(these, others []string) string {
			return strings.Join(slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(others, line) }), "\n")
		}
		t.Errorf("%s %s stores\n%s\nbut %s %s stores\n%s", first.face, first.route, only(want.changed, got.changed), r.face, r.route, only(got.changed, want.changed))
	}
	if r.face != mcpFace && got.status != want.status {
		t.Errorf("%s refuses with status %d, but %s with %d", first.face, want.status, r.face, got.status)
	}
}
