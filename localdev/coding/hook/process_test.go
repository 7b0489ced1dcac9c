package hook_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
)

func realClock(o *app.Options) { o.Now = time.Now }

// behind puts a Perch behind a server that asks gate before it passes a request on.
func behind(t testing.TB, p *apptest.Perch, gate func() bool) string {
	target := apptest.Must(url.Parse(p.URL))
	proxy := httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gate() {
			proxy.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestHookNeverHarmsItsAgent(t *testing.T) {
	t.Parallel()
	const stop = `{"hook_event_name":"Stop","session_id":"s4"}`
	mute := apptest.Must(net.Listen("tcp", "127.0.0.1:0")) // it never replies
	defer mute.Close()
	call := claudeEvent("s4", "PreToolUse", bash("t1", "ls"))
	answering := func(status int, body string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}))
		t.Cleanup(server.Close)
		return "PERCH_URL=" + server.URL
	}
	for name, c := range map[string]struct {
		input, env string
		args       []string
	}{
		"a web page":          {call, answering(http.StatusOK, "<html>"), []string{"claude"}},
		"a stop of no run":    {call, answering(http.StatusOK, `{"stop_in_force": true}`), []string{"codex"}},
		"a failure":           {call, answering(http.StatusBadGateway, ""), []string{"claude"}},
		"Perch is down":       {call, "PERCH_URL=" + apptest.Down(t), []string{"claude"}},
		"Perch never replies": {call, "PERCH_URL=http://" + mute.Addr().String(), []string{"claude"}},
		"no Perch":            {stop, "", []string{"claude"}},
		"a mistyped flag":     {stop, "", []string{"claude", "--verbos"}},
		"no client":           {stop, "", nil},
		"no home":             {stop, "HOME=", []string{"claude"}},
		"no state folder":     {stop, "XDG_STATE_HOME=/dev/null", []string{"claude"}},
		"not JSON":            {"\x00\xff", "", []string{"codex"}},
	} {
		m := perchtest.New(t)
		m.Env = append(m.Env, "PERCH_API_KEY=key", c.env)
		if got := m.Pipe(c.input, append([]string{"hook"}, c.args...)...); got.Code != 0 || got.Stdout != "" {
			t.Errorf("%s: %+v", name, got)
		}
	}

	m := perchtest.New(t)
	endless := m.Command("hook", "claude")
	apptest.Must(endless.StdinPipe())
	if output, err := endless.Output(); err != nil || len(output) > 0 {
		t.Errorf("with input that never ends: %q, %v", output, err)
	}
	m.Run("hook", "status").Expect(0, "too slow or too large")
}

func TestUnreadableEventsAreCountedWhereTheUserSeesThem(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	m.Run("hook", "status").Expect(0, "No hook event is held up")
	runHook(m, "cursor", `{"hook_event_name": "stop"}`)
	m.Run("hook", "status").Expect(0, "1 unreadable", "no session_id or conversation_id")
}

func TestDetachedSenderWaitsOutAnOutageAndBringsBackAStop(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t, realClock)
	var up atomic.Bool
	m := perchtest.New(t).Use(behind(t, p, up.Load), p.Agent)
	runHook(m, "claude", claudeEvent("s1", "UserPromptSubmit", ""))
	runHook(m, "claude", claudeEvent("s1", "PostToolUse", bash("t1", "make")))
	perchtest.Eventually(t, "the outage to show", func() bool { return strings.Contains(m.Run("hook", "status").Stdout, "waiting to be sent") })
	up.Store(true)
	perchtest.Eventually(t, "the call", func() bool { return len(calls(p, "shop")) == 1 })

	p.Do(p.Admin, "POST "+agentPath(p, "shop")+"/stop", `{"reason": "Wrong branch"}`).Expect(200)
	before := claudeEvent("s1", "PreToolUse", bash("t2", "make"))
	perchtest.Eventually(t, "a denial", func() bool { return strings.Contains(runHook(m, "claude", before), "Wrong branch") })
	runHook(m, "claude", claudeEvent("s1", "UserPromptSubmit", ""))
	if answer := runHook(m, "claude", before); answer != "" {
		t.Errorf("denied after a prompt: %s", answer)
	}
	runHook(m, "claude", claudeEvent("s1", "Stop", ""))
	perchtest.Eventually(t, "the run to be live again", func() bool { return runs(p, "shop") == "s1 waiting/turn" })
}

func TestModelsReportsLandOnTheHooksRunAndNoCallCountsTwice(t *testing.T) {
	t.Parallel()
	for from, prefix := range map[string]string{"claude": "mcp__perch__", "codex": "mcp__perch__", "cursor": "MCP:", "vscode": "mcp_perch_"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			p := apptest.Start(t, realClock)
			m := perchtest.New(t).Use(p.URL, p.Agent)
			m.Write("notes.txt", "hello")
			session := connect(t, m.Command("connect", "--root", m.Project))
			n := 0
			call := func(tool, args string) string {
				n++
				fields := fmt.Sprintf(`, "tool_name": "%s%s", "tool_use_id": "t%d", "tool_input": %s`, prefix, tool, n, args)
				runHook(m, from, claudeEvent("s1", "PreToolUse", fields))
				result := apptest.Must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}))
				text := result.Content[0].(*mcp.TextContent).Text
				if result.IsError {
					t.Fatalf("%s: %s", tool, text)
				}
				runHook(m, from, claudeEvent("s1", "PostToolUse", fields))
				return text
			}
			runHook(m, from, claudeEvent("s1", "UserPromptSubmit", ""))
			registered, id := call("register_agent", `{"name": "helpful-bot", "description": "Fixes carts"}`), p.Register("shop")
			if !strings.Contains(registered, id) {
				t.Fatalf("the model was given %s, not the session's agent", registered)
			}
			call("post_status", `{"agent_id": "`+id+`", "state": "running", "message": "Halfway"}`)
			call("search_embeddings", `{"query": "tax"}`)
			call("read_file", `{"path": "notes.txt"}`)
			runHook(m, from, claudeEvent("s1", "Stop", ""))
			perchtest.Eventually(t, "the end of the turn", func() bool { return runs(p, "shop") == "s1 waiting/turn" })

			var got []string
			for _, c := range calls(p, "shop") {
				got = append(got, c.RunID+" "+c.ToolName)
			}
			if want := []string{"s1 search_embeddings", "s1 read_file"}; !slices.Equal(got, want) {
				t.Errorf("the calls are %q, want %q", got, want)
			}
			p.Do(p.Admin, "GET /agents/"+id+"/activity", nil).Expect(200, "Halfway")
			if agents := apptest.Get[[]v1.Agent](p, "/agents"); len(agents) != 1 {
				t.Errorf("want one agent, got %+v", agents)
			}
		})
	}
}

func connect(t *testing.T, cmd *exec.Cmd) *mcp.ClientSession {
	session := apptest.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}}).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil))
	t.Cleanup(func() { _ = session.Close() })
	return session
}

// runHook gives an event to a client's hook, and returns its answer. A busy
// machine can make a hook give up, as it must, so that one is run again.
func runHook(m *perchtest.Machine, from, event string) (answer string) {
	m.T.Helper()
	perchtest.Eventually(m.T, "the hook to finish in time", func() bool {
		result := m.Pipe(event, "hook", from).Expect(0)
		answer = result.Stdout
		return !strings.Contains(result.Stderr, "gave up") && !strings.Contains(result.Stderr, context.DeadlineExceeded.Error())
	})
	return answer
}
