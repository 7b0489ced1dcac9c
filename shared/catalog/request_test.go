package catalog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/paging"
)

// requestRig is a catalogRig whose server wants no token, with an admin who answers.
type requestRig struct {
	catalogRig
	admin access.Principal
}

func newRequestRig(t *testing.T) requestRig {
	r := requestRig{catalogRig: newCatalogRig(t)}
	r.server.Token = ""
	r.moveTo(r.server.URL)
	r.admin = r.Person(access.DefaultWorkspace, "root@example.com", access.Admin).Principal
	r.Gateway.HoldWait, r.Gateway.CallTimeout = 0, 10*time.Second
	return r
}

func (r requestRig) moveTo(url string) {
	r.registry.Publish(`{"name":%q,"version":"1.0.1","description":"Weather for any city","remotes":[{"type":"streamable-http","url":%q}]}`, catalogWeather, url)
	r.sync()
}

func (r requestRig) pending() []ask.Question {
	return apptest.Must(r.Ask.List(r.T.Context(), r.admin, ask.Filter{Status: ask.Pending}, paging.Request{})).Rows
}

func (r requestRig) answer(by access.Principal, approve bool, note string) error {
	_, err := r.Ask.Answer(r.T.Context(), by, r.pending()[0].ID, ask.Reply{Approve: &approve, Note: note})
	return err
}

func TestACallToAnUnapprovedServerIsOneRequestWhoseApprovalApprovesTheServer(t *testing.T) {
	r := newRequestRig(t)
	ana := r.Person(access.DefaultWorkspace, "ana@example.com", access.Member)
	anas := r.Connect(ana.Key, apptest.Connection{})
	apptest.WantToolText(t, anas, "list_mcp_tools", `{"server":"io.test/weather"}`, true, "sent the admins a request")
	for range 6 {
		apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, r.pending()[0].ID)
	}
	r.RunJobs()
	for _, run := range apptest.Get[[]v1.Run](r.Perch, "/runs") {
		if run.Health != fleet.Working {
			t.Errorf("a run that asked is %s", run.Health)
		}
	}
	shown := apptest.Must(r.Ask.Payload(t.Context(), r.admin, r.pending()[0]))
	if len(r.pending()) != 1 || !strings.Contains(string(shown), r.server.URL) {
		t.Errorf("%d requests, of which the first shows %s", len(r.pending()), shown)
	}
	if err := r.answer(ana.Principal, true, ""); err == nil || r.server.Counts().Opened > 0 {
		t.Fatal("a member approved a server, or it was reached unapproved")
	}

	if err := r.answer(r.admin, true, ""); err != nil {
		t.Fatal(err)
	}
	r.Do(r.Viewer, "GET /catalog/grants", nil).Expect(200, catalogWeather, `"approved":true`)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, false)
}

func TestARequestThatIsDeniedOrOutdatedApprovesNothing(t *testing.T) {
	r := newRequestRig(t)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "a request")
	r.moveTo(upstreamtest.NewMock(t).URL)
	if err := r.answer(r.admin, true, ""); !strings.Contains(fmt.Sprint(err), "no longer listed at that address") {
		t.Errorf("the approval of a server that has moved gave %v", err)
	}

	r.moveTo(r.server.URL)
	apptest.Must(0, r.answer(r.admin, false, "Use the team's own"))
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "denied the request", "Use the team's own")
	r.wantNoWayToForecast(t)

	r.Clock.Add(time.Hour)
	r.Do(r.Admin, "PUT /gateway/policy/keys/"+r.agentKeyID(), `{"deny":["*/*"]}`).Expect(200)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "policy does not allow")
	if open := r.pending(); len(open) > 0 {
		t.Errorf("the admins were asked: %+v", open)
	}
}

func TestACatalogServersToolsAreHeldUnlessItMarksThemReadOnly(t *testing.T) {
	r := newRequestRig(t)
	r.server.SetTools(upstreamtest.Tool("seed_clouds", "Make it rain."), `{"name":"forecast","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, true, "a request")
	r.Do(r.Admin, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":true}`).Expect(200)
	if open := r.pending(); len(open) > 0 {
		t.Errorf("the request outlasted the server's approval: %+v", open)
	}

	r.Do(r.Admin, "PUT /gateway/policy/servers", `{"server":"*/*","ask_unless_read_only":true}`).Expect(200)
	const seed = `{"server":"io.test/weather","tool":"seed_clouds"}`
	apptest.WantToolText(t, r.agent, "call_mcp_tool", catalogForecast, false)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", seed, true, "waiting for a person's approval")
	apptest.Must(0, r.answer(r.admin, true, ""))
	apptest.WantToolText(t, r.agent, "call_mcp_tool", seed, false)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", seed, true, "waiting for a person's approval")

	apptest.Must(0, r.answer(r.admin, true, ""))
	moved := upstreamtest.NewMock(t, "seed_clouds")
	r.moveTo(moved.URL)
	r.Do(r.Admin, "PUT /catalog/grants/"+catalogWeatherPath, `{"approved":true}`).Expect(200)
	apptest.WantToolText(t, r.agent, "call_mcp_tool", seed, true, "waiting for a person's approval")
	if first, second := r.server.Counts().Calls, moved.Counts().Calls; first != 2 || second != 0 {
		t.Errorf("the server had %d calls, and %d at its new address", first, second)
	}
}
