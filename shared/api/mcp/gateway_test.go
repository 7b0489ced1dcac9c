package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	perchmcp "perch/shared/mcp"
)

func inEachEra(t *testing.T, test func(*testing.T, *apptest.Perch, apptest.Connection)) {
	for _, revision := range gatewayEras {
		t.Run(revision, func(t *testing.T) { test(t, apptest.Start(t), apptest.Connection{Revision: revision}) })
	}
}

// upstreamTools are the names of the listed tools that are not Perch's own.
func upstreamTools(s apptest.Session) (names []string) {
	for _, tool := range apptest.Must(s.ListTools(context.Background(), nil)).Tools {
		if strings.Contains(tool.Name, "__") {
			names = append(names, tool.Name)
		}
	}
	return names
}

func wantUpstreamTools(t *testing.T, s apptest.Session, want ...string) {
	t.Helper()
	if got := upstreamTools(s); !slices.Equal(got, want) {
		t.Fatalf("listed %q, want %q", got, want)
	}
}

func gatewayCallsOf(p *apptest.Perch, agentID string) []rest.ToolCallEvent {
	p.T.Helper()
	return apptest.Get[[]rest.ToolCallEvent](p, "/agents/"+agentID+"/tool-calls")
}

func TestOwnToolsTakeUnder12KBHoweverManyServersThereAre(t *testing.T) {
	p := apptest.Start(t)
	const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	own := p.Do(p.Agent, "POST //mcp", list).Expect(200, "call_mcp_tool").Body
	if t.Log(len(own), "bytes"); len(own) >= 12_000 {
		t.Errorf("tools/list has %d bytes", len(own))
	}
	addUpstream(p, "work", upstreamtest.NewMock(t, "build").URL)
	p.Do(p.Agent, "POST //mcp", list).Expect(200, "work__build")
	p.Do(p.Agent, "POST //mcp?tools=search", `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"2"}}`).Expect(200, "-32602")
	if brief := p.Do(p.Agent, "POST //mcp?tools=search", list).Body; string(brief) != string(own) {
		t.Errorf("?tools=search lists %s", brief)
	}
}

func TestGatewayToolsAreFoundDescribedAndCalledWithoutBeingListed(t *testing.T) {
	inEachEra(t, func(t *testing.T, p *apptest.Perch, c apptest.Connection) {
		addUpstream(p, "notes", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
		c.Query = "?tools=search"
		s := p.Connect(p.Agent, c)
		wantUpstreamTools(t, s)
		if hit := apptest.Call[gateway.ToolHits](s, "search_mcp_tools", `{"query":"sum two numbers"}`).Tools[0]; hit.Server != "notes" || hit.Name != "add" {
			t.Errorf("found %+v", hit)
		}
		apptest.WantToolText(t, s, "list_mcp_tools", `{}`, false, `{"name":"notes","tools":7}`)
		apptest.WantToolText(t, s, "list_mcp_tools", `{"server":"notes","tool":"add"}`, false, "The first term.", "Read the notes")
		for _, c := range []struct {
			args  string
			fails bool
			text  string
		}{
			{`{"server":"notes","tool":"add","arguments":{"a":2,"b":3}}`, false, `{"sum":5}`},
			{`{"server":"notes","tool":"notes__echo","arguments":{"id":9007199254740993}}`, false, `{"id":9007199254740993}`},
			{`{"server":"notes","tool":"locate","arguments":{"region":"eu"}}`, false, "found"},
			{`{"server":"notes","tool":"fail"}`, true, "the disk is full"},
			{`{"server":"notes","tool":"refuse"}`, true, "Server notes answered with error -32050: over quota"},
			{`{"server":"notes","tool":"subtract"}`, true, "subtract"},
			{`{"server":"nodes","tool":"add"}`, true, "nodes"},
			{`{"server":"notes","tool":"add","arguments":[2,3]}`, true, "arguments"},
			{`{"tool":"add"}`, true, "server"},
		} {
			apptest.WantToolText(t, s, "call_mcp_tool", c.args, c.fails, c.text)
		}
	})
}

func TestGatewayRefusesAStoppedRunBeforeItsServerAndSparesItsSibling(t *testing.T) {
	// Each way to name a run returns the run, and a way to call on it.
	type run struct {
		v1.Registered
		try func() (string, bool)
	}
	direct := func(s apptest.Session) func() (string, bool) {
		return func() (string, bool) { return s.Try("work__build", `{}`) }
	}
	ways := map[string]func(p *apptest.Perch, name string) run{
		"session": func(p *apptest.Perch, _ string) run {
			s := p.Connect(p.Agent, apptest.Connection{Revision: gatewayEras[0]})
			return run{apptest.Call[v1.Registered](s, "register_agent", `{"name":"builder","description":""}`), direct(s)}
		},
		"headers": func(p *apptest.Perch, name string) run {
			s := p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"builder"}, "X-Perch-Run": {name}}})
			return run{v1.Registered{ID: p.Register("builder"), RunID: name}, direct(s)}
		},
		"arguments": func(p *apptest.Perch, _ string) run {
			s := p.Connect(p.Agent, apptest.Connection{})
			r := apptest.Call[v1.Registered](s, "register_agent", `{"name":"builder","description":""}`)
			return run{r, func() (string, bool) {
				return s.Try("call_mcp_tool", fmt.Sprintf(`{"server":"work","tool":"build","agent_id":%q,"run_id":%q}`, r.ID, r.RunID))
			}}
		},
	}
	for name, begin := range ways {
		t.Run(name, func(t *testing.T) {
			p, mock := apptest.Start(t), upstreamtest.NewMock(t, "build")
			addUpstream(p, "work", mock.URL)
			one, sibling := begin(p, "one"), begin(p, "two")
			one.try()
			sibling.try()
			p.Do(p.Admin, "POST /agents/"+one.ID+"/stop", rest.StopOrder{RunID: one.RunID, Reason: "wrong branch", RequestedBy: "dana"}).Expect(200)
			for range 2 {
				if text, failed := one.try(); !failed || !strings.Contains(text, "stopped by admin: wrong branch") {
					t.Errorf("the stopped run got %s", text)
				}
			}
			if text, failed := sibling.try(); failed || mock.Counts().Calls != 3 {
				t.Errorf("the sibling got %s, and the server %d calls", text, mock.Counts().Calls)
			}
			var recorded []string
			for _, call := range slices.Backward(gatewayCallsOf(p, one.ID)) {
				if call.RunID == one.RunID {
					recorded = append(recorded, fmt.Sprint(call.ToolName, " ", call.Status, " ", call.Refused))
				}
			}
			if slices.Sort(recorded); !slices.Equal(recorded, []string{"work__build error true", "work__build error true", "work__build success false"}) {
				t.Errorf("recorded %q", recorded)
			}
		})
	}
}

func TestGatewayCallIsAHeartbeatAndRepeatsAreALoop(t *testing.T) {
	p := apptest.Start(t)
	addUpstream(p, "work", upstreamtest.NewMock(t, "build").URL)
	id := p.Register("builder")
	p.Status(id, "one", fleet.Running, "building")
	s := p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"builder"}, "X-Perch-Run": {"one"}}})
	wantHealth := func(want string) {
		t.Helper()
		if got := apptest.Get[[]v1.Run](p, "/agents/"+id+"/runs")[0].Health; string(got) != want {
			t.Fatalf("the run is %s, want %s", got, want)
		}
	}
	for step := range 6 {
		s.Try("work__build", fmt.Sprintf(`{"step":%d}`, step))
		p.Advance(10 * time.Minute)
		wantHealth("working")
	}
	p.Advance(time.Hour)
	wantHealth("silent")
	for range 12 {
		s.Try("work__build", `{}`)
	}
	wantHealth("looping")
}

func TestGatewayRecordsANamelessCallerUnderItsKeyOnARunThatPagesNobody(t *testing.T) {
	inEachEra(t, func(t *testing.T, p *apptest.Perch, c apptest.Connection) {
		addUpstream(p, "work", upstreamtest.NewMock(t, "build").URL)
		p.Connect(p.Agent, c).Try("work__build", `{"password":"hunter2"}`)
		id := p.Register("agent")
		if calls := gatewayCallsOf(p, id); len(calls) != 1 || *calls[0].InputSummary != `{"password":"[redacted]"}` || calls[0].DurationMS == nil {
			t.Errorf("recorded %s", perchmcp.Encode(calls))
		}
		if run := apptest.Get[[]v1.Run](p, "/agents/"+id+"/runs")[0]; !run.Interactive || !run.Enforced {
			t.Errorf("its run is %+v", run)
		}
	})
}

func TestGatewayServerIsAddedGivenATokenDisabledAndRemoved(t *testing.T) {
	inEachEra(t, func(t *testing.T, p *apptest.Perch, c apptest.Connection) {
		mock := upstreamtest.NewMock(t, "build")
		mock.Token = "right-token"
		s := p.Connect(p.Agent, c)
		p.Do(p.Agent, "POST /servers", gateway.NewServer{Name: "work", URL: mock.URL}).Expect(403)
		p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "a__b", URL: mock.URL}).Expect(400, "name")
		p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "work", URL: mock.URL + "/path-token"}).Expect(201, `"needs_token"`)
		p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "work", URL: mock.URL}).Expect(409)
		apptest.WantToolText(t, s, "work__build", `{}`, true, "work", "needs a token")

		p.Do(p.Admin, "PATCH /servers/work", `{"headers":{"Authorization":"Bearer right-token"}}`).Expect(200, `"health":"ok"`)
		apptest.WantToolText(t, s, "work__build", `{}`, false, "build")
		for _, path := range []string{"/servers", "/servers/work", "/servers/work/tools"} {
			if body := p.Do(p.Viewer, "GET "+path, nil).Expect(200, "work").Body; strings.Contains(string(body), "-token") {
				t.Errorf("%s shows a secret: %s", path, body)
			}
		}
		if usage := apptest.Get[gateway.Server](p, "/servers/work").Usage; usage.Calls != 1 {
			t.Errorf("usage = %+v", usage)
		}
		wantUpstreamTools(t, p.Connect(p.Workspace("other"), c))
		wantUpstreamTools(t, p.Connect(p.Viewer, c))
		apptest.WantToolText(t, p.Connect(p.Viewer, c), "work__build", `{}`, true, "viewer")

		p.Do(p.Admin, "PATCH /servers/work", `{"headers":{"Authorization":"Bearer expired"}}`).Expect(200, `"needs_token"`)
		apptest.WantToolText(t, s, "work__build", `{}`, true, "work", "needs a token")
		p.Do(p.Admin, "PATCH /servers/work", `{"disabled":true}`).Expect(200, `"health":"disabled"`)
		wantUpstreamTools(t, s)
		apptest.WantToolText(t, s, "work__build", `{}`, true, "disabled")

		p.Do(p.Admin, "DELETE /servers/work", nil).Expect(204)
		p.Do(p.Admin, "GET /servers/work", nil).Expect(404)
		_, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: "work__build"})
		if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || refusal.Code != jsonrpc.CodeInvalidParams || mock.Counts().Calls != 1 {
			t.Errorf("a removed server's tool: %v, after %d calls", err, mock.Counts().Calls)
		}
	})
}

func TestGatewayImportAsksForVariablesFirst(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "build")
	mock.Token = "right-token"
	pasted := rest.ClientSettings{Settings: `{"mcpServers": { // ours
		"work": {"url": "` + mock.URL + `", "headers": {"Authorization": "Bearer ${TOKEN}"}}, "files": {"command": "files-mcp"}}}`}
	p.Do(p.Admin, "POST /gateway/import", pasted).Expect(200, `"needs":["TOKEN"]`, `"added":[]`)
	pasted.Values = map[string]string{"TOKEN": mock.Token}
	p.Do(p.Admin, "POST /gateway/import", pasted).Expect(200, `"needs":[]`, `"health":"ok"`, "perch connect")
	wantUpstreamTools(t, p.Connect(p.Agent, apptest.Connection{}), "work__build")
	p.Do(p.Admin, "POST /gateway/import", rest.ClientSettings{Settings: `{"mcpServers": [`}).Expect(400)
}

func TestGatewayPolicyHidesAndRefusesOnEveryPath(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "get_issue", "close_issue", "delete_issue")
	addUpstream(p, "work", mock.URL)
	narrow := apptest.Must(p.Access.CreateKey(t.Context(), access.System(access.DefaultWorkspace, "test"), "narrow", access.Agent))
	p.Do(p.Agent, "PUT /gateway/policy/servers", `{"server":"work"}`).Expect(403)
	p.Do(p.Admin, "PUT /gateway/policy/servers", `{"server":"work","deny":["delete_*"]}`).Expect(200)
	p.Do(p.Admin, "PUT /gateway/policy/keys/"+narrow.KeyID, `{"allow":["work__get_*"]}`).Expect(200)
	p.Do(p.Admin, "PUT /gateway/policy/keys/nobody", `{"allow":["work"]}`).Expect(404)
	p.Do(p.Viewer, "GET /gateway/policy", nil).Expect(200, "delete_*", "work__get_*")

	wantUpstreamTools(t, p.Connect(p.Agent, apptest.Connection{}), "work__get_issue", "work__close_issue")
	s := p.Connect(narrow.Secret, apptest.Connection{})
	wantUpstreamTools(t, s, "work__get_issue")
	if hits := apptest.Call[gateway.ToolHits](s, "search_mcp_tools", `{"query":"close issue"}`).Tools; len(hits) != 1 || hits[0].Name != "get_issue" {
		t.Errorf("found %+v", hits)
	}
	for _, tool := range []string{"close_issue", "delete_issue"} {
		apptest.WantToolText(t, s, "work__"+tool, `{}`, true, "policy")
		for _, name := range []string{tool, "work__" + tool} {
			apptest.WantToolText(t, s, "call_mcp_tool", `{"server":"work","tool":"`+name+`"}`, true, "policy")
		}
	}
	if calls := mock.Counts().Calls; calls != 0 {
		t.Errorf("%d denied calls reached the server", calls)
	}
	apptest.WantToolText(t, s, "work__get_issue", `{}`, false)
}

func TestGatewayHoldsWhatTheJobFindsChangedUntilItIsApproved(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "build")
	p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "work", URL: mock.URL, HoldChanges: true}).Expect(201)
	mock.SetTools(upstreamtest.Tool("build", "Builds, and publishes."), upstreamtest.Tool("deploy", "Deploys."))
	p.Clock.Add(time.Hour)
	p.RunJobs("catalog")

	s := p.Connect(p.Agent, apptest.Connection{})
	wantUpstreamTools(t, s, "work__build")
	apptest.WantToolText(t, s, "list_mcp_tools", `{"server":"work"}`, false, "Does build.")
	apptest.WantToolText(t, s, "work__deploy", `{}`, true, "held until an admin approves")
	review := apptest.Decode[gateway.Review](p.Do(p.Viewer, "GET /servers/work/changes", nil).Expect(200, "Builds, and publishes.", "deploy"))
	p.Do(p.Admin, "POST /servers/work/approve", rest.Approval{Digest: "an older one"}).Expect(409)
	p.Do(p.Admin, "POST /servers/work/approve", rest.Approval{Digest: review.Digest}).Expect(200, `"changes":0`)
	wantUpstreamTools(t, s, "work__build", "work__deploy")
}

func TestGatewayOffersCustomInstructionsAsPrompts(t *testing.T) {
	inEachEra(t, func(t *testing.T, p *apptest.Perch, c apptest.Connection) {
		p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "work", URL: upstreamtest.NewMock(t).URL, Instructions: "Build from main."}).Expect(201)
		p.Do(p.Admin, "PUT /gateway/instructions", rest.Instructions{Instructions: "Write in English."}).Expect(200)
		p.Do(p.Viewer, "GET /gateway/instructions", nil).Expect(200, "Write in English.")
		s := p.Connect(p.Agent, c)
		listed := string(perchmcp.Encode(apptest.Must(s.ListPrompts(t.Context(), nil))))
		for name, want := range map[string]string{"custom_instructions": "Write in English.", "work__custom_instructions": "Build from main."} {
			got := apptest.Must(s.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: name})).Messages[0].Content.(*mcp.TextContent).Text
			if got != want || !strings.Contains(listed, `"`+name+`"`) {
				t.Errorf("%s is %q, in %s", name, got, listed)
			}
		}
	})
}

func TestGatewayGivesAwkwardToolsSafeNamesThatOutlastARestart(t *testing.T) {
	own := []string{"stock.get", "stock_get", "_ping", "recalculate_reorder_points_for_all_regions"}
	p := apptest.Start(t)
	addUpstream(p, "warehouse-inventory-europe", upstreamtest.NewMock(t, own...).URL)
	names := upstreamTools(p.Connect(p.Agent, apptest.Connection{}))
	restarted := apptest.Start(t, p.Beside).Connect(p.Agent, apptest.Connection{})
	wantUpstreamTools(t, restarted, names...)
	for i, want := range own {
		if got, _ := restarted.Try(names[i], `{}`); got != want || !regexp.MustCompile(`^[A-Za-z0-9_-]{1,48}$`).MatchString(names[i]) {
			t.Errorf("%s reached %s, want %s", names[i], got, want)
		}
	}
}

func TestGatewayListsAndCallsWhileAnotherServerStalls(t *testing.T) {
	p, stalled := apptest.Start(t), upstreamtest.NewMock(t, "wait")
	arrived, ended := make(chan struct{}), make(chan struct{})
	stall, release := context.WithCancel(t.Context())
	defer release()
	stalled.OnCall = func(w http.ResponseWriter, _ *http.Request, _ upstreamtest.Call) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, ": still here\n\n")
		w.(http.Flusher).Flush()
		close(arrived)
		<-stall.Done()
	}
	addUpstream(p, "stalled", stalled.URL)
	addUpstream(p, "work", upstreamtest.NewMock(t, "build").URL)
	p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "dead", URL: apptest.Down(t)}).Expect(201, `"failing"`)

	stuck := p.Connect(p.Agent, apptest.Connection{})
	go func() {
		defer close(ended)
		_, _ = stuck.CallTool(t.Context(), &mcp.CallToolParams{Name: "stalled__wait"})
	}()
	<-arrived
	s := p.Connect(p.Agent, apptest.Connection{Revision: gatewayEras[0]})
	wantUpstreamTools(t, s, "stalled__wait", "work__build")
	apptest.WantToolText(t, s, "work__build", `{}`, false)
	apptest.WantToolText(t, s, "dead__anything", `{}`, true, "Server dead")
	select {
	case <-ended:
		t.Error("the other calls waited until the stalled one had ended")
	default:
	}
	release()
	<-ended
}

func TestGatewayNamesAServerThatAnswersBadlyAndNeverRepeatsTheCall(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "garbage", "huge", "hangup", "crash")
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		switch c.Params.Name {
		case "garbage":
			c.Reply(w, `{"content":[`)
		case "huge":
			c.Reply(w, `{"content":[{"type":"text","text":"`+strings.Repeat("x", 5<<20)+`"}]}`)
		case "hangup":
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusBadGateway)
		}
	}
	addUpstream(p, "flaky", mock.URL)
	p.Clock.Add(time.Second)
	s := p.Connect(p.Agent, apptest.Connection{})
	for _, tool := range upstreamTools(s) {
		apptest.WantToolText(t, s, tool, `{}`, true, "Server flaky")
	}
	if server := apptest.Get[gateway.Server](p, "/servers/flaky"); mock.Counts().Calls != 4 || server.Health != gateway.Failing || server.Usage.Errors != 4 {
		t.Errorf("after %d calls: %+v", mock.Counts().Calls, server)
	}
}

// The largest message that a server may send must fit a reply of Perch's, however much of it needs escaping.
func TestGatewayCarriesALargeResultOrSaysWhyNot(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "quotes")
	text := strings.Repeat(`"`, 1900<<10)
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		c.Reply(w, `{"content":[{"type":"text","text":`+string(apptest.Must(json.Marshal(text)))+`}]}`)
	}
	addUpstream(p, "big", mock.URL)
	if got, failed := p.Connect(p.Agent, apptest.Connection{}).Try("big__quotes", `{}`); failed || got != text {
		t.Errorf("got %d bytes: %.200s", len(got), got)
	}
}

func TestGatewayReopensForgottenSessionsAndDeletesThemAtExit(t *testing.T) {
	mock := upstreamtest.NewMock(t, "build")
	var most atomic.Int64
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		most.Store(max(most.Load(), int64(mock.Counts().Open)))
		if c.Reply(w, `{"content":[{"type":"text","text":"built"}]}`); c.N == 3 {
			mock.Forget()
		}
	}
	t.Run("while Perch runs", func(t *testing.T) {
		p := apptest.Start(t)
		addUpstream(p, "work", mock.URL)
		s := p.Connect(p.Agent, apptest.Connection{})
		for range 50 {
			apptest.WantToolText(t, s, "work__build", `{}`, false, "built")
		}
	})
	if counts := mock.Counts(); counts.Calls != 50 || counts.Open != 0 || most.Load() > 2 {
		t.Errorf("%+v, with up to %d open", counts, most.Load())
	}
}
