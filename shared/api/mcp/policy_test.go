package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream/upstreamtest"
)

func keyIDOf(p *apptest.Perch, secret string) string {
	return apptest.Must(p.Access.Authenticate(p.T.Context(), access.KeyProof(secret), access.Read)).Via.KeyID
}

// checkExplanationIsTrue compares what admins are told of a key with what its client is listed and may call.
func checkExplanationIsTrue(t *testing.T, p *apptest.Perch, key string) (denied []string) {
	t.Helper()
	session, listed := p.Connect(key, apptest.Connection{}), map[string]bool{}
	for tool, err := range session.Tools(t.Context(), nil) {
		listed[apptest.Must(tool, err).Name] = true
	}
	for _, row := range apptest.Get[[]gateway.Explanation](p, "/gateway/policy/keys/"+keyIDOf(p, key)+"/tools") {
		if row.Tool == "" {
			continue
		}
		name := row.Server + "__" + row.Tool
		if listed[name] != (row.Verdict == policy.Allowed) {
			t.Errorf("%+v, but listed is %t", row, listed[name])
		}
		if row.Verdict == policy.Denied {
			denied = append(denied, name)
			apptest.WantToolText(t, session, name, `{}`, true, strings.Trim(strconv.Quote(row.Reason), `"`))
		}
	}
	return denied
}

func TestAMistypedFieldOpensNothing(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "delete_issue")
	p.Do(p.Admin, "POST /servers", fmt.Sprintf(`{"name":"github","url":%q,"enabled":false}`, mock.URL)).Expect(400, "enabled", "disabled")
	p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "github", URL: mock.URL}).Expect(201)
	p.Do(p.Admin, "PATCH /servers/github", `{"hold":true}`).Expect(400, "hold_changes")
	p.Do(p.Admin, "PUT /gateway/policy/servers", `{"server":"github","denied":["delete_issue"]}`).Expect(400, "denied")
	filter := "PUT /gateway/policy/keys/" + keyIDOf(p, p.Agent)
	p.Do(p.Admin, filter, `{"Deny":["delete_issue","later"],"unmatched":["later"]}`).Expect(200)
	p.Do(p.Admin, filter, `{"denied":["delete_issue"]}`).Expect(400, "denied")
	if denied := checkExplanationIsTrue(t, p, p.Agent); len(denied) != 1 {
		t.Errorf("the filter denies %v", denied)
	}
}

func TestKeysDenyBlocksWhatTheAdminMeant(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t, "get_issue", "delete_issue", "close_issue")
	p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "github", URL: mock.URL}).Expect(201)
	p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "GitHub", URL: mock.URL}).Expect(409, "named github")
	filter := "PUT /gateway/policy/keys/" + keyIDOf(p, p.Agent)
	for pattern, want := range map[string]string{
		"delete_issue": "[github__delete_issue]", "GitHub__Delete_Issue": "[github__delete_issue]",
		"github__delete_issue close_issue": "[github__delete_issue github__close_issue]",
		"github__":                         "[github__get_issue github__delete_issue github__close_issue]",
	} {
		p.Do(p.Admin, filter, policy.Filter{Deny: []string{pattern}}).Expect(200)
		if got := fmt.Sprint(checkExplanationIsTrue(t, p, p.Agent)); got != want {
			t.Errorf("%q denies %s", pattern, got)
		}
		p.Do(p.Agent, "POST /gateway/admit", `{"server":"github","tool":"delete_issue"}`).Expect(200, `"allowed":false`)
	}
	if mock.Counts().Calls > 0 {
		t.Error("a denied call arrived")
	}
	p.Do(p.Admin, filter, `{"deny":["github.delete_issue"]}`).Expect(400, "did you mean")
	p.Do(p.Admin, filter, `{"deny":["files__wipe"]}`).Expect(200, `"unmatched":["files__wipe"]`)
	p.Do(p.Admin, "GET /gateway/policy/keys/"+keyIDOf(p, p.Agent)+"/tools?server=files&tool=Wipe", nil).Expect(200, `"denied"`, `"stdio"`)
	p.Do(p.Admin, "PUT /gateway/policy/servers", `{"server":"my notes","deny":["x"]}`).Expect(400, "my-notes")
}

func TestPersonsFilterBindsAllTheirKeysAndTokens(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Admin, "POST /servers", gateway.NewServer{Name: "github", URL: upstreamtest.NewMock(t, "get_issue", "delete_issue").URL}).Expect(201)
	ana, ben := p.Person(access.DefaultWorkspace, "ana@example.com", access.Member), p.Person(access.DefaultWorkspace, "ben@example.com", access.Member)
	p.Do(p.Admin, "PUT /gateway/policy/people/Ana@Example.com", `{"deny":["delete_*"]}`).Expect(200, `"people":{"ana@example.com":`)
	p.Do(p.Admin, "PUT /gateway/policy/people/nobody@example.com", `{"deny":["*"]}`).Expect(404)
	later := apptest.Must(p.Access.OrderKey(t.Context(), ana.Principal, access.KeyOrder{Label: "later", Owner: "ana@example.com"}))
	p.Do(p.Admin, "PUT /gateway/policy/keys/"+later.KeyID, `{"allow":["*"]}`).Expect(200)

	for key, want := range map[string]int{ana.Key: 1, later.Secret: 1, ben.Key: 0, p.Agent: 0} {
		if denied := checkExplanationIsTrue(t, p, key); len(denied) != want {
			t.Errorf("denied %v, want %d", denied, want)
		}
	}
	apptest.WantToolText(t, p.Connect(p.Grant(ana.Principal, "A client").Access, apptest.Connection{}), "github__delete_issue", `{}`, true, "The person's filter denies")
	apptest.WantToolText(t, p.Connect(p.Grant(ben.Principal, "A client").Access, apptest.Connection{}), "github__delete_issue", `{}`, false)
	p.Do(ana.Key, "POST /gateway/admit", `{"server":"files","tool":"delete_file"}`).Expect(200, "The person's filter denies")
	p.Do(p.Admin, "GET /gateway/policy/people/ana@example.com/tools?verdict=denied", nil).Expect(200, `"tool":"delete_issue"`, `"person_filter"`)
}

func TestKeysFilterBindsTheTokensThatItAllowed(t *testing.T) {
	p := apptest.Start(t)
	key := apptest.Must(p.Access.Key(t.Context(), access.DefaultWorkspace, keyIDOf(p, p.Admin)))
	p.Do(p.Admin, "PUT /gateway/policy/keys/"+key.KeyID, `{"deny":["wipe"]}`).Expect(200)
	p.Do(p.Grant(key.Principal(access.ViaSignIn), "A client").Access, "POST /gateway/admit", `{"server":"files","tool":"wipe"}`).Expect(200, "The key's filter denies")
}

func TestChangeToThousandsOfToolsCanBeRead(t *testing.T) {
	p, mock := apptest.Start(t), upstreamtest.NewMock(t)
	offer := func(word string) {
		tools := make([]string, 1000)
		for i := range tools {
			tools[i] = upstreamtest.Tool(fmt.Sprint("tool", i), strings.Repeat(word, 500))
		}
		mock.SetTools(tools...)
	}
	offer(`<"a">`)
	// Not by requests, whose time limit a busy machine can pass while it indexes so many tools.
	admin := access.System(access.DefaultWorkspace, "test")
	apptest.Must(p.Gateway.Add(t.Context(), admin, gateway.NewServer{Name: "big", URL: mock.URL}))
	offer(`<"b">`)
	apptest.Must(p.Gateway.Refresh(t.Context(), admin, "big"))
	p.Do(p.Admin, "GET /servers/big", nil).Expect(200, `"changes":1000`)
	changed := map[string]bool{}
	for page := (gateway.Review{}); len(changed) == 0 || page.Next != ""; {
		page = apptest.Get[gateway.Review](p, "/servers/big/changes?cursor="+page.Next)
		for _, change := range page.Changes {
			changed[change.Tool] = true
		}
	}
	if len(changed) != 1000 {
		t.Errorf("read %d changes", len(changed))
	}
	if tools := p.Do(p.Admin, "GET /servers/big/tools", nil).Expect(200); tools.Header.Get("Link") == "" {
		t.Error("the list of tools has no second page")
	}
}

func TestSlipsInTheEndpointsAddressAreServedOrExplained(t *testing.T) {
	p := apptest.Start(t)
	noRedirects := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	for path, want := range map[string]string{
		"/mcp/": "post_status", "//mcp": "post_status", "/MCP": "post_status", "/mcp/?tools=search": "post_status",
		"/": `{"error":"Nothing is served here`, "/sse": `{"error":"Nothing is served here`, "/mcp/mcp": `{"error":"Nothing is served here`,
	} {
		request := apptest.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, p.URL+path, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)))
		request.Header.Set("Authorization", "Bearer "+p.Agent)
		request.Header.Set("Content-Type", "application/json")
		response := apptest.Must(noRedirects.Do(request)) //nolint:bodyclose // it is closed once read
		body := apptest.Must(io.ReadAll(response.Body))
		response.Body.Close()
		if !strings.Contains(string(body), want) {
			t.Errorf("%s: %d %.200s", path, response.StatusCode, body)
		}
	}
	session := p.Connect(p.Agent, apptest.Connection{Query: "/"})
	if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "register_agent", Arguments: map[string]string{"name": "a"}}); err != nil {
		t.Error(err)
	}
}
