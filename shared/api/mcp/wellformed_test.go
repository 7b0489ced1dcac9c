package mcp_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
)

// mcp-go judges a call of Perch's own tool, so that is the measure for one that bypasses it.
func TestRelayedCallIsAcceptedOrRefusedAsPerchsOwnIs(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "build")
	addUpstream(p, "work", mock.URL)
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
		send := func(tool string) string {
			pairs := strings.FieldsFunc(edit(c.headers, "TOOL", tool), func(r rune) bool { return r == ' ' || r == '=' })
			reply := p.Do(p.Agent, "POST //mcp", edit(c.body, "TOOL", tool), pairs...)
			return fmt.Sprint(reply.Status, " ", strings.ReplaceAll(string(reply.Body), tool, "TOOL"))
		}
		before := mock.Counts().Calls
		own, relayed := send("list_agents"), send("work__build")
		if ran := mock.Counts().Calls > before; ran != c.runs || strings.Contains(own, `"content"`) != c.runs || (!c.runs && own != relayed) {
			t.Errorf("%s with %q: ran is %t\nown     %s\nrelayed %s", c.body, c.headers, ran, own, relayed)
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
