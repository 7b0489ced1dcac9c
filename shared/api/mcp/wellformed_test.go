package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/base/text"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/mcp"
	"perch/shared/mcp/tool"
)

// libraryAlone is mcp-go with a tool that answers as list_agents does in an empty workspace.
func libraryAlone() http.Handler {
	s := server.NewMCPServer(mcp.Implementation.Name, mcp.Implementation.Version, server.WithTitle(mcp.Implementation.Title))
	s.AddTool(mcpgo.NewTool("list_agents"), func(context.Context, mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
		return tool.Result([]string{})
	})
	return server.NewStreamableHTTPServer(s, server.WithStateLess(true))
}

// Tool calls bypass mcp-go, which is the measure of what is accepted, and of each reply.
func TestACallIsAcceptedOrRefusedAsMCPGoWould(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "build")
	addUpstream(p, "work", mock.URL)
	library, perch := libraryAlone(), p.MCP()
	inEmptyWorkspace := p.Key(p.Workspace("empty"), access.Agent)
	const (
		version = "Mcp-Protocol-Version="
		plain   = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"TOOL","arguments":{}}}`
		modern  = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"TOOL","_meta":{` +
			`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
		headers = version + "2026-07-28 Mcp-Method=tools/call Mcp-Name=TOOL "
	)
	edit := func(body, old, changed string) string { return strings.Replace(body, old, changed, 1) }
	for _, c := range []struct {
		body, headers string
		runs          bool
	}{
		{plain, "", true},
		{plain, version + "2024-11-05", true},
		{edit(plain, `1`, `"one"`), "", true},
		{edit(plain, `1`, `9007199254740993`), "", true},
		{edit(plain, `{}`, `{"Name":1,"params":{"a":1,"a":2}}`), "", true},
		{edit(plain, `{}`, `{},"_meta":{"io.modelcontextprotocol/protocolVersion":"2025-06-18"}`), "", true},
		{modern, headers, true},
		{edit(plain, `{}`, `{"n":[1e308,-0.5e-999,"1e999"]},"task":{"ttl":1},"_meta":{"progressToken":1},"other":1,"Other":2`), "", true},
		{edit(plain, `1`, `1,"Name":2,"result":null,"error":7`), "", true},
		{edit(plain, `"name"`, `"n\u0061me"`), "", true},
		{body: edit(plain, `{}`, `{"n":[-1e999]}`)},
		{body: edit(plain, `{}`, `{},"task":7`)},
		{body: edit(plain, `{}`, `{},"requestState":7`)},
		{body: edit(plain, `{}`, `{},"Reason":""`)},
		{body: edit(plain, `{}`, `{},"\u0061rguments":{}`)},
		{body: edit(plain, `1`, `1,"Result":null`)},
		{body: edit(plain, `1`, `1,"result":7`)},
		{body: edit(plain, `"2.0"`, `2`)},
		{body: plain + `}`},
		{body: `[` + plain + `]`},
		{body: plain, headers: version + "2019-01-01"},
		{body: plain, headers: headers},
		{body: edit(plain, `2.0`, `1.0`)},
		{body: edit(plain, `"id":1,`, ``)},
		{body: edit(plain, `1`, `null`)},
		{body: edit(plain, `1`, `{}`)},
		{body: edit(plain, `1`, `true`)},
		{body: edit(plain, `1`, `1,"id":2`)},
		{body: edit(plain, `1`, `1,"result":{}`)},
		{body: edit(plain, `"method"`, `"Method"`)},
		{body: edit(plain, `"arguments"`, `"Arguments"`)},
		{body: edit(plain, `{"name"`, `{"name":"other","name"`)},
		{body: edit(plain, `{}`, `{},"NAME":"other"`)},
		{body: edit(plain, `{}`, `{},"_meta":7`)},
		{body: edit(plain, `{}`, `{},"_meta":{"io.modelcontextprotocol/protocolVersion":"soon"}`)},
		{body: modern},
		{body: modern, headers: edit(headers, "2026-07-28", "2025-11-25")},
		{body: modern, headers: edit(headers, "TOOL", "other")},
		{body: modern, headers: edit(headers, "tools/call", "tools/list")},
		{body: modern, headers: headers + "Last-Event-ID=1"},
		{body: edit(modern, "2026", "2099"), headers: edit(headers, "2026", "2099")},
		{body: edit(modern, "clientCapabilities", "other"), headers: headers},
		{body: edit(modern, `Capabilities":{}`, `Capabilities":{"roots":7}`), headers: headers},
	} {
		send := func(to http.Handler, key, name string) string {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", strings.NewReader(edit(c.body, "TOOL", name)))
			request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}}
			for pair := range strings.FieldsSeq(edit(c.headers, "TOOL", name)) {
				header, value, _ := strings.Cut(pair, "=")
				request.Header.Set(header, value)
			}
			reply := httptest.NewRecorder()
			to.ServeHTTP(reply, request)
			return fmt.Sprint(reply.Code, reply.Header(), strings.ReplaceAll(string(text.CanonicalJSON(reply.Body.Bytes())), name, "TOOL"))
		}
		before := mock.Counts().Calls
		want, own, relayed := send(library, "", "list_agents"), send(perch, inEmptyWorkspace, "list_agents"), send(perch, p.Agent, "work__build")
		if ran := mock.Counts().Calls > before; ran != c.runs || strings.Contains(own, `"content"`) != c.runs || own != want || (!c.runs && relayed != want) {
			t.Errorf("%s with %q: ran is %t\nmcp-go  %s\nown     %s\nrelayed %s", c.body, c.headers, ran, want, own, relayed)
		}
	}
}

func TestClientCancelsOnlyItsOwnRelayedCall(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "wait")
	arrived, release := make(chan struct{}), make(chan struct{})
	mock.OnCall = func(w http.ResponseWriter, r *http.Request, c upstreamtest.Call) {
		arrived <- struct{}{}
		select {
		case <-release:
			c.Reply(w, `{"content":[{"type":"text","text":"finished"}]}`)
		case <-r.Context().Done():
		}
	}
	addUpstream(p, "work", mock.URL)
	for _, params := range []string{`{"name":"work__wait"}`, `{"name":"call_mcp_tool","arguments":{"server":"work","tool":"wait"}}`} {
		for _, c := range []struct{ key, session, want string }{{p.Agent, "other", "finished"}, {p.Admin, "mine", "finished"}, {p.Agent, "mine", "was cancelled"}} {
			replied := make(chan string)
			go func() {
				replied <- string(p.Do(p.Agent, "POST //mcp", `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":`+params+`}`, "Mcp-Session-Id", "mine").Body)
			}()
			<-arrived
			p.Do(c.key, "POST //mcp", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`, "Mcp-Session-Id", c.session).Expect(http.StatusAccepted)
			if c.want == "finished" {
				select {
				case release <- struct{}{}:
				case got := <-replied:
					t.Fatalf("another client ended the call: %s", got)
				}
			}
			if got := <-replied; !strings.Contains(got, c.want) {
				t.Errorf("%s, cancelled in session %s: %s", params, c.session, got)
			}
		}
	}
}
