package app_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// What each role may do, written apart from the routes' own declarations. A new
// route or tool that changes anything is closed to agents until it is listed here.
var (
	agentMayChange = []string{
		"POST /agents/register", "POST /status", "PUT /agents/{id}/status", "POST /errors", "POST /tool-calls", "POST /reports", "POST /agents/{id}/stop",
		"POST /embeddings/index", "DELETE /embeddings/sources/{name}", "POST /catalog/sync", "POST /gateway/admit", "POST /gateway/calls",
	}
	adminsRead    = []string{"GET /keys", "GET /audit"}
	operatorPaths = []string{"/workspaces", "/backup", "/restores"}
	viewerTools   = []string{"list_", "get_", "check_", "search_", "read_", "describe_"}
)

func roleMayUse(c access.Principal, route rest.Route) bool {
	method, path, _ := strings.Cut(route.Pattern, " ")
	switch {
	case slices.ContainsFunc(operatorPaths, func(prefix string) bool { return strings.HasPrefix(path, prefix) }):
		return c.Role == access.Admin && c.Workspace == access.DefaultWorkspace
	case c.Role == access.Admin:
		return true
	case method != http.MethodGet:
		return c.Role == access.Agent && slices.Contains(agentMayChange, route.Pattern)
	}
	return !slices.Contains(adminsRead, route.Pattern) && c.Can(route.Need)
}

func TestEveryRouteAndToolAgainstEveryRoleAndWorkspace(t *testing.T) {
	// Whatever the default workspace holds has this word in it, and no request does.
	const private = "PRIVATEWORD"
	p := apptest.Start(t)
	p.Workspace("other")
	rule := apptest.Decode[rest.Rule](p.Do(p.Admin, "POST /alerts", `{"name":"`+private+`","condition":"any_status","channel_type":"generic","webhook_url":"`+channeltest.New(t, "generic").URL+`"}`))
	agent := apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /errors", `{"agent":"etl `+private+`","run_id":"run","message":"`+private+`"}`)).AgentID
	key := apptest.Decode[rest.CreatedKey](p.Do(p.Admin, "POST /keys", `{"label":"`+private+`"}`))
	p.Do(p.Agent, "POST /tool-calls", `{"agent_id":"`+agent+`","tool_name":"`+private+`"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /agents/"+agent+"/stop", `{"reason":"`+private+`"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /embeddings/index", `{"source_type":"prd","source_name":"thing","content":"The thing is `+private+`"}`).Expect(http.StatusOK)
	p.Do(p.Admin, "POST /servers", `{"name":"thing","url":"`+apptest.Down(t)+`"}`).Expect(http.StatusCreated)
	p.Advance(time.Minute)
	fill := strings.NewReplacer(
		"/agents/{id}", "/agents/"+agent, "/alerts/{id}", "/alerts/"+rule.ID, "/keys/{id}", "/keys/"+key.ID,
		"/history/{id}", "/history/"+apptest.Get[[]rest.Delivery](p, "/alerts/history")[0].ID,
		"{fingerprint}", apptest.Get[[]rest.ErrorGroup](p, "/errors/groups")[0].Fingerprint,
		"{id}", "thing", "{name}", "thing", "{n}", "0",
	).Replace
	// One body and one query suit nearly every route and tool, which ignore the rest.
	body := `{"agent_id":"` + agent + `","run_id":"run","state":"running","message":"m","tool_name":"t","resolved":true,"query":"thing","task":"thing","source_name":"thing"}`
	query := "?agent_id=" + agent + "&source_type=prd"

	walk := func(c access.Principal) (replies []string) {
		secret := p.Key(c.Workspace, c.Role)
		for _, route := range p.Routes {
			method, path := route.MethodAndPath()
			request := method + " /" + fill(path) + query
			if strings.HasSuffix(path, "/search") {
				request += "&q=thing"
			}
			p.Do("", request, body).Expect(http.StatusUnauthorized)
			reply := p.Do(secret, request, body)
			replies = append(replies, string(reply.Body))
			// A grant's name is the catalog's, which all workspaces share.
			foreignID := c.Workspace != access.DefaultWorkspace && strings.Contains(path, "{") && !strings.Contains(path, "/catalog/")
			switch may := roleMayUse(c, route); {
			case may == (reply.Status == http.StatusForbidden), reply.Status == http.StatusInternalServerError, foreignID && reply.Status < 400:
				t.Errorf("%s of %s: %s gave %d %.200s", c.Role, c.Workspace, route.Pattern, reply.Status, reply.Body)
			}
		}
		session := p.Connect(secret, apptest.Connection{})
		for _, tool := range p.Tools.Tools {
			text, _ := session.Try(tool.Name, json.RawMessage(body))
			replies = append(replies, text)
			reads := slices.ContainsFunc(viewerTools, func(prefix string) bool { return strings.HasPrefix(tool.Name, prefix) })
			if refused := strings.Contains(text, "This needs"); refused != (c.Role == access.Viewer && (!reads || !tool.ReadOnly)) {
				t.Errorf("%s of %s: %s gave %.200s", c.Role, c.Workspace, tool.Name, text)
			}
		}
		return replies
	}
	showsPrivate := func(reply string) bool { return strings.Contains(reply, private) }

	before := storedRecords(p, access.DefaultWorkspace+"#")
	for _, role := range access.Roles {
		replies := walk(access.Principal{Workspace: "other", Role: role})
		if i := slices.IndexFunc(replies, showsPrivate); i >= 0 {
			t.Errorf("%s of another workspace saw %s", role, replies[i])
		}
	}
	expectUnchanged(t, before, storedRecords(p, access.DefaultWorkspace+"#"))
	for _, role := range []access.Role{access.Viewer, access.Agent, access.Admin} {
		if !slices.ContainsFunc(walk(access.Principal{Workspace: access.DefaultWorkspace, Role: role}), showsPrivate) {
			t.Errorf("%s saw nothing of its own workspace", role)
		}
	}
}

func TestOneNameInTwoWorkspacesIsTwoAgents(t *testing.T) {
	p := apptest.Start(t)
	team := apptest.Decode[rest.CreatedWorkspace](p.Do(p.Admin, "POST /workspaces", `{"name":"team"}`).Expect(http.StatusCreated))
	report := func(key string) v1.Receipt {
		return apptest.Decode[v1.Receipt](p.Do(key, "POST /status", `{"agent":"etl","run_id":"run","state":"running"}`, "Idempotency-Key", "1"))
	}
	ours, theirs := report(p.Agent), report(team.Key)
	if ours.AgentID == theirs.AgentID || ours.ID == theirs.ID {
		t.Errorf("%+v and %+v", ours, theirs)
	}
	p.Do(team.Key, "GET /agents/"+ours.AgentID, nil).Expect(http.StatusNotFound)
}

func TestARevokedKeyEndsAtOnceHereAndWithinTenSecondsElsewhere(t *testing.T) {
	p := apptest.Start(t)
	elsewhere := apptest.Start(t, p.Beside)
	id := apptest.Decode[v1.Me](elsewhere.Do(p.Agent, "GET /me", nil)).KeyID
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusOK)
	p.Do(p.Admin, "DELETE /keys/"+id, nil).Expect(http.StatusNoContent)
	p.Do(p.Agent, "GET /me", nil).Expect(http.StatusUnauthorized)
	p.Clock.Add(10 * time.Second)
	elsewhere.Do(p.Agent, "POST //mcp", `{}`).Expect(http.StatusUnauthorized)
	p.Do(p.Admin, "GET /audit", nil).Expect(http.StatusOK, "revoked key")
}

// storedRecords returns the records whose partition starts with prefix, by key,
// less those of API keys, which note their own use.
func storedRecords(p *apptest.Perch, prefix string) map[string]string {
	records := map[string]string{}
	for cursor, more := "", true; more; more = cursor != "" {
		found := apptest.Must(p.Table.Scan(p.T.Context(), cursor))
		for _, it := range found.Items {
			if strings.HasPrefix(it.PK, prefix) {
				records[it.PK+" "+it.SK] = lastUse.ReplaceAllString(string(it.Data), "")
			}
		}
		cursor = found.Next
	}
	return records
}

var lastUse = regexp.MustCompile(`,"last_used\w*":"[^"]*"`)

func expectUnchanged(t *testing.T, before, after map[string]string) {
	t.Helper()
	if !maps.Equal(before, after) {
		was := len(after)
		maps.DeleteFunc(after, func(key, record string) bool { return before[key] == record })
		t.Errorf("%d records became %d, and these changed: %.2000v", len(before), was, after)
	}
}
