package connector_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/perchtest"
	"perch/localdev/server/daemon"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
)

func (r rig) addUpstream(name, address string) {
	r.perch.Do(r.perch.Admin, "POST /servers", fmt.Sprintf(`{"name":%q,"url":%q}`, name, address)).Expect(201)
}

func TestClientSeesWhatItWouldSeeOverHTTP(t *testing.T) {
	r := newRig(t)
	r.addUpstream("team", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	r.Settings("tools: {files: false, documents: false, evaluate: false, workflows: false, logging: false}")
	seen := func(s *mcp.ClientSession) (all []string) {
		note := func(result any, err error) {
			all = append(all, fmt.Sprint(string(must(json.Marshal(result))), err))
		}
		ctx := t.Context()
		note(s.ListTools(ctx, nil))
		note(s.ListPrompts(ctx, nil))
		note(s.ListResources(ctx, nil))
		note(s.ListResourceTemplates(ctx, nil))
		note(s.GetPrompt(ctx, &mcp.GetPromptParams{Name: "team__greet", Arguments: map[string]string{"who": "Ann"}}))
		note(s.ReadResource(ctx, &mcp.ReadResourceParams{URI: "notes://days/monday"}))
		for _, call := range [][2]string{{"add", `{"a":1,"b":2}`}, {"picture", `{}`}, {"link", `{}`}, {"fail", `{}`}, {"locate", `{"region":"eu"}`}, {"echo", `{"n":9007199254740993}`}} {
			note(s.CallTool(ctx, &mcp.CallToolParams{Name: "team__" + call[0], Arguments: json.RawMessage(call[1])}))
		}
		return all
	}
	for _, revision := range []string{legacy, modern} {
		s := r.connect(clientOptions{revision: revision})
		direct, bridged := seen(r.perch.Connect(r.perch.Agent, apptest.Connection{Revision: revision}).ClientSession), seen(s.ClientSession)
		for i := range direct {
			equal(t, fmt.Sprint(revision, " answer ", i), bridged[i], direct[i])
		}
		s.ok("team__add", `{"a":1,"b":2}`, `"sum":3`)
		s.refused("team__refuse", `{}`, "over quota")
	}
}

// lossy stands between the connector and the Perch. It passes each tool call
// on, but loses the reply while lose is above zero.
func (r rig) lossy() (lose, sent *atomic.Int32) {
	lose, sent = new(atomic.Int32), new(atomic.Int32)
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(r.perch.URL)))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body := must(io.ReadAll(request.Body))
		request.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("tools/call")) {
			if sent.Add(1); lose.Add(-1) >= 0 {
				proxy.ServeHTTP(httptest.NewRecorder(), request)
				if sent.Load()%2 == 0 {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(http.StatusBadGateway)
				return
			}
		}
		proxy.ServeHTTP(w, request)
	}))
	r.T.Cleanup(front.Close)
	r.Env = append(r.Env, "PERCH_URL="+front.URL)
	return lose, sent
}

func TestRetriesNeverDoubleAReportNorReplayACall(t *testing.T) {
	r := newRig(t)
	mock := upstreamtest.NewMock(t, "pay")
	r.addUpstream("bank", mock.URL)
	lose, sent := r.lossy()
	s := r.connect(clientOptions{})

	lose.Store(1)
	id := decode[v1.Registered](s.ok("register_agent", `{"name":"bot"}`)).ID
	for tool, args := range map[string]string{"post_status": `"state":"running"`, "post_error": `"message":"oops"`, "post_tool_call": `"tool_name":"grep"`} {
		lose.Store(2)
		s.ok(tool, fmt.Sprintf(`{"agent_id":%q,%s}`, id, args))
	}
	equal(t, "events", len(apptest.Get[[]v1.Activity](r.perch, "/agents/"+id+"/activity")), 3)
	equal(t, "runs", len(r.runs("bot")), 1)

	for _, call := range [][2]string{{"bank__pay", `{}`}, {"bank__pay", `{}`}, {"call_mcp_tool", `{"server":"bank","tool":"pay"}`}} {
		lose.Store(1)
		s.refused(call[0], call[1], "may have run")
	}
	equal(t, "calls that reached the server", mock.Counts().Calls, 3)
	equal(t, "calls on the registered run", r.calls("bot"), "grep bank__pay bank__pay bank__pay")
	equal(t, "runs", len(r.runs("bot")), 1)

	lose.Store(100)
	sent.Store(0)
	s.refused("list_agents", `{}`)
	equal(t, "attempts", sent.Load(), 4)
}

func TestWrongKeyIsExplained(t *testing.T) {
	r := newRig(t)
	r.Env = append(r.Env, "PERCH_API_KEY=not-a-key")
	s := r.connect(clientOptions{})
	s.refused("list_agents", `{}`, "does not accept this key")
	s.refused("list_files", `{}`, "does not accept this key")
}

func TestConnectorsThatStartTogetherShareOneDaemon(t *testing.T) {
	m := perchtest.New(t)
	m.Run("status").Expect(1, "no local Perch is running")
	sessions := make([]session, 4)
	var starting sync.WaitGroup
	for i := range sessions {
		starting.Go(func() { sessions[i] = connect(m, clientOptions{}) })
	}
	starting.Wait()
	for i, s := range sessions {
		s.ok("register_agent", fmt.Sprintf(`{"name":"bot-%d"}`, i))
		must(0, s.Close())
	}
	local := must(config.FindDaemon(m.Dirs.Data))
	perch := client.New(local.URL, local.AdminKey)
	equal(t, "agents", len(must(client.List[v1.Agent](t.Context(), perch, "/agents"))), len(sessions))
	clients := must(client.Get[[]daemon.Client](t.Context(), perch, "/clients"))
	equal(t, "connectors", len(clients), len(sessions))
	equal(t, "client", clients[0].Name, "tester")
	equal(t, "starts", strings.Count(m.Run("log").Expect(0).Stdout, "msg=started"), 1)
	m.Run("status").Expect(0, local.URL+"/login", "perch keys create")
}

func TestFileToolsOutliveTheDaemonAndAStopOutlivesItToo(t *testing.T) {
	m := perchtest.New(t)
	m.Write(m.Dirs.SettingsFile(), "daemon: {auto_start: false}\n"+sampleServer(m, "notes"))
	m.Write(".perch/workflows/touch.yml", "steps: [{tool: write_file, with: {path: b.txt, content: x}}]")
	s := connect(m, clientOptions{})
	s.lists("read_file", "post_status", "notes__echo")
	s.ok("write_file", `{"path":"a.txt","content":"x"}`)
	s.ok("run_workflow", `{"name":"touch"}`, "completed")
	s.refused("list_agents", `{}`, "perch serve")
	s.refused("notes__echo", `{}`, "Perch must allow")

	server := m.Serve()
	s.ok("read_file", `{"path":"b.txt"}`)
	server.Kill()
	s.ok("read_file", `{"path":"a.txt"}`)

	server = m.Serve()
	agent := must(client.List[v1.Agent](t.Context(), server.Admin, "/agents"))[0]
	must(client.Post[v1.StopRequested](t.Context(), server.Admin, "/agents/"+agent.ID+"/stop", []byte(`{"reason":"enough"}`)))
	s.refused("read_file", `{"path":"a.txt"}`, "enough")
	server.Kill()
	s.refused("read_file", `{"path":"a.txt"}`, "enough")
}

func TestDaemonThatHasEndedIsStartedAgainWhenNeeded(t *testing.T) {
	m := perchtest.New(t)
	m.Settings(sampleServer(m, "notes"))
	s := connect(m, clientOptions{})
	s.ok("register_agent", `{"name":"bot"}`)
	m.Run("exit").Expect(0, "Perch has stopped")
	s.ok("notes__count", `{}`, "1")
	m.Run("exit").Expect(0, "Perch has stopped")
	s.ok("list_agents", `{}`, "bot")
}
