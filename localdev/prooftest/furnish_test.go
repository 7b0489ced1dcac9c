package prooftest

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/catalog"
	"perch/shared/catalog/catalogtest"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/knowledge"
)

const (
	// agentKey works in a furnished Perch.
	agentKey = "a-key-for-tests-that-is-long-enough"
	// publicServer is in its catalog.
	publicServer = "io.test%2Fweather"
)

// furniture names what a furnished Perch holds.
type furniture struct{ agent, rule, delivery, group, key, teamKey string }

// withRegistry gives a Perch a registry that lists publicServer.
func withRegistry(t *testing.T) func(*app.Options) {
	registry := catalogtest.NewRegistry(t)
	registry.Publish(`{"name":"io.test/weather","version":"1","description":"Forecasts of rain and wind for any town","remotes":[{"type":"streamable-http","url":%q}]}`,
		upstreamtest.NewMock(t, "forecast").URL)
	return func(o *app.Options) { o.Settings.RegistryURL = registry.URL }
}

// hangingUp returns the address of a server that answers nothing.
func hangingUp(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(server.Close)
	return server.URL
}

// furnish gives a Perch that has a registry a record of every kind, and leaves some work undone.
func furnish(t *testing.T, p *apptest.Perch) (f furniture) {
	t.Helper()
	do := func(request string, body any, headers ...string) apptest.Reply {
		t.Helper()
		reply := p.Do(p.Admin, request, body, headers...)
		if reply.Status >= 300 {
			t.Fatalf("%s: %d %s", request, reply.Status, reply.Body)
		}
		p.Clock.Add(time.Second)
		return reply
	}
	f.teamKey = p.Workspace("team")
	p.Do(f.teamKey, "POST /status", `{"agent":"theirs","state":"running"}`).Expect(http.StatusOK)
	f.key = "5f0c7a52-0000-4000-8000-000000000001"
	do("POST /import/keys", rest.ImportedKey{ID: f.key, Label: "builds", Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(agentKey))), Suffix: "ough", CreatedAt: p.Now()})
	do("DELETE /keys/"+apptest.Decode[rest.CreatedKey](do("POST /keys", rest.KeyOrder{Label: "lost", Role: access.Viewer})).ID, nil)

	receiver := newInbox(t).url
	for condition, url := range map[string]string{"agent_error": receiver, "agent_silent": receiver, "agent_completed": hangingUp(t)} {
		f.rule = apptest.Decode[rest.Rule](do("POST /alerts", alert.Fields{Name: &condition, Condition: &condition, Channel: new("generic"), URL: &url})).ID
	}

	f.agent = p.Register("nightly ✓")
	do("PATCH /agents/"+f.agent, `{"schedule":"0 3 * * *","timezone":"Europe/Berlin"}`)
	paid := v1.Report{AgentID: f.agent, RunID: "done", ToolCall: v1.ToolCall{Name: "sql", Input: new("a < b")}}
	paid.Usage, paid.Metadata = v1.Usage{Model: "small", InputTokens: 1200, CostUSD: 0.25}, json.RawMessage(`{"rows":12}`)
	do("POST /tool-calls", paid, "Idempotency-Key", "once")
	do("POST /status", v1.Report{AgentID: f.agent, RunID: "done", State: fleet.Completed, Message: "Loaded"})
	for range 2 {
		do("POST /errors", v1.Report{AgentID: f.agent, RunID: "failed", Message: "Connection refused", StackTrace: "load.py:7"})
	}
	do("POST /reports", v1.Reports{Reports: []v1.Report{{Kind: fleet.KindStatus, AgentID: f.agent, RunID: "stopping", State: fleet.Running, Control: v1.Control{Enforced: true}}}})
	do("POST /agents/"+f.agent+"/stop", rest.StopOrder{RunID: "stopping", Reason: "Too slow"})

	do("POST //v1/metrics", `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"claude_code.token.usage","sum":{"aggregationTemporality":1,"isMonotonic":true,
		"dataPoints":[{"asInt":"40","attributes":[{"key":"session.id","value":{"stringValue":"s1"}},{"key":"type","value":{"stringValue":"input"}}]}]}}]}]}]}`)

	for _, text := range []string{"# Runbook\n\nAn early draft.\n", "# Runbook\n\nRestart the café's espresso queue.\n"} {
		do("POST /embeddings/index", rest.Document{Ref: knowledge.Ref{Type: "note", Name: "runbook"}, Content: &text})
	}
	do("POST /servers", gateway.NewServer{Name: "sample", URL: upstreamtest.NewMock(t, "measure").URL, Headers: map[string]string{"X-Token": "kept"}})
	do("PUT /gateway/policy/servers", rest.ServerFilter{Server: "sample", Filter: policy.Filter{Deny: []string{"drop_*"}}})
	do("PUT /gateway/policy/keys/"+f.key, policy.Filter{Allow: []string{"*"}})
	do("PUT /gateway/instructions", `{"instructions":"Be brief."}`)
	session := p.Connect(p.Agent, apptest.Connection{Revision: "2025-06-18"})
	apptest.Call[v1.Registered](session, "register_agent", `{"name":"assistant","description":"Helps"}`)
	if text, failed := session.Try("sample__measure", "{}"); failed {
		t.Fatal(text)
	}
	do("POST /catalog/sync", nil)
	p.RunJobs("catalog", "indexer")
	do("PUT /catalog/policy", `{"policy":"approved"}`)
	do("PUT /catalog/grants/"+publicServer, catalog.GrantChange{Approved: new(true)})
	p.Advance(10 * time.Minute)

	f.group = apptest.Get[[]rest.ErrorGroup](p, "/errors/groups")[0].Fingerprint
	f.delivery = apptest.Get[[]rest.Delivery](p, "/alerts/history")[0].ID
	do("POST /errors", v1.Report{AgentID: f.agent, RunID: "untold", Message: "No job has seen this"})
	do("DELETE /agents/"+p.Register("retired"), nil)
	return f
}

// look reads all that a furnished Perch shows of what it stores.
func (f furniture) look(p *apptest.Perch) apptest.Views {
	agent := "/agents/" + f.agent
	return p.Look(
		"/agents", agent, agent+"/runs", agent+"/activity", agent+"/tool-calls", agent+"/stop", "/errors", "/errors/groups", "/stats",
		"/alerts", "/alerts/history", "/embeddings/sources/runbook", "/embeddings/search?q=espresso", "/workspaces",
		"/servers/sample/tools", "/gateway/policy", "/gateway/instructions", "/catalog/policy", "/catalog/grants",
	)
}

// expectToWork fails the test unless a Perch that was given furniture carries on with it.
func expectToWork(p *apptest.Perch) {
	p.T.Helper()
	p.Do(agentKey, "POST /status", `{"agent":"nightly ✓","run_id":"stopping","state":"running"}`).Expect(http.StatusOK, `"stop_in_force":true`)
	p.Do(p.Admin, "GET /audit?limit=100", nil).Expect(http.StatusOK, "created alert rule")
	p.Do(p.Admin, "GET /servers/sample", nil).Expect(http.StatusOK, "X-Token")
	p.Do(agentKey, "POST /catalog/sync", nil).Expect(http.StatusAccepted)
	for _, name := range []string{"alerts", "silence", "catalog", "indexer"} {
		// A job that a busy emulator made run out of time has left its work due.
		if err := p.Job(name).Run(p.T.Context(), nil); errors.Is(err, context.DeadlineExceeded) {
			p.RunJobs(name)
		} else {
			must(p.T, err)
		}
	}
	p.Do(p.Admin, "GET /alerts/history", nil).Expect(http.StatusOK, "No job has seen this")
	p.Do(p.Admin, "GET /embeddings/search?q=espresso", nil).Expect(http.StatusOK, "runbook")
	p.Do(p.Admin, "GET /catalog/search?q=rain", nil).Expect(http.StatusOK, "io.test/weather")
}
