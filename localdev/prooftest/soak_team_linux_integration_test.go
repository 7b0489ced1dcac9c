//go:build integration && linux

package prooftest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/sync/errgroup"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/api/otlp/otlptest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/knowledge"
	"perch/shared/knowledge/knowledgetest"
	"perch/web/webtest"
)

// team is the part of the soak that has people in it: Ana, her agents, an admin, and guests who come and go.
// Each of its steps checks what it gets, and ends the benchmark if that is wrong.
type team struct {
	b *testing.B
	// perch has the address of the real program and an admin's key, and no App.
	perch *apptest.Perch
	ana   *webtest.Person
	// token is that of Ana's agents.
	token    *oauth2.Token
	upstream *upstreamtest.Protected
	spans    *otlptest.Load
	pdf      []byte

	// These belong to the round under way. run is the id of Ana's coding session, and coder that of its agent.
	round      int
	run, coder string
	session    apptest.Session
}

// signInEvery is a number of rounds that keeps the team within the limit on sign-ins from one address.
const signInEvery = 5

func newTeam(b *testing.B, server config.Daemon, webhook string) *team {
	t := &team{
		b: b, perch: &apptest.Perch{T: b, URL: server.URL, Admin: server.AdminKey},
		upstream: upstreamtest.NewProtected(b), spans: otlptest.NewLoad(1),
		pdf: apptest.Must(os.ReadFile("../../shared/knowledge/extract/testdata/libreoffice.pdf")),
	}
	// The key that a local Perch keeps for its commands cannot approve.
	t.perch.Admin = apptest.Decode[rest.CreatedKey](t.asAdmin("POST /keys", rest.KeyOrder{Label: "lead", Role: access.Admin})).Secret
	t.asAdmin("PUT /telemetry", `{"keep_content":true}`)
	t.asAdmin("POST /servers", gateway.NewServer{Name: "ops", URL: upstreamtest.NewMock(b, "measure", "deploy").URL})
	t.asAdmin("PUT /gateway/policy/servers", `{"server":"ops","ask":["deploy"]}`)
	t.asAdmin("POST /servers", gateway.NewServer{Name: "diary", URL: t.upstream.URL})
	for _, budget := range []alert.Fields{
		{Name: new("each run"), AgentPattern: new("spender"), MaxCostUSD: new(1.0), StopRun: new(true)},
		{Name: new("each person"), Period: new("day"), Each: new("person"), MaxCostUSD: new(20.0)},
	} {
		budget.Condition, budget.Channel, budget.URL = new("budget_exceeded"), new("generic"), &webhook
		t.asAdmin("POST /alerts", budget)
	}
	t.ana, t.token = t.join("ana@example.com")
	t.upstream.SignInAs("ana")
	t.ana.Connect("diary")
	return t
}

// work is one round, in which the team uses each feature.
func (t *team) work(round int) {
	t.round, t.run = round, "session-"+word(round)
	if round%signInEvery == 0 {
		t.hostGuest()
		t.renewTokens()
	}
	t.sendHookBatch(v1.Report{Kind: fleet.KindStatus, State: fleet.Running})
	t.session = t.perch.Connect(t.token.AccessToken, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"coder"}, "X-Perch-Run": {t.run}}})
	t.callTools()
	t.askAna()
	t.approveHeldCall()
	t.sendMessage()
	t.meetKnownError()
	must(t.b, t.session.Close())
	t.sendHookBatch(v1.Report{Kind: fleet.KindStatus, State: fleet.Completed, Control: v1.Control{End: true}})

	t.stopParallelRuns()
	t.passBudget()
	t.exportSpans()
	t.uploadFiles()
	t.readAsAdmin()
	t.browse()
}

func (t *team) do(key, request string, body any, headers ...string) apptest.Reply {
	t.b.Helper()
	reply := t.perch.Do(key, request, body, headers...)
	if reply.Status >= http.StatusMultipleChoices {
		t.b.Fatalf("%s: %d %.500s", request, reply.Status, reply.Body)
	}
	return reply
}

func (t *team) asAdmin(request string, body any) apptest.Reply {
	t.b.Helper()
	return t.do(t.perch.Admin, request, body)
}

func (t *team) asAgent(request string, body any, headers ...string) apptest.Reply {
	t.b.Helper()
	return t.do(t.token.AccessToken, request, body, headers...)
}

// open opens a page as Ana.
func (t *team) open(path string) webtest.Page {
	t.b.Helper()
	page := t.ana.Open(path)
	if page.Status != http.StatusOK || page.URL.Path == "/login" {
		t.b.Fatalf("%s: status %d at %s", path, page.Status, page.URL)
	}
	return page
}

// join invites a member, who accepts, and allows a client as for `perch login`.
func (t *team) join(email string) (*webtest.Person, *oauth2.Token) {
	invited := apptest.Decode[rest.InvitedPerson](t.asAdmin("POST /people", rest.PersonOrder{Email: email}))
	person := webtest.Visitor(t.b, t.perch.URL).Join(invited.InvitationURL)
	person.StopBefore("/callback")
	endpoints, verifier := client.New(t.perch.URL, "").OAuth(), oauth2.GenerateVerifier()
	endpoints.RedirectURL = t.perch.URL + "/callback"
	allowed := person.Allow(endpoints.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier)))
	code := apptest.Must(url.Parse(allowed.Header.Get("Location"))).Query().Get("code")
	token, err := endpoints.Exchange(t.b.Context(), code, oauth2.VerifierOption(verifier))
	must(t.b, err)
	return person, token
}

func (t *team) hostGuest() {
	email := word(t.round) + "@example.com"
	_, token := t.join(email)
	t.do(token.AccessToken, "GET /me", nil).Expect(http.StatusOK, email)
	t.do(token.AccessToken, "POST /status", v1.Report{Agent: "guest", RunID: t.run, State: fleet.Completed})
	t.asAdmin("DELETE /people/"+email, nil)
}

// renewTokens refreshes the token of Ana's agents, and makes Perch refresh that of her account.
func (t *team) renewTokens() {
	source := client.New(t.perch.URL, "").OAuth().TokenSource(t.b.Context(), &oauth2.Token{RefreshToken: t.token.RefreshToken})
	token, err := source.Token()
	must(t.b, err)
	t.token = token
	t.upstream.ExpireTokens()
}

// sendHookBatch asks as a hook does before a call, and sends nine calls and a last report as its sender does.
func (t *team) sendHookBatch(last v1.Report) {
	t.asAgent("GET "+v1.PeekMessagesPath("coder", t.run), nil)
	var batch []v1.Report
	for n := range 9 {
		batch = append(batch, v1.Report{
			Kind: fleet.KindToolCall, ToolCall: v1.ToolCall{Name: "Read", Input: new(fmt.Sprintf("%s/%s.go", last.State, word(n)))},
			Usage: v1.Usage{Model: "gpt-4o", InputTokens: 1000, OutputTokens: 50},
		})
	}
	batch = append(batch, last)
	for n := range batch {
		r := &batch[n]
		r.Agent, r.RunID, r.IdempotencyKey = "coder", t.run, fmt.Sprint(t.run, last.State, n)
		r.Origin = v1.Origin{Client: "claude-code", Host: "laptop", Repository: "github.com/acme/shop", Branch: "main"}
		r.Interactive, r.Enforced = new(true), true
	}
	for _, result := range apptest.Decode[v1.ReportResults](t.asAgent("POST /reports", v1.Reports{Reports: batch})).Results {
		if result.Error != "" {
			t.b.Fatal(result.Error)
		}
		t.coder = result.Receipt.AgentID
	}
}

// call calls a tool in Ana's session, and returns its text.
func (t *team) call(tool, args string) string {
	t.b.Helper()
	text, failed := t.session.Try(tool, args)
	if failed {
		t.b.Fatalf("%s: %s", tool, text)
	}
	return text
}

func (t *team) callTools() {
	t.call("list_agents", `{}`)
	t.call("search_embeddings", `{"query":"how deep is the queue"}`)
	for n := range 5 {
		t.call("ops__measure", fmt.Sprintf(`{"n":%d}`, n))
	}
	if said := t.call("diary__whoami", `{}`); !strings.HasPrefix(said, "ana as ana") {
		t.b.Fatalf("the call was not made with Ana's account: %s", said)
	}
}

func (t *team) askAna() {
	asked := apptest.Call[v1.Question](t.session, "ask_person", `{"question":"Which database?","choices":["staging","production"],"wait_seconds":0}`)
	t.open("/inbox")
	t.open(ask.Path(asked.ID)).Submit(ask.Path(asked.ID)+"/answer", "choice", "0").Expect(".notice.ok", "Answered")
	if got := apptest.Call[v1.Question](t.session, "get_answer", map[string]string{"id": asked.ID}); got.Answer == nil || *got.Answer != "staging" {
		t.b.Fatalf("the agent did not get its answer: %+v", got)
	}
}

// approveHeldCall has the admin approve a call while it waits.
func (t *team) approveHeldCall() {
	ctx, admin := t.b.Context(), client.New(t.perch.URL, t.perch.Admin)
	var approver errgroup.Group
	approver.Go(func() error {
		for ; ; time.Sleep(10 * time.Millisecond) {
			pending, err := client.List[v1.Question](ctx, admin, "/questions?status=pending")
			if err != nil {
				return err
			}
			if len(pending) > 0 {
				_, err := client.Post[v1.Question](ctx, admin, "/questions/"+pending[0].ID+"/answer", v1.Answer{Approve: new(true)})
				return err
			}
		}
	})
	text, failed := t.session.Try("ops__deploy", `{"to":"staging"}`)
	if failed {
		t.b.Fatalf("the held call did not run: %s", text)
	}
	must(t.b, approver.Wait())
}

func (t *team) sendMessage() {
	t.asAdmin("POST /agents/"+t.coder+"/messages", rest.NewMessage{RunID: t.run, Text: "Mind the tests"})
	receipt := apptest.Call[v1.Receipt](t.session, "post_status", v1.Report{AgentID: t.coder, RunID: t.run, State: fleet.Running})
	if len(receipt.Messages) != 1 {
		t.b.Fatalf("the run got %d messages, want 1", len(receipt.Messages))
	}
}

// meetKnownError reports an error, says what fixed it, and is told that when it recurs.
func (t *team) meetKnownError() {
	failure := v1.Report{AgentID: t.coder, RunID: t.run, Message: "The table of " + word(t.round%20) + " is locked"}
	t.asAgent("POST /errors", failure)
	var groups []rest.ErrorGroup
	perchtest.Eventually(t.b, "the error's group", func() bool {
		groups = apptest.Get[[]rest.ErrorGroup](t.perch, "/errors/groups?q="+url.QueryEscape(failure.Message))
		return len(groups) > 0
	})
	fix := "Unlock it, as in " + t.run
	t.asAdmin("PATCH /errors/groups/"+groups[0].Fingerprint, rest.Resolution{Fix: &fix})
	t.asAgent("POST /errors", failure).Expect(http.StatusOK, `"known_fix"`)
	t.open("/errors/"+groups[0].Fingerprint).Expect("main", fix)
}

// stopParallelRuns starts runs of one agent at once, stops them all, and has each say that it has stopped.
func (t *team) stopParallelRuns() {
	agent := client.New(t.perch.URL, t.token.AccessToken)
	sayInEach := func(state fleet.State) []v1.Receipt {
		receipts := make([]v1.Receipt, 8)
		var runs errgroup.Group
		for n := range receipts {
			runs.Go(func() (err error) {
				receipts[n], err = client.Post[v1.Receipt](t.b.Context(), agent, "/status", v1.Report{Agent: "pool", RunID: t.run + word(n), State: state})
				return err
			})
		}
		must(t.b, runs.Wait())
		return receipts
	}
	t.asAdmin("POST /agents/"+sayInEach(fleet.Starting)[0].AgentID+"/stop", rest.StopOrder{Reason: "Enough"})
	if slices.ContainsFunc(sayInEach(fleet.Running), func(r v1.Receipt) bool { return !r.StopRequested }) {
		t.b.Fatal("a run was not told of its stop")
	}
	sayInEach(fleet.Stopped)
}

func (t *team) passBudget() {
	t.asAgent("POST /status", v1.Report{Agent: "spender", RunID: t.run, State: fleet.Running, Usage: v1.Usage{CostUSD: 1.5}})
	perchtest.Eventually(t.b, "the budget's stop", func() bool {
		return apptest.Decode[v1.Signal](t.asAgent("GET "+v1.StopSignalPath("spender", t.run), nil)).StopInForce
	})
	t.asAgent("POST /status", v1.Report{Agent: "spender", RunID: t.run, State: fleet.Stopped})
}

// exportSpans sends a trace in two exports, and reads it back.
func (t *team) exportSpans() {
	const length = 40
	spans := t.spans.Trace(length, time.Now())
	for part := range slices.Chunk(spans, length/2) {
		if reply := t.asAgent("POST //v1/traces", otlptest.Protobuf(part), "Content-Type", "application/x-protobuf"); len(reply.Body) > 0 {
			t.b.Fatalf("some spans were refused: %q", reply.Body)
		}
	}
	agent := "/agents/" + apptest.Decode[v1.Registered](t.asAgent("POST /agents/register", v1.Registration{Name: otlptest.Service})).ID
	run := fmt.Sprintf("?run_id=%x", spans[0].GetTraceId())
	if stored := apptest.Get[[]json.RawMessage](t.perch, agent+"/spans"+run); len(stored) != length {
		t.b.Fatalf("the run has %d spans, want %d", len(stored), length)
	}
	t.open(agent + "/run" + run)
}

// uploadFiles replaces a PDF in one request, and a Word file in parts.
func (t *team) uploadFiles() {
	const binary = "application/octet-stream"
	// A comment after its end makes it another file, which must be read again.
	pdf := fmt.Appendf(slices.Clone(t.pdf), "%% %s\n", t.run)
	t.awaitIndexed(t.asAgent("POST /embeddings/files?source_name=handbook.pdf", pdf, "Content-Type", binary))

	file := knowledgetest.Word("Minutes of "+t.run, 100<<10)
	order := rest.UploadOrder{File: knowledge.File{Ref: knowledge.Ref{Type: "doc", Name: "minutes.docx"}}, Bytes: len(file)}
	upload := "/embeddings/uploads/" + apptest.Decode[knowledge.Upload](t.asAgent("POST /embeddings/uploads", order)).ID
	t.asAgent("PUT "+upload+"/parts/0", file, "Content-Type", binary)
	t.awaitIndexed(t.asAgent("POST "+upload+"/finish", nil))
}

func (t *team) awaitIndexed(reply apptest.Reply) {
	upload := apptest.Decode[knowledge.Upload](reply)
	if !upload.Final() {
		upload = apptest.Decode[knowledge.Upload](t.asAgent("GET /embeddings/uploads/"+upload.ID+"?wait_seconds=20", nil))
	}
	if upload.Status != knowledge.StatusIndexed || upload.Chunks == 0 {
		t.b.Fatalf("a file was not indexed: %+v", upload)
	}
}

// readAsAdmin scrapes the metrics, exports the settings and the usage, and reads the lists of the team.
func (t *team) readAsAdmin() {
	for path, want := range map[string]string{
		"/metrics": "perch_", "/configuration": "each person", "/spend.csv?by=person": "person", "/budgets": "each person",
		"/runs?owner=ana@example.com": "ana@example.com", "/people": "@example.com", "/grants": "@example.com", "/audit": "lead",
	} {
		t.asAdmin("GET "+path, nil).Expect(http.StatusOK, want)
	}
}

// browse opens the pages that the other steps do not.
func (t *team) browse() {
	agent := "/agents/" + t.coder
	for _, path := range []string{
		"/", agent, agent + "/run?run_id=" + t.run, "/activity", "/errors", "/charts", "/usage", "/alerts", "/alerts/history",
		"/knowledge", "/search?q=queue", "/servers/ops", "/gateway/policy", "/accounts", "/me",
	} {
		t.open(path)
	}
}
