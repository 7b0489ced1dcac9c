package connector_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/localdev/perchtest"
	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/paging"
)

const isWaiting = "waiting for a person's approval"

// holdAll has every tool that is not read-only held, with no wait.
func (r rig) holdAll() {
	r.perch.Gateway.HoldWait, r.perch.Gateway.CallTimeout = 0, 10*time.Second
	r.perch.Do(r.perch.Admin, "PUT /gateway/policy/servers", `{"server":"*","ask_unless_read_only":true}`).Expect(200)
}

// answer waits for a question, answers it, and returns what it showed.
func (r rig) answer(approve bool, note string) (shown string) {
	ctx := r.T.Context()
	admin := must(r.perch.Access.Authenticate(ctx, access.KeyProof(r.perch.Admin), access.Manage))
	var open []ask.Question
	perchtest.Eventually(r.T, "a question", func() bool {
		open = must(r.perch.Ask.List(ctx, admin, ask.Filter{Status: ask.Pending}, paging.Request{})).Rows
		return len(open) > 0
	})
	shown = string(must(r.perch.Ask.Payload(ctx, admin, open[0])))
	must(r.perch.Ask.Answer(ctx, admin, open[0].ID, ask.Reply{Approve: &approve, Note: note}))
	return shown
}

func TestAStdioServersCallIsHeldUntilItIsApproved(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{legacy, modern} {
		r := newRig(t)
		r.Settings(sampleServer(r.Machine, "notes"))
		r.holdAll()
		s := r.connect(clientOptions{revision: revision})
		s.lists("notes__count")
		s.ok("notes__add", `{"a":1,"b":2}`, `"sum":3`)
		const args = `{"n":9007199254740993,"s":"\u202e<é>"}`
		for range 3 {
			s.refused("notes__count", args, isWaiting)
			s.refused("call_mcp_tool", `{"server":"notes","tool":"count","arguments":`+args+`}`, isWaiting)
		}
		equal(t, "health", r.runs("project")[0].Health, fleet.Waiting)
		equal(t, "what is shown", r.answer(true, ""), args)
		equal(t, "the server's count", s.ok("notes__count", args), "1")

		s.refused("notes__count", args, isWaiting)
		r.answer(false, "Once is enough")
		s.refused("notes__count", args, "Once is enough")
		equal(t, "calls", r.calls("project"), "notes__add notes__count notes__count!")
	}
}

func TestARunsOriginIsKnownBeforeItsFirstQuestion(t *testing.T) {
	t.Parallel()
	for _, first := range [][2]string{
		{"ops__deploy", `{}`},
		{"call_mcp_tool", `{"server":"ops","tool":"deploy"}`},
		{"notes__count", `{}`},
		{"ask_person", `{"question":"Shall I?","wait_seconds":0}`},
	} {
		r := newRig(t)
		r.addUpstream("ops", upstreamtest.NewMock(t, "deploy").URL)
		r.Settings(sampleServer(r.Machine, "notes"))
		r.holdAll()
		receiver := channeltest.New(t, "generic")
		rule := `{"name":"asks","condition":"agent_waiting","channel_type":"generic","webhook_url":"` + receiver.URL + `"}`
		r.perch.Do(r.perch.Admin, "POST /alerts", rule).Expect(201)
		s := r.connect(clientOptions{})
		if first[0] == "ask_person" {
			s.ok(first[0], first[1], "pending")
		} else {
			s.refused(first[0], first[1], isWaiting)
		}
		r.perch.RunJobs()
		alerts := channeltest.Bodies[channel.Webhook](t, receiver)
		if len(alerts) != 1 || alerts[0].Client != "tester" || alerts[0].Host == "" {
			t.Errorf("after %s, the alerts are %+v", first[0], alerts)
		}
	}
}

func TestAnApprovalIsForOneProgramAndNeedsPerch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var down atomic.Bool
	perch := must(r.perch.Handler())
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		perch.ServeHTTP(w, req)
	}))
	t.Cleanup(front.Close)
	r.Env = append(r.Env, "PERCH_URL="+front.URL, "PERCH_AGENT_NAME=bot", "PERCH_RUN_ID=run-1")
	r.holdAll()
	r.Settings(sampleServer(r.Machine, "notes", "staging"))
	staging := r.connect(clientOptions{})
	staging.refused("notes__count", `{}`, isWaiting)
	r.answer(true, "")

	r.Settings(sampleServer(r.Machine, "notes", "production"))
	r.connect(clientOptions{}).refused("notes__count", `{}`, isWaiting)
	down.Store(true)
	staging.refused("notes__count", `{}`, "the call was not made")
	down.Store(false)
	// This is all that an older connector sends.
	r.perch.Do(r.perch.Agent, "POST /gateway/admit", `{"server":"notes","tool":"count"}`, "X-Perch-Agent", "bot", "X-Perch-Run", "run-1").
		Expect(200, `"allowed":false`, "upgrade perch")
	equal(t, "the server's count", staging.ok("notes__count", `{}`), "1")
}

func TestAWorkflowWaitsForItsHeldSteps(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	remote := upstreamtest.NewMock(t, "deploy")
	r.addUpstream("ops", remote.URL)
	r.Settings(sampleServer(r.Machine, "notes"))
	r.holdAll()
	r.perch.Gateway.HoldWait = 20 * time.Millisecond
	r.Write(".perch/workflows/w.yml", "steps:\n- {tool: ops__deploy}\n- {tool: notes__count}\n- {tool: ops__deploy}\n")
	var approver sync.WaitGroup
	defer approver.Wait()
	approver.Go(func() {
		r.answer(true, "")
		r.answer(true, "")
		r.answer(false, "Not twice")
	})
	r.connect(clientOptions{}).refused("run_workflow", `{"name":"w"}`, "Not twice")
	equal(t, "deployments", remote.Counts().Calls, 1)
	equal(t, "steps", strings.HasPrefix(r.calls("project"), "ops__deploy notes__count ops__deploy!"), true)
}

func TestAPackageIsRequestedFromTheAdminsAndThenHeld(t *testing.T) {
	t.Parallel()
	r := packageRig(t, "")
	r.Settings("packages: [{name: weather-mcp, registry: npm}]")
	r.holdAll()
	r.perch.Do(r.perch.Admin, "DELETE /catalog/grants/io.example%2Fweather", nil).Expect(204)
	s := r.connect(clientOptions{})
	s.refused("call_mcp_tool", packageCall("weather", "count"), "sent the admins a request")
	equal(t, "the request names the package", strings.Contains(r.answer(true, ""), "npm weather-mcp"), true)

	s.ok("call_mcp_tool", `{"server":"io.example/weather","tool":"add","arguments":{"a":1,"b":2}}`, `"sum":3`)
	s.refused("call_mcp_tool", packageCall("weather", "count"), isWaiting)
	r.answer(true, "Tell me the count")
	s.ok("call_mcp_tool", packageCall("weather", "count"), "Untrusted", "1", "Their note: Tell me the count")
}

func TestAnApprovedStdioCallGoesOnAfterItsServerAsksForInput(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Settings(sampleServer(r.Machine, "notes", "asks"))
	r.holdAll()
	s := r.connect(clientOptions{revision: modern, roots: []string{r.Project}})
	s.refused("notes__confirm", `{}`, isWaiting)
	r.answer(true, "Only this once")
	s.ok("notes__confirm", `{}`, "confirmed", "Their note: Only this once")
	s.refused("notes__confirm", `{}`, isWaiting)
}

func TestAWorkflowsResultHasTheNotesOnItsSteps(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	remote := upstreamtest.NewMock(t, "deploy")
	remote.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		c.Reply(w, `{"content":[],"structuredContent":{"n":1}}`)
	}
	r.addUpstream("ops", remote.URL)
	r.Settings(sampleServer(r.Machine, "notes"))
	r.holdAll()
	r.perch.Gateway.HoldWait = 20 * time.Millisecond
	r.Write(".perch/workflows/inner.yml", "steps:\n- {tool: notes__count}\n")
	r.Write(".perch/workflows/w.yml", "steps:\n- {id: a, tool: ops__deploy}\n- {tool: run_workflow, with: {name: inner}}\noutput: '{{ steps.a }}'\n")
	var approver sync.WaitGroup
	defer approver.Wait()
	approver.Go(func() {
		r.answer(true, "Watch the graphs")
		r.answer(true, "Once only")
	})
	result := decode[struct {
		Notes  []string `json:"approval_notes"`
		Output json.RawMessage
	}](r.connect(clientOptions{}).ok("run_workflow", `{"name":"w"}`))
	equal(t, "the step's value", string(result.Output), `{"n":1}`)
	notes := strings.Join(result.Notes, "\n")
	equal(t, notes, regexp.MustCompile(`^ops__deploy: .*Watch the graphs\nnotes__count: .*Once only$`).MatchString(notes), true)
}

func TestAStdioCallThatCannotFinishFailsWithItsNote(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Settings(sampleServer(r.Machine, "notes", "asks"))
	r.holdAll()
	s := r.connect(clientOptions{revision: legacy})
	for _, call := range []struct{ tool, cause string }{{"notes__confirm", "asked for more input"}, {"notes__crash", "closed the connection"}} {
		s.refused(call.tool, `{}`, isWaiting)
		r.answer(true, "Only this once")
		s.refused(call.tool, `{}`, call.cause, "Their note: Only this once")
	}
}

func TestAWorkflowFailsAtAStepThatAsksForInput(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	asking := upstreamtest.Sample()
	upstreamtest.AddTool(asking, "confirm", "Ask the client first.", upstreamtest.Confirm)
	r.addUpstream("ops", upstreamtest.Serve(t, asking, upstreamtest.Modern))
	linking := upstreamtest.NewMock(t, "pay")
	linking.OnCall = func(w http.ResponseWriter, _ *http.Request, c upstreamtest.Call) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32042,"message":"Sign in","data":{"elicitations":[{"url":"https://shop.example/in"}]}}}`, c.ID)
	}
	r.addUpstream("shop", linking.URL)
	r.Settings(sampleServer(r.Machine, "notes", "asks"))
	s := r.connect(clientOptions{revision: modern, roots: []string{r.Project}})
	for tool, cause := range map[string]string{"ops__confirm": "asked for more input", "notes__confirm": "asked for more input", "shop__pay": "https://shop.example/in"} {
		r.Write(".perch/workflows/w.yml", "steps:\n- {tool: "+tool+"}\n")
		s.refused("run_workflow", `{"name":"w"}`, cause)
	}
}
