package mcp_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
	perchmcp "perch/shared/mcp"
)

// gatewayEras has the newest revision with sessions, and the first without.
var gatewayEras = []string{"2025-11-25", "2026-07-28"}

func addUpstream(p *apptest.Perch, name, url string) gateway.Server {
	p.T.Helper()
	return apptest.Decode[gateway.Server](p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: name, URL: url}))
}

// upstreamScript is what to ask a server, both directly and through Perch.
type upstreamScript struct {
	// calls and prompts have JSON arguments by name.
	calls, prompts map[string]string
	reads          []string
	completions    []*mcp.CompleteParams
}

// compareWithDirect plays a script to the server at url in each revision, and
// fails where a client could tell that Perch stood between.
func compareWithDirect(t *testing.T, url string, sse bool, revisions []string, script upstreamScript) {
	p := apptest.Start(t)
	if server := addUpstream(p, "up", url); server.Health != gateway.Healthy || len(server.Skipped) > 0 {
		t.Fatalf("added %+v", server)
	}
	for _, revision := range revisions {
		var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: url, DisableStandaloneSSE: true}
		if sse {
			transport = &mcp.SSEClientTransport{Endpoint: url}
		}
		// Like Perch, it offers neither roots nor sampling, by which a server may choose its tools.
		client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
		direct := apptest.Must(client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision}))
		through := p.Connect(p.Agent, apptest.Connection{Revision: revision}).ClientSession
		if got := through.InitializeResult(); got.ProtocolVersion != revision || !strings.Contains(got.Instructions, strings.TrimSpace(direct.InitializeResult().Instructions)) {
			t.Errorf("%s: connected with %+v", revision, got)
		}
		want, got := script.play(t, direct, ""), script.play(t, through, "up__")
		for step := range want {
			if !reflect.DeepEqual(got[step], want[step]) {
				t.Errorf("%s, %s:\nthrough Perch %.2000s\ndirectly      %.2000s", revision, step, perchmcp.Encode(got[step]), perchmcp.Encode(want[step]))
			}
		}
		_ = direct.Close()
	}
}

// play returns what a client sees at each step, as decoded JSON.
func (s upstreamScript) play(t *testing.T, session *mcp.ClientSession, prefix string) map[string]any {
	ctx := t.Context()
	seen := map[string]any{
		"tools": upstreamEntries(t, session.Tools(ctx, nil), prefix), "prompts": upstreamEntries(t, session.Prompts(ctx, nil), prefix),
		"resources": upstreamEntries(t, session.Resources(ctx, nil), prefix), "templates": upstreamEntries(t, session.ResourceTemplates(ctx, nil), prefix),
	}
	for name, args := range s.calls {
		seen["call "+name] = upstreamOutcome(session.CallTool(ctx, &mcp.CallToolParams{Name: prefix + name, Arguments: json.RawMessage(args)}))
	}
	for name, args := range s.prompts {
		params := &mcp.GetPromptParams{Name: prefix + name}
		if err := json.Unmarshal([]byte(args), &params.Arguments); err != nil {
			t.Fatal(err)
		}
		seen["prompt "+name] = upstreamOutcome(session.GetPrompt(ctx, params))
	}
	for _, uri := range s.reads {
		seen["read "+uri] = upstreamOutcome(session.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri}))
	}
	for i, c := range s.completions {
		ref := *c.Ref
		if ref.Name != "" {
			ref.Name = prefix + ref.Name
		}
		seen[fmt.Sprint("completion ", i)] = upstreamOutcome(session.Complete(ctx, &mcp.CompleteParams{Ref: &ref, Argument: c.Argument}))
	}
	return seen
}

// upstreamEntries is a whole list's entries that have a prefix, without it.
func upstreamEntries[T any](t *testing.T, list iter.Seq2[T, error], prefix string) (entries []any) {
	for entry, err := range list {
		if err != nil {
			t.Fatal(err)
		}
		object := perchmcp.ObjectOf(entry)
		if name, ok := strings.CutPrefix(object.Text("name"), prefix); ok {
			entries = append(entries, upstreamOutcome(object.With("name", name), nil))
		}
	}
	if len(entries) == 0 {
		t.Fatalf("an empty list of %T compares nothing", *new(T))
	}
	return entries
}

// upstreamOutcome leaves out only what belongs to one hop: who answered, and how long that may be cached.
func upstreamOutcome(result any, err error) (decoded any) {
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return fmt.Sprintf("error %d %s %s", refusal.Code, refusal.Message, refusal.Data)
	}
	object := perchmcp.ObjectOf(apptest.Must(result, err)).Without("resultType", "ttlMs", "cacheScope")
	object = object.With("_meta", object.Object("_meta").Without("io.modelcontextprotocol/serverInfo"))
	_ = json.Unmarshal(perchmcp.Encode(object), &decoded)
	return decoded
}

func TestGatewayIsFaithfulToAGoServer(t *testing.T) {
	script := upstreamScript{
		calls: map[string]string{
			"echo": `{"id":9007199254740993,"text":"<é> & 鳥"}`, "picture": `{}`, "link": `{}`, "fail": `{}`, "refuse": `{}`,
			"add": `{"a":2,"b":3}`, "locate": `{"region":"Zürich"}`,
		},
		prompts: map[string]string{"greet": `{"who":"Ada"}`},
		reads:   []string{"notes://readme", "notes://days/monday"},
		completions: []*mcp.CompleteParams{
			{Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "greet"}, Argument: mcp.CompleteParamsArgument{Name: "who", Value: "A"}},
			{Ref: &mcp.CompleteReference{Type: "ref/resource", URI: "notes://days/{day}"}, Argument: mcp.CompleteParamsArgument{Name: "day", Value: "m"}},
		},
	}
	for _, style := range upstreamtest.Styles {
		t.Run(string(style), func(t *testing.T) {
			compareWithDirect(t, upstreamtest.Serve(t, upstreamtest.Sample(), style), style == upstreamtest.SSE, slices.Concat(gatewayEras, []string{"2025-03-26"}), script)
		})
	}
}

// An SDK's client drops what it does not know, so this reads the bytes.
func TestGatewayKeepsUnknownFieldsAndLargeNumbers(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t)
	const odd = `"x-new":{"n":12345678901234567890.10,"html":"<b>&"}`
	mock.SetTools(`{"name":"odd","inputSchema":{"type":"object",` + odd + `}}`)
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		c.Reply(w, `{"content":[{"type":"hologram",`+odd+`}],`+odd+`}`)
	}
	addUpstream(p, "up", mock.URL)
	p.Do(p.Agent, "POST //mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).Expect(200, odd)
	for _, params := range []string{`{"name":"up__odd"}`, `{"name":"call_mcp_tool","arguments":{"server":"up","tool":"odd"}}`} {
		p.Do(p.Agent, "POST //mcp", `{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":`+params+`}`).
			Expect(200, `"id":9007199254740993`, `[{"type":"hologram",`+odd+`}],`+odd)
	}
}
