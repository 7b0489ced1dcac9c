//go:build integration

package cloudtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sesv2"

	"perch/infra/awstest"
	"perch/localdev/perchtest"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/app/apptest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/search/embed/minilm"
	"perch/shared/store/blob/s3"
	"perch/web/webtest"
)

func TestMain(m *testing.M) { perchtest.Main(m) }

// story is a team's first day with a stack.
type story struct {
	*cloud
	built             string
	registry          *catalogtest.Registry
	hook              *channeltest.Receiver
	upstream          *upstreamtest.Mock
	user              *perchtest.Machine
	admin, agent      string // keys
	agentID, mailRule string
	// secrets are the others that no log may hold.
	secrets []string
}

func TestIntegrationCloud(t *testing.T) {
	s := &story{
		built: filepath.Join(awstest.Root(t), ".aws-sam", "build"), user: perchtest.New(t),
		registry: catalogtest.NewRegistry(t), hook: channeltest.New(t, "generic"), upstream: upstreamtest.NewMock(t, "forecast"),
	}
	s.cloud = newCloud(t, s.built, map[string]string{"AllowHosts": "127.0.0.1", "MailFrom": mailFrom, "RegistryUrl": s.registry.URL, "RetentionDays": "30"})
	for _, chapter := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"make deploy", s.deploy},
		{"reports and alerts", s.reportsAndAlerts},
		{"search", s.search},
		{"gateway", s.gateway},
		{"catalog", s.catalog},
		{"dashboard", s.dashboard},
		{"OAuth", s.oauth},
		{"the sealing key", s.sealingKey},
		{"traces", s.traces},
		{"backup and restore", s.backupAndRestore},
		{"deleting traces", s.deleteTraces},
		{"deleting a workspace", s.deleteWorkspace},
		{"upgrade", s.upgrade},
		{"logs", s.logs},
		{"no action is granted for nothing", s.grantsAreUsed},
		{"a forbidden call is caught", s.forbiddenCall},
		{"a bad setting stops a function by name", s.badSettings},
		{"bedrock", s.bedrock},
		{"single sign-on", s.singleSignOn},
	} {
		if !t.Run(chapter.name, chapter.run) {
			return
		}
	}
}

func (s *story) client(t *testing.T) *apptest.Perch {
	return &apptest.Perch{T: t, URL: s.url, Admin: s.admin, Agent: s.agent}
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

func (s *story) deploy(t *testing.T) {
	d := newDeployer(t, s.cloud)
	d.run(awstest.Need(t, "PERCH_TEST_SAM"), "validate", "--lint")
	printed := d.run("make", "deploy", "STACK="+s.Name, "PARAMS=Architecture="+processor+" AlarmEmail=ops@example.com AllowHosts=a.example,10.0.0.0/8 MailFrom=")
	says(t, printed, "Perch is running at "+s.url, "claude mcp add --transport http perch "+s.url+"/mcp")
	want := map[string]string{
		"Architecture": processor, "AlarmEmail": "ops@example.com", "AllowHosts": "a.example,10.0.0.0/8", "MailFrom": "", "RetentionDays": "(as before)",
	}
	if got := d.parameters(); !maps.Equal(got, want) {
		t.Errorf("CloudFormation was given %v, want %v", got, want)
	}
	key := regexp.MustCompile(`not shown again:\s+(\S+)`).FindStringSubmatch(printed)
	if key == nil {
		t.Fatalf("no key in:\n%s", printed)
	}
	s.admin = key[1]

	s.user.Env = append(s.user.Env, "AWS_ENDPOINT_URL="+*s.Config.BaseEndpoint, "AWS_REGION="+awstest.Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing")
	s.agent = strings.TrimSpace(s.user.Run("keys", "create", "--stack", s.Name, "--quiet").Expect(0).Stdout)
	s.user.Env = append(s.user.Env, "PERCH_URL="+s.url, "PERCH_API_KEY="+s.admin)
}

type withID struct{ ID string }

func (s *story) reportsAndAlerts(t *testing.T) {
	p := s.client(t)
	p.Do(p.Admin, "GET /health", nil).Expect(200)
	s.tick("Migration")
	if got := s.keyReaders(); len(got) > 0 {
		t.Errorf("%v read the sealing key, though there is no secret", got)
	}
	_, err := sesv2.NewFromConfig(s.Config).CreateEmailIdentity(t.Context(), &sesv2.CreateEmailIdentityInput{EmailIdentity: new(mailFrom)})
	must(t, err)
	p.Do(p.Admin, "POST /alerts", fmt.Sprintf(`{"name":"errors","condition":"agent_error","channel_type":"generic","webhook_url":%q}`, s.hook.URL)).Expect(201)
	s.mailRule = apptest.Decode[withID](p.Do(p.Admin, "POST /alerts", `{"name":"mail","condition":"agent_error","channel_type":"email","recipient":"ops@example.com"}`)).ID
	p.Do(p.Admin, "POST /alerts/"+s.mailRule+"/test", nil).Expect(200, `"delivered":true`)

	session := p.Connect(p.Agent, apptest.Connection{})
	s.agentID = apptest.Call[withID](session, "register_agent", `{"name":"importer"}`).ID
	tool(t, session, "post_status", fmt.Sprintf(`{"agent_id":%q,"run_id":"one","state":"running","message":"Läuft 🐦"}`, s.agentID))
	tool(t, session, "post_error", fmt.Sprintf(`{"agent_id":%q,"run_id":"one","message":"the disk is full"}`, s.agentID))
	s.background.Wait() // no tick: the stream alone has started the job
	if posts := s.hook.Accepted(); len(posts) != 1 || !strings.Contains(posts[0].Body, "the disk is full") {
		t.Fatalf("the webhook got %v", posts)
	}
	if history := string(p.Do(p.Admin, "GET /alerts/history", nil).Body); strings.Count(history, `"delivery_status":"sent"`) < 2 {
		t.Fatalf("want the webhook and the mail sent: %s", history)
	}

	p.Do(p.Agent, "POST /status", `{"agent":"sleeper","state":"running","expect_within_seconds":1}`).Expect(200)
	perchtest.Eventually(t, "the silence job to mark the run", func() bool {
		time.Sleep(time.Second)
		s.tick("Silence")
		s.tick("Alerts")
		return bytes.Contains(p.Do(p.Admin, "GET /agents?health=silent", nil).Body, []byte("sleeper"))
	})

	s.hook.Revoke(1)
	p.Do(p.Agent, "POST /errors", `{"agent":"sleeper","message":"nobody hears this"}`).Expect(200)
	s.background.Wait()
	p.Do(p.Admin, "GET /alerts/history?given_up=true", nil).Expect(200, "nobody hears this")

	if got := s.keyReaders(); !slices.Equal(got, []string{"Alerts", "Api"}) {
		t.Errorf("%v read the sealing key, which only saving and sending need", got)
	}

	p.Do(p.Agent, "POST //v1/traces", `{}`).Expect(200)
	if loaded := s.modelReaders(); len(loaded) > 0 {
		t.Errorf("%v loaded the model, though nothing was searched", loaded)
	}
}

func (s *story) modelReaders() []string {
	return s.callers(allowing("s3:GetObject", bucketARN+s.Bucket+"/"+minilm.File.Key()))
}

func (s *story) search(t *testing.T) {
	p := s.client(t)
	session := p.Connect(p.Agent, apptest.Connection{})
	p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"doc","source_name":"pets","content":"Dogs and kittens are welcome in the office."}`).Expect(200)
	tool(t, session, "index_document", `{"source_name":"billing","content":"Invoices are kept for ten years."}`)
	s.tick("Indexer")
	tool(t, session, "search_embeddings", `{"query":"bringing animals to work","top_k":1}`, "kittens") // which shares no word with it
	s.user.Run("search", "retention of receipts").Expect(0, "Invoices")
	p.Do(p.Admin, "GET /health", nil).Expect(200, `"pending_chunks":0`)
	if got := s.modelReaders(); !slices.Contains(got, "Mcp") || slices.Contains(got, "Dashboard") {
		t.Errorf("%v loaded the model", got)
	}
}

func (s *story) gateway(t *testing.T) {
	p := s.client(t)
	p.Do(p.Admin, "POST /servers", fmt.Sprintf(`{"name":"weather","url":%q,"headers":{"X-Token":%q}}`, s.upstream.URL, serverToken)).Expect(201)
	s.secrets = append(s.secrets, serverToken)
	session := p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"importer"}, "X-Perch-Run": {"two"}}})
	apptest.Must(session.ListTools(t.Context(), nil))
	if slices.Contains(s.keyReaders(), "Mcp") {
		t.Error("Mcp read the sealing key before any call needed it")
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
	s.background.Wait()
	s.tick("Catalog")
	tool(t, p.Connect(p.Agent, apptest.Connection{}), "search_mcp_servers", `{"query":"tide tables"}`, "com.example/tides")
}

func (s *story) dashboard(t *testing.T) {
	p, gateway := s.client(t), httputil.NewSingleHostReverseProxy(apptest.Must(url.Parse(s.url)))
	var cookie string
	person := webtest.SignIn(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cookie = r.Header.Get("Cookie")
		gateway.ServeHTTP(w, r)
	}), s.admin)
	person.Open("/agents/"+s.agentID).Expect("main", "importer", "the disk is full")
	person.Open("/knowledge/search?q=animals").Expect("main", "kittens")
	person.Open("/alerts").Submit("/alerts/" + s.mailRule + "/test")

	var upload bytes.Buffer
	form, token := multipart.NewWriter(&upload), person.Open("/knowledge").Value("input[name=xsrf]")
	must(t, errors.Join(form.WriteField("xsrf", token), form.WriteField("source_type", "doc")))
	_, err := io.WriteString(apptest.Must(form.CreateFormFile("files", "hours.md")), "We open at nine.")
	must(t, errors.Join(err, form.Close()))
	p.Do("", "POST //knowledge", upload.Bytes(), "Content-Type", form.FormDataContentType(), "Cookie", cookie).Expect(http.StatusSeeOther)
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
	s.background.Wait()
	s.user.Run("backup", "all.gz").Expect(0)
	p.Do(p.Admin, "DELETE /agents/"+s.agentID, nil)
	s.background.Wait()
	p.Do(p.Admin, "GET /agents/"+s.agentID, nil).Expect(404)
	s.user.Run("restore", "--overwrite", "all.gz").Expect(0)
	for _, job := range []string{"Silence", "Alerts", "Indexer", "Catalog", "Retention", "Migration"} {
		s.tick(job)
	}
	p.Do(p.Admin, "GET /agents/"+s.agentID+"/activity", nil).Expect(200, "Läuft 🐦")
	s.user.Run("search", "animals").Expect(0, "kittens")
	p.Do(p.Admin, "GET /health", nil).Expect(200, `"failing_jobs":[]`)
}

// upgrade deploys again. SAM would do just what it did before, so it is left out.
func (s *story) upgrade(t *testing.T) {
	d, tools := newDeployer(t, s.cloud), t.TempDir()
	must(t, os.Symlink(apptest.Must(exec.LookPath("true")), filepath.Join(tools, "sam")))
	d.env = append(d.env, "PATH="+tools+":"+os.Getenv("PATH"), "PERCH_MODEL_DIR="+t.TempDir()) // the bucket has the model
	printed := d.run("make", "deploy", "STACK="+s.Name, "PARAMS=")
	says(t, printed, "Perch is running at "+s.url)
	if strings.Contains(printed, "not shown again") {
		t.Errorf("a second admin key was made:\n%s", printed)
	}
	s.user.Run("agents").Expect(0, "importer")
}

func (s *story) logs(t *testing.T) {
	var alarm struct {
		Pattern string `yaml:"FilterPattern"`
	}
	s.template.Properties("GivenUpDeliveries", &alarm)
	counted := 0
	for name, f := range s.functions {
		for _, line := range logLines(f.log()) {
			var entry struct{ Msg, Level, RequestID string }
			if err := json.Unmarshal(line, &entry); err != nil || entry.Level == "" {
				t.Errorf("%s logged a line that is not structured: %s", name, line)
			}
			for _, secret := range append([]string{s.admin, s.agent, channeltest.Token}, s.secrets...) {
				if bytes.Contains(line, []byte(secret)) {
					t.Errorf("%s logged a secret: %s", name, line)
				}
			}
			if alarm.Pattern == fmt.Sprintf(`{ $.msg = %q }`, entry.Msg) && entry.RequestID != "" {
				counted++
			}
		}
	}
	if counted != 1 {
		t.Errorf("%d lines with a request id match %s, want 1", counted, alarm.Pattern)
	}
}

func (s *story) grantsAreUsed(t *testing.T) {
	// Lambda itself reads the stream. Old files are deleted after an hour, which no test waits for.
	// Retention reads a file only to save it for a backup that is under way.
	unseen := regexp.MustCompile(`^Wake dynamodb:(DescribeStream|GetRecords|GetShardIterator|ListStreams)$|^(Indexer|Catalog) s3:DeleteObject$|^Retention s3:GetObject$`)
	// These come as a set, of which one day's story need not use all in each function.
	shared := regexp.MustCompile(`^dynamodb:(DeleteItem|ConditionCheckItem)$|^s3:ListBucket$|^ssm:(Get|Put)Parameter$`)
	for name, f := range s.functions {
		for _, granted := range policyOf(s.template, f.Function).Statement {
			for _, action := range granted.Action {
				users := s.callers(allowing(action, granted.Resource...))
				if !slices.Contains(users, name) && !unseen.MatchString(name+" "+action) && (len(users) == 0 || !shared.MatchString(action)) {
					t.Errorf("%s may %s on %v, and never did", name, action, granted.Resource)
				}
			}
		}
	}
}

func (s *story) forbiddenCall(t *testing.T) {
	asMCP := s3.New(awstest.Config(s.functions["Mcp"].endpoint), s.Bucket)
	err := asMCP.Put(t.Context(), minilm.File.Key(), strings.NewReader("not a model"))
	if denied := s.takeDenied(); err == nil || len(denied) != 1 || !strings.HasPrefix(denied[0], "Mcp may not s3:PutObject") {
		t.Errorf("got %v, and the refusals %q", err, denied)
	}
}

func (s *story) badSettings(t *testing.T) {
	for _, c := range []struct{ function, setting, want string }{
		{"Mcp", "PERCH_TABLE=", "PERCH_TABLE is not set"},
		{"Api", "PERCH_BUCKET=", "PERCH_BUCKET is not set"},
		{"Dashboard", "PERCH_PUBLIC_URL=", "PERCH_PUBLIC_URL is not set"},
		{"Silence", "AWS_REGION=", "AWS_REGION is not set"},
		{"Alerts", "PERCH_RETENTION_DAYS=soon", ""},
		{"Indexer", "PERCH_EMBEDDER=magic", ""},
		{"Catalog", "PERCH_ALLOW_HOSTS=10.0.0.0/99", ""},
		{"Migration", "PERCH_SEALING_KEY=secret", "PERCH_SEALING_KEY has 6 characters"},
		{"Wake", "PERCH_STACK=", "PERCH_STACK is not set"},
	} {
		f := s.functions[c.function]
		cmd := exec.Command(f.bootstrap)
		cmd.Env = append(f.environment(), c.setting)
		var log strings.Builder
		cmd.Stderr = &log
		if err := cmd.Run(); err == nil {
			t.Errorf("%s started with %s", c.function, c.setting)
		}
		name, _, _ := strings.Cut(c.setting, "=")
		says(t, log.String(), `"cannot start"`, cmp.Or(c.want, name))
	}
}

func (s *story) bedrock(t *testing.T) {
	c := newCloud(t, s.built, map[string]string{"Embedder": "bedrock", "RegistryUrl": s.registry.URL})
	p := &apptest.Perch{T: t, URL: c.url}
	key := strings.TrimSpace(s.user.Run("keys", "create", "--stack", c.Name, "--quiet").Expect(0).Stdout)
	p.Do(key, "POST /embeddings/index", `{"source_type":"doc","source_name":"pets","content":"Dogs are welcome."}`).Expect(200)
	p.Do(key, "GET /embeddings/search?q=animals", nil).Expect(200, "Dogs")
	if got := c.callers(allowing("bedrock:InvokeModel", "*")); !slices.Contains(got, "Api") {
		t.Errorf("%v called Bedrock", got)
	}
}
