//go:build integration

package cloudtest

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"perch/localdev/perchtest"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/search/embed/minilm"
	"perch/web/webtest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

const mailFrom = "perch@example.com"

// story is a team's first day with a stack.
type story struct {
	*deployed
	aws               *account
	registry          *catalogtest.Registry
	hook              *channeltest.Receiver
	upstream          *upstreamtest.Mock
	agentID, mailRule string
	// secrets are those, beside the keys, that no log may hold.
	secrets []string
}

// The chapters of the two stacks alternate, so that each one's schedules fire while the other is busy.
func TestIntegrationCloud(t *testing.T) {
	aws, registry := newAccount(t), catalogtest.NewRegistry(t)
	s := &story{aws: aws, registry: registry, hook: channeltest.New(t, "generic"), upstream: upstreamtest.NewMock(t, "forecast")}
	u := &upgrade{aws: aws, registry: registry.URL, receiver: channeltest.New(t, "generic"), upstream: upstreamtest.NewMock(t, "measure")}
	for _, chapter := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"make deploy", s.deploy},
		{"its smoke test leaves nothing behind", s.smokeTestLeftNothing},
		{"no name is shared with another stack", s.namesAreTheStacks},
		{"a run falls silent", s.fallSilent},

		{"the released version makes a second stack", u.deployRelease},
		{"the released version fills it", u.fill},
		{"upgrade", u.deployThisVersion},
		{"the upgraded stack has its data", u.dataIsWhole},

		{"the schedule finds the silent run", s.silenceIsFound},
		{"reports and alerts", s.reportsAndAlerts},
		{"search", s.search},
		{"gateway", s.gateway},
		{"catalog", s.catalog},
		{"dashboard", s.dashboard},
		{"OAuth", s.oauth},
		{"a question", s.question},
		{"a held call", s.heldCall},
		{"a PDF in parts", s.largeFiles},
		{"metrics", s.metrics},
		{"export and apply", s.exportAndApply},
		{"the sealing key", s.sealingKey},
		{"traces", s.traces},
		{"backup and restore", s.backupAndRestore},
		{"deleting traces", s.deleteTraces},
		{"deleting a workspace", s.deleteWorkspace},
		{"other parameters", s.otherParameters},

		{"the upgraded stack delivers the alert that was waiting", u.waitingAlertIsDelivered},
		{"deleting that stack keeps its data", u.deleteStack},

		{"perch status", s.status},
		{"logs", s.logsAreClean},
		{"no action is granted for nothing", s.grantsAreUsed},
		{"no call was refused", s.noCallWasRefused},
		{"a forbidden call is refused", s.forbiddenCalls},
		{"a bad setting stops a function by name", s.badSettings},
	} {
		if t.Run(chapter.name, chapter.run) {
			continue
		}
		s.noCallWasRefused(t)
		for _, stack := range []*deployed{s.deployed, u.deployed} {
			if stack != nil {
				t.Logf("log of %s:\n%s", stack.name, strings.Join(stack.logs(t), "\n"))
			}
		}
		return
	}
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// tool calls a tool that must succeed, and whose text must hold each part.
func tool(t *testing.T, session apptest.Session, name, args string, parts ...string) {
	t.Helper()
	text, failed := session.Try(name, args)
	if failed {
		t.Fatalf("%s failed: %s", name, text)
	}
	says(t, text, parts...)
}

type withID struct{ ID string }

func (s *story) fallSilent(t *testing.T) {
	s.client(t).Do(s.agent, "POST /status", `{"agent":"sleeper","state":"running","expect_within_seconds":1}`).Expect(200)
}

// silenceIsFound runs no job, and nothing wakes one for a deadline.
func (s *story) silenceIsFound(t *testing.T) { s.await(t, "/agents?health=silent", "sleeper") }

func (s *story) reportsAndAlerts(t *testing.T) {
	p := s.client(t)
	p.Do(p.Admin, "GET /health", nil).Expect(200)
	s.runJob(t, "migration")
	p.Do(p.Admin, "POST /alerts", fmt.Sprintf(`{"name":"errors","condition":"agent_error","channel_type":"generic","webhook_url":%q}`, s.hook.URL)).Expect(201)
	s.mailRule = apptest.Decode[withID](p.Do(p.Admin, "POST /alerts", `{"name":"mail","condition":"agent_error","channel_type":"email","recipient":"ops@example.com"}`)).ID
	p.Do(p.Admin, "POST /alerts/"+s.mailRule+"/test", nil).Expect(200, `"delivered":true`)

	session := p.Connect(p.Agent, apptest.Connection{})
	s.agentID = apptest.Call[withID](session, "register_agent", `{"name":"importer"}`).ID
	tool(t, session, "post_status", fmt.Sprintf(`{"agent_id":%q,"run_id":"one","state":"running","message":"Läuft 🐦"}`, s.agentID))
	tool(t, session, "post_error", fmt.Sprintf(`{"agent_id":%q,"run_id":"one","message":"the disk is full"}`, s.agentID))
	eventually(t, "the webhook and the mail to be sent", func() bool {
		return bytes.Count(p.Do(p.Admin, "GET /alerts/history", nil).Body, []byte(`"delivery_status":"sent"`)) >= 2
	})
	if posts := s.hook.Accepted(); len(posts) != 1 || !strings.Contains(posts[0].Body, "the disk is full") {
		t.Fatalf("the webhook got %v", posts)
	}
	if got := s.callers(t, "lambda:InvokeFunction", lambdaARN+s.name+"-alerts"); !slices.Equal(got, []string{"wake"}) {
		t.Errorf("%v started the alerts job, want the stream's reader", got)
	}

	s.hook.Revoke(1)
	p.Do(p.Agent, "POST /errors", `{"agent":"sleeper","message":"nobody hears this"}`).Expect(200)
	s.await(t, "/alerts/history?given_up=true", "nobody hears this")

	if got := s.keyReaders(t); !slices.Equal(got, []string{"alerts", "api", "migration"}) {
		t.Errorf("%v read the sealing key, which only saving, sending and sealing again need", got)
	}

	p.Do(p.Agent, "POST //v1/traces", `{}`).Expect(200)
	if slices.Contains(s.modelReaders(t), "mcp") {
		t.Error("mcp loaded the model, though it has only taken reports")
	}
}

func (s *story) modelReaders(t *testing.T) []string {
	return s.callers(t, "s3:GetObject", s.bucketARN()+"/"+minilm.File.Key())
}

func (s *story) search(t *testing.T) {
	p := s.client(t)
	session := p.Connect(p.Agent, apptest.Connection{})
	p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"doc","source_name":"pets","content":"Dogs and kittens are welcome in the office."}`).Expect(200)
	tool(t, session, "index_document", fmt.Sprintf(`{"source_name":"billing","content":%q}`, long("Invoices are kept for ten years.")))
	s.await(t, "/health", `"pending_chunks":0`)
	tool(t, session, "search_embeddings", `{"query":"bringing animals to work","top_k":1}`, "kittens") // which shares no word with it
	s.user(t).Run("search", "retention of receipts").Expect(0, "Invoices")
	if got := s.modelReaders(t); !slices.Contains(got, "mcp") || slices.Contains(got, "dashboard") {
		t.Errorf("%v loaded the model", got)
	}
}

func (s *story) gateway(t *testing.T) {
	p := s.client(t)
	p.Do(p.Admin, "POST /servers", fmt.Sprintf(`{"name":"weather","url":%q,"headers":{"X-Token":%q}}`, s.upstream.URL, serverToken)).Expect(201)
	s.secrets = append(s.secrets, serverToken)
	session := p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"importer"}, "X-Perch-Run": {"two"}}})
	apptest.Must(session.ListTools(t.Context(), nil))
	if slices.Contains(s.keyReaders(t), "mcp") {
		t.Error("mcp read the sealing key before any call needed it")
	}
	tool(t, session, "weather__forecast", `{}`, "forecast")
	tool(t, session, "search_mcp_tools", `{"query":"forecast"}`, "weather")
	tool(t, session, "stop_agent", fmt.Sprintf(`{"agent_id":%q}`, s.agentID))
	if text, failed := session.Try("weather__forecast", `{}`); !failed || s.upstream.Counts().Calls != 1 {
		t.Errorf("a stopped run's call went through: %s", text)
	}
	p.Do(p.Admin, "GET /agents/"+s.agentID+"/tool-calls", nil).Expect(200, "forecast")
}

func (s *story) catalog(t *testing.T) {
	p := s.client(t)
	s.registry.Publish(`{"name":"com.example/tides","version":"1","description":"Tide tables for every harbour in the world",
		"packages":[{"registryType":"npm","identifier":"tides"}]}`)
	p.Do(p.Admin, "POST /catalog/sync", `{}`).Expect(202)
	s.await(t, "/catalog/search?q=tide+tables", "com.example/tides")
	p.Do(p.Admin, "GET /catalog/servers/com.example%2Ftides", nil).Expect(200, "Tide tables")
	tool(t, p.Connect(p.Agent, apptest.Connection{}), "search_mcp_servers", `{"query":"tide tables"}`, "com.example/tides")
}

func (s *story) dashboard(t *testing.T) {
	p, person := s.client(t), webtest.Visitor(t, s.URL).SignIn(s.admin)
	person.Open("/agents/"+s.agentID).Expect("main", "importer", "the disk is full")
	person.Open("/knowledge/search?q=animals").Expect("main", "kittens")
	person.Open("/alerts").Submit("/alerts/" + s.mailRule + "/test")

	person.Open("/knowledge").Upload("/knowledge", "files", "hours.md", long("We open at nine."))
	person.Open("/knowledge").Expect("main", "hours.md")

	home := person.Open("/")
	for _, link := range home.Find("nav a[href]").EachIter() {
		if page := person.Open(link.AttrOr("href", "")); page.Status != http.StatusOK {
			t.Errorf("%s answers %d", page.URL, page.Status)
		}
	}
	p.Do("", "GET /"+home.Find("link[rel=stylesheet]").AttrOr("href", ""), nil).Expect(200, "{")
}

func (s *story) backupAndRestore(t *testing.T) {
	p := s.client(t)
	user := s.user(t)
	user.Run("backup", "all.gz").Expect(0)
	p.Do(p.Admin, "DELETE /agents/"+s.agentID, nil)
	p.Do(p.Admin, "GET /agents/"+s.agentID, nil).Expect(404)
	user.Run("restore", "--overwrite", "all.gz").Expect(0)
	for _, job := range apptest.Start(t).Jobs() {
		s.runJob(t, job.Name)
	}
	p.Do(p.Admin, "GET /agents/"+s.agentID+"/activity", nil).Expect(200, "Läuft 🐦")
	s.await(t, "/embeddings/search?q=animals", "kittens")
	user.Run("search", "animals").Expect(0, "kittens")
	p.Do(p.Admin, "GET /health", nil).Expect(200, `"failing_jobs":[]`)
}
