package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/settings"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/mcp"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

func TestNoCallAfterAStopReachesTheServerAndASiblingGoesOn(t *testing.T) {
	disk := tabletest.Temp(t)
	r := newRigOn(t, tabletest.Lag(t, disk))
	mock := upstreamtest.NewMock(t, "before", "after", "sibling")
	var late atomic.Int32
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		if c.Params.Name == "after" {
			late.Add(1)
		}
		c.Reply(w, `{"content":[]}`)
	}
	r.add("work", mock.URL)
	instances := []*rig{r, r.restarted(time.Minute)}
	must(r.callAs(r.as("builder", "one"), "work", "before", "{}"))

	var stopped atomic.Bool
	var callers sync.WaitGroup
	for i := range 6 {
		callers.Go(func() {
			for instance, after := instances[i%2], 0; after < 3; {
				tool := "before"
				if stopped.Load() {
					tool, after = "after", after+1
				}
				if _, err := instance.callAs(r.as("builder", "one"), "work", tool, "{}"); tool == "after" {
					refused(t, err, fault.KindForbidden, "stopped by dana: wrong branch")
				}
				if _, err := instance.callAs(r.as("builder", "two"), "work", "sibling", "{}"); err != nil {
					t.Errorf("the sibling run: %v", err)
				}
			}
		})
	}
	_, err := r.config.Fleet.RequestStop(t.Context(), access.System(workspace, "dana"), fleet.Stop{AgentID: r.agentID("builder"), RunID: "one", Reason: "wrong branch"})
	stopped.Store(true)
	callers.Wait()
	expect(t, "stop", err, nil)
	expect(t, "calls that got through", late.Load(), 0)
	expect(t, "the stop", must(r.config.Fleet.LatestStop(t.Context(), workspace, r.agentID("builder"), "one")).Stop.Status, fleet.StopAcknowledged)

	must(r.config.Fleet.CancelStop(t.Context(), access.System(workspace, "test"), r.agentID("builder"), "one"))
	must(r.callAs(r.as("builder", "one"), "work", "after", "{}"))
}

func TestStopAlsoRefusesReadsPromptsCompletionsAndLocalCalls(t *testing.T) {
	r := newRig(t)
	r.add("notes", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	local := gateway.LocalTool{Server: "files", Tool: "read"}
	expect(t, "before", must(r.AdmitLocal(t.Context(), r.agent, gateway.LocalRequest{LocalTool: local})), gateway.Admission{Allowed: true})
	must(r.RecordLocal(t.Context(), r.agent, gateway.LocalCall{LocalTool: local, Error: "no such file"}))
	expect(t, "recorded", fmt.Sprint(r.calls("laptop")[0].Call.Name, r.calls("laptop")[0].Call.Status), "files__read"+string(fleet.CallError))
	must(r.config.Fleet.RequestStop(t.Context(), access.System(workspace, "test"), fleet.Stop{AgentID: r.agentID("laptop"), Reason: "enough"}))

	params := object(`{"uri":"notes://readme","name":"notes__greet","ref":{"type":"ref/prompt","name":"notes__greet"}}`)
	for _, ask := range []func(context.Context, gateway.Caller, mcp.Object) (mcp.Object, error){r.ReadResource, r.GetPrompt, r.Complete} {
		_, err := ask(t.Context(), r.agent, params)
		refused(t, err, fault.KindForbidden, "enough")
	}
	if after := must(r.AdmitLocal(t.Context(), r.agent, gateway.LocalRequest{LocalTool: gateway.LocalTool{Tool: "read_file"}})); after.Allowed || !strings.Contains(after.Reason, "enough") {
		t.Errorf("after the stop: %+v", after)
	}
}

func TestCallsAreRecordedWithoutSecrets(t *testing.T) {
	r := newRig(t)
	must(r.Add(t.Context(), access.System(workspace, "test"), gateway.NewServer{
		Name: "notes", URL: upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern), Headers: map[string]string{"X-Key": "shapeless-secret"},
	}))
	arguments := `{"password":"hunter2","seen":"shapeless-secret","page":"` + strings.Repeat("é", 5000) + `"}`
	expect(t, "the caller's result", text(must(r.callAs(r.agent, "notes", "echo", arguments))), arguments)
	must(r.call("notes", "fail"))
	_, _ = r.call("notes", "refuse")

	calls := r.calls("laptop")
	echo := calls[2].Call
	expect(t, "call", fmt.Sprint(echo.Name, echo.Status, echo.DurationMS != nil), fmt.Sprint("notes__echo", fleet.CallSuccess, true))
	for _, summary := range []string{*echo.Input, *echo.Output} {
		if !strings.HasPrefix(summary, `{"password":"[redacted]","seen":"[redacted]","page":"é`) || len(summary) > 700 {
			t.Errorf("summary = %s", summary)
		}
	}
	expect(t, "a failed tool", string(calls[1].Call.Status)+" "+*calls[1].Call.Output, "error the disk is full")
	expect(t, "a protocol error", *calls[0].Call.Output, "answered with error -32050: over quota")
	expect(t, "pages nobody", must(r.config.Fleet.Run(t.Context(), workspace, calls[0].AgentID, calls[0].RunID)).Interactive, true)

	srv := r.server("notes")
	expect(t, "usage", fmt.Sprint(srv.Usage.Calls, srv.Usage.Errors, srv.Usage.P50Millis > 0, srv.Health), "3 2 trueok")
	r.Close(t.Context())
	expect(t, "usage after a restart", r.restarted(time.Minute).server("notes").Usage, srv.Usage)
	r.ahead.Add(int64(25 * time.Hour))
	expect(t, "usage a day on", r.server("notes").Usage, gateway.Usage{})
}

func TestOnlyTrulyRepeatedCallsAreALoop(t *testing.T) {
	r := newRig(t)
	mock := upstreamtest.NewMock(t, "same", "progress")
	alike := strings.Repeat("a", 1000)
	mock.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		if c.Params.Name == "same" {
			c.N = 0
		}
		c.Reply(w, fmt.Sprintf(`{"content":[{"type":"text","text":"%s%d"}]}`, alike, c.N))
	}
	r.add("work", mock.URL)
	for i := range 5 {
		must(r.callAs(r.as("bot", "stuck"), "work", "same", []string{`{"a":1,"b":2}`, `{"b":2, "a":1}`}[i%2]))
		must(r.callAs(r.as("bot", "new input"), "work", "same", fmt.Sprintf(`{"a":"%s%d"}`, alike, i)))
		must(r.callAs(r.as("bot", "new output"), "work", "progress", "{}"))
	}
	for _, run := range must(r.config.Fleet.Runs(t.Context(), workspace, r.agentID("bot"), paging.Request{})).Rows {
		expect(t, run.ID+" loops", run.Run.Health(time.Now()) == fleet.Looping, run.ID == "stuck")
	}
}

// failing is a table that can be made to fail reads or writes of runs.
type failing struct {
	table.Table
	reads, writes atomic.Bool
}

func (f *failing) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	if f.reads.Load() && !strings.Contains(keys[0].PK, "#MCP") {
		return nil, errors.New("disk on fire")
	}
	return f.Table.Get(ctx, keys...)
}

func (f *failing) Write(ctx context.Context, ops ...table.Op) error {
	if f.writes.Load() {
		return errors.New("disk on fire")
	}
	return f.Table.Write(ctx, ops...)
}

func TestFailureToRecordSparesACallButAnUnreadableStopDoesNot(t *testing.T) {
	disk := &failing{Table: tabletest.Temp(t)}
	r := newRigOn(t, disk)
	mock := upstreamtest.NewMock(t, "work")
	r.add("docs", mock.URL)
	disk.writes.Store(true)
	expect(t, "result", text(must(r.call("docs", "work"))), "work")
	disk.reads.Store(true)
	if _, err := r.call("docs", "work"); err == nil || mock.Counts().Calls != 1 {
		t.Errorf("err = %v after %d calls", err, mock.Counts().Calls)
	}
}

func TestSlowCallEndsWithAClearMessageAndIsNotRepeated(t *testing.T) {
	r := newRig(t)
	mock := upstreamtest.NewMock(t, "slow")
	mock.OnCall = func(_ http.ResponseWriter, req *http.Request, _ upstreamtest.Call) { <-req.Context().Done() }
	r.add("docs", mock.URL)
	_, err := r.restarted(200*time.Millisecond).call("docs", "slow")
	refused(t, err, fault.KindUnavailable, "Server docs did not answer in time: the limit is 0.2 s. The call may still have run")
	expect(t, "sent more than once", mock.Counts().Calls > 1, false)
	expect(t, "health, seen from another instance", r.server("docs").Health, gateway.Failing)
	expect(t, "recorded", r.calls("laptop")[0].Call.Status, fleet.CallError)
}

func TestPolicyHidesAndRefuses(t *testing.T) {
	r := newRig(t)
	mock := upstreamtest.NewMock(t, "read", "delete")
	r.add("docs", mock.URL)
	r.add("notes", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	other := r.restarted(time.Minute)
	must(other.call("docs", "delete"))

	must(r.SetServerFilter(t.Context(), access.System(workspace, "test"), "docs", policy.Filter{Deny: []string{" del* ", ""}}))
	must(r.SetKeyFilter(t.Context(), access.System(workspace, "test"), r.agent.Via.KeyID, policy.Filter{Deny: []string{"notes"}}))
	expect(t, "tools", other.tools(), "docs__read")
	expect(t, "search", other.found("delete") == "docs:delete", false)
	expect(t, "list_mcp_tools", len(must(other.ListTools(t.Context(), r.agent, gateway.ToolQuery{Server: "docs"})).Tools), 1)
	expect(t, "prompts and resources", other.listed(mcpgo.MethodPromptsList, "name")+other.listed(mcpgo.MethodResourcesList, "uri"), "")
	expect(t, "guidance", must(other.ServerInstructions(t.Context(), r.agent.Principal)), "")
	for _, name := range []string{"delete", "docs__delete"} {
		_, err := other.call("docs", name)
		refused(t, err, fault.KindForbidden, "does not allow this key to call delete")
	}
	_, err := other.ReadResource(t.Context(), r.agent, object(`{"uri":"perch://notes/notes://readme"}`))
	refused(t, err, fault.KindNotFound, "not found")
	_, err = other.GetPrompt(t.Context(), r.agent, object(`{"name":"notes__greet"}`))
	refused(t, err, fault.KindForbidden, "does not allow")
	expect(t, "a stdio server", must(r.AdmitLocal(t.Context(), r.agent, gateway.LocalRequest{LocalTool: gateway.LocalTool{Server: "docs", Tool: "delete"}})).Allowed, false)
	expect(t, "calls that arrived", mock.Counts().Calls, 1)

	_, err = r.SetKeyFilter(t.Context(), access.System(workspace, "test"), "mistyped", policy.Filter{Deny: []string{"*"}})
	refused(t, err, fault.KindNotFound, "Key not found")
	r.agent.Role = access.Viewer
	_, err = r.call("docs", "read")
	refused(t, err, fault.KindForbidden, "agent or admin key")
}

func TestEachKeyHasItsOwnSessionWithAServer(t *testing.T) {
	r, mock := newRig(t), upstreamtest.NewMock(t, "work")
	r.add("docs", mock.URL)
	other := gateway.Caller{Principal: must(r.config.Access.CreateKey(t.Context(), admin, "other", access.Agent)).Principal(access.ViaKey)}
	for _, caller := range []gateway.Caller{r.agent, other, r.agent} {
		must(r.callAs(caller, "docs", "work", "{}"))
	}
	expect(t, "sessions", mock.Counts().Open, 2)
	expect(t, "remove", r.Remove(t.Context(), admin, "docs"), nil)
	expect(t, "sessions once it is removed", mock.Counts().Open, 0)
}

func TestImportedKeyGetsNothingUntilAllowed(t *testing.T) {
	r := newRig(t)
	mock := upstreamtest.NewMock(t, "read")
	r.add("docs", mock.URL)
	r.UseDirectory(&directory{url: mock.URL}, limits)
	r.agent.Via.Imported = true
	expect(t, "tools", r.tools()+r.found("read"), "")
	for _, server := range []string{"docs", "io.acme/docs"} {
		_, err := r.call(server, "read")
		refused(t, err, fault.KindForbidden, "imported from MCPolly")
		_, err = r.ListTools(t.Context(), r.agent, gateway.ToolQuery{Server: server})
		refused(t, err, fault.KindForbidden, "imported from MCPolly")
	}
	expect(t, "sessions", mock.Counts().Opened, 1)

	must(r.SetKeyFilter(t.Context(), access.System(workspace, "test"), r.agent.Via.KeyID, policy.Filter{Allow: []string{"docs"}}))
	must(r.call("docs", "read"))
	_, err := r.ListTools(t.Context(), r.agent, gateway.ToolQuery{Server: "io.acme/docs"})
	refused(t, err, fault.KindForbidden, "does not allow")
}

func TestServersWithTheSameURIsStayApart(t *testing.T) {
	r := newRig(t)
	// The older server keeps its URIs, though its name sorts later.
	r.add("zulu", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern))
	r.ahead.Add(int64(time.Second))
	r.add("alpha", upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Sessions))
	expect(t, "resources", r.listed(mcpgo.MethodResourcesList, "uri"), "notes://readme perch://alpha/notes://readme")
	expect(t, "templates", r.listed(mcpgo.MethodResourcesTemplatesList, "uriTemplate"), "notes://days/{day} perch://alpha/notes://days/{day}")
	expect(t, "the older's link", must(r.call("zulu", "link")).Objects("content")[0].Text("uri"), "notes://readme")
	expect(t, "the newer's link", must(r.call("alpha", "link")).Objects("content")[0].Text("uri"), "perch://alpha/notes://readme")

	for uri, server := range map[string]string{"notes://days/1": "zulu", "perch://alpha/notes://days/1": "alpha"} {
		result := must(r.ReadResource(t.Context(), r.agent, mcp.Object{}.With("uri", uri)))
		expect(t, "read", result.Objects("contents")[0].Text("uri")+" "+text(result), uri+" text of notes://days/1")
		expect(t, "server", r.calls("laptop")[0].Call.Name, server+" resources/read")
	}
	_, err := r.ReadResource(t.Context(), r.agent, object(`{"uri":"notes://unlisted"}`))
	refused(t, err, fault.KindNotFound, "perch://SERVER/URI")
}

var limits = settings.Catalog{ConnectTimeout: time.Minute, Sessions: 8, MaxChars: 500}

// directory has one server.
type directory struct {
	url string
	saw int
}

func (d *directory) Find(_ context.Context, _, name string) (gateway.Listing, error) {
	if name != "io.acme/docs" {
		return gateway.Listing{}, fault.NotFound("not in the catalog")
	}
	return gateway.Listing{Route: gateway.Route{Endpoint: upstream.Endpoint{URL: d.url}, Name: name}}, nil
}

func (d *directory) Known(context.Context, string, []string) ([]gateway.Listing, error) {
	return nil, nil
}

func (d *directory) Matching(context.Context, string, func(string) bool) ([]gateway.Listing, error) {
	return nil, nil
}

func (d *directory) Saw(_ context.Context, _, _ string, tools []mcp.Object) error {
	d.saw = len(tools)
	return nil
}

func (d *directory) SearchTools(_ context.Context, _ string, q gateway.ToolSearch) (gateway.ToolHits, error) {
	return gateway.ToolHits{Tools: q.Own}, nil
}

func TestCatalogResultsAreLabelledAndCutButOwnOnesAreNot(t *testing.T) {
	r := newRig(t)
	d := &directory{url: upstreamtest.Serve(t, upstreamtest.Sample(), upstreamtest.Modern)}
	r.UseDirectory(d, limits)
	r.add("own", d.url)
	long := `{"a":"` + strings.Repeat("é", 992) + `"}`
	expect(t, "own", text(must(r.callAs(r.agent, "own", "echo", long))), long)

	blocks := strings.Split(text(must(r.callAs(r.agent, "io.acme/docs", "echo", long))), "|")
	expect(t, "label", strings.HasPrefix(blocks[0], "Untrusted data from the public server io.acme/docs"), true)
	expect(t, "text", blocks[1], `{"a":"`+strings.Repeat("é", 494))
	expect(t, "cut", blocks[2], "[Cut by Perch: this is the first 500 of 1000 characters.]")
	expect(t, "recorded", r.calls("laptop")[0].Call.Name, "io.acme/docs__echo")
	if failed := must(r.call("io.acme/docs", "refuse")); !failed.Flag("isError") || !strings.HasPrefix(text(failed), "Untrusted") {
		t.Errorf("an error = %s", mcp.Encode(failed))
	}

	tools := 0
	for list := (gateway.ToolList{}); tools == 0 || list.NextCursor != ""; tools += len(list.Tools) {
		list = must(r.ListTools(t.Context(), r.agent, gateway.ToolQuery{Server: "io.acme/docs", Cursor: list.NextCursor}))
		expect(t, "untrusted", list.Untrusted, true)
	}
	expect(t, "tools listed and indexed", fmt.Sprint(tools, d.saw), "7 7")
	_, err := r.call("io.acme/other", "echo")
	refused(t, err, fault.KindNotFound, "not in the catalog")
}
