package otlp_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
)

// total is a cumulative count of a session's input, between two seconds of the hour before the clock's start.
func total(session string, since, at, tokens int) string {
	nanos := func(s int) int64 { return apptest.Epoch.Add(time.Duration(s)*time.Second - time.Hour).UnixNano() }
	return fmt.Sprintf(`{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "claude_code.token.usage", "sum": {"aggregationTemporality": 2,
		"dataPoints": [{"asInt": "%d", "startTimeUnixNano": "%d", "timeUnixNano": "%d", %s}]}}]}]}]}`,
		tokens, nanos(since), nanos(at), attributes("type=input session.id="+session))
}

func inputOf(p *apptest.Perch, session string) int64 {
	runs := allRuns(p)
	return runs[slices.IndexFunc(runs, func(r v1.Run) bool { return r.RunID == session })].Usage.InputTokens
}

func TestACumulativeCounterCountsItsGrowth(t *testing.T) {
	p := apptest.Start(t)
	for i, step := range []struct {
		export string
		want   int64
	}{
		{total("s", 0, 10, 100), 100},
		{total("s", 0, 30, 250), 250},
		{total("s", 0, 20, 180), 250}, // late
		{total("s", 0, 40, 250), 250},
		{total("s", 50, 60, 300), 550}, // a new process
		{total("s", 50, 70, 20), 570},  // begun again, with no new start
		{counter("s", "token", 2, "type=input", 1), 571},
		{counter("s", "token", 2, "type=input", 3), 573}, // with no times at all
		{counter("s", "token", 2, "type=input", 1), 573},
	} {
		export(p, "metrics", step.export)
		if got := inputOf(p, "s"); got != step.want {
			t.Fatalf("after step %d: got %d", i, got)
		}
	}
}

func TestCumulativeTotalsCountTheSameInAnyOrder(t *testing.T) {
	p := apptest.Start(t)
	for seed := range uint64(8) {
		random, session := rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("s", seed)
		var exports []string
		want := 0
		for process := range 3 {
			tokens := 0
			for second := range 4 {
				tokens += 1 + random.IntN(100)
				exports = append(exports, total(session, 10*process, 10*process+second, tokens))
			}
			want += tokens
		}
		exports = append(exports, exports[:6]...)
		random.Shuffle(len(exports), func(i, j int) { exports[i], exports[j] = exports[j], exports[i] })
		for _, body := range exports {
			p.Do(p.Agent, "POST //v1/metrics", body).Expect(200)
		}
		if got := inputOf(p, session); got != int64(want) {
			t.Errorf("seed %d: got %d, want %d", seed, got, want)
		}
	}
}

func TestACounterIsRightAfterExportsThatFailedAndWereNotSentAgain(t *testing.T) {
	var faulty *tabletest.Faulty
	p := apptest.Start(t, func(o *app.Options) {
		faulty = tabletest.Inject(o.Table, 1, tabletest.Faults{})
		o.Table, o.Log = faulty, slog.New(slog.DiscardHandler)
	})
	export(p, "metrics", total("s", 0, 0, 1))
	faulty.Set(tabletest.Faults{Timeout: 0.05, LostReply: 0.2, Conflict: 0.1})
	failures := 0
	for second := 1; second < 60; second++ {
		if p.Do(p.Agent, "POST //v1/metrics", total("s", 0, second, second*second)).Status != 200 {
			failures++
		}
	}
	faulty.Set(tabletest.Faults{})
	export(p, "metrics", total("s", 0, 60, 3600))
	if got := inputOf(p, "s"); got != 3600 || failures == 0 {
		t.Errorf("got %d after %d failures", got, failures)
	}
}

func events(service string, records ...string) string {
	body := ""
	for i, pairs := range records {
		if i > 0 {
			body += ","
		}
		body += "{" + attributes(pairs) + "}"
	}
	return fmt.Sprintf(`{"resourceLogs": [{"resource": {%s}, "scopeLogs": [{"logRecords": [%s]}]}]}`, attributes("service.name="+service), body)
}

func TestGeminisEventsCountThoughtsAndOutrankItsSpans(t *testing.T) {
	p := apptest.Start(t)
	export(p, "logs", events("gemini-cli", "event.name=gemini_cli.user_prompt session.id=s"))
	export(p, "traces", spans("service.name=gemini-cli session.id=s", span(1, 0, 0, 1, "llm_call", "gen_ai.usage.input_tokens=100 gen_ai.usage.output_tokens=5")))
	export(p, "logs", events("gemini-cli",
		"event.name=gemini_cli.api_response session.id=s input_token_count=100 cached_content_token_count=80 output_token_count=5 thoughts_token_count=40"))
	if _, run := onlyRun(p, "gemini-cli"); run.Usage != (v1.Usage{InputTokens: 20, CacheReadTokens: 80, OutputTokens: 45}) {
		t.Errorf("got %+v", run)
	}
}

func TestGeminisRoutingRequestsCountOnceWhicheverSourceComesFirst(t *testing.T) {
	const response = "event.name=gemini_cli.api_response session.id=s1 "
	sources := map[string]func(*apptest.Perch){
		"hooks": func(p *apptest.Perch) {
			p.Do(p.Agent, "POST /reports", `{"reports": [{"kind": "usage", "agent": "shop", "run_id": "s1", "meter": "hook", "usage": {"input_tokens": 100}}]}`).Expect(200)
		},
		"events": func(p *apptest.Perch) {
			export(p, "logs", events("gemini-cli", response+"role=utility_router input_token_count=7", response+"role=main input_token_count=100"))
		},
		"spans": func(p *apptest.Perch) {
			export(p, "traces", spans("service.name=gemini-cli session.id=s1",
				span(1, 0, 0, 1, "llm_call", "gen_ai.usage.input_tokens=7"), span(2, 0, 1, 2, "llm_call", "gen_ai.usage.input_tokens=100")))
		},
	}
	for first, send := range sources {
		p := apptest.Start(t)
		hooked(p, fleet.Running)
		send(p)
		for name, send := range sources {
			if name != first {
				send(p)
			}
		}
		if got := inputOf(p, "s1"); got != 107 {
			t.Errorf("with %s first: got %d tokens", first, got)
		}
	}
}

func TestASubagentsSessionIsPartOfItsParentsRun(t *testing.T) {
	spawn := func(parent, child string) string {
		return fmt.Sprintf(`event.name=codex.tool_result conversation.id=%s tool_name=spawn_agent output={"agent_id":%q}`, parent, child)
	}
	reply := func(session string, tokens int) string {
		return fmt.Sprintf("event.name=codex.sse_event conversation.id=%s input_token_count=%d", session, tokens)
	}
	p := apptest.Start(t)
	hooked(p, fleet.Running)
	export(p, "logs", events("codex_exec", reply("grandchild", 1), spawn("child", "grandchild"), spawn("s1", "child"), spawn("s1", "quiet")))
	export(p, "logs", events("codex_exec", reply("quiet", 10), reply("s1", 100)))
	export(p, "traces", spans("service.name=opencode",
		span(2, 1, 1, 2, "ai.toolCall", "ai.toolCall.name=bash session.id=helper"),
		span(1, 0, 0, 3, "ai.streamText", "ai.operationId=ai.streamText session.id=helper ai.request.headers.x-parent-session-id=s1")))
	if _, run := onlyRun(p, "shop"); run.Usage.InputTokens != 111 || len(treeOf(p, run).Nodes) != 8 {
		t.Errorf("got %+v, with %+v", run, treeOf(p, run).Nodes)
	}
}

func TestTheHooksOfASessionThatTelemetryBeganHearOfItsStop(t *testing.T) {
	p := apptest.Start(t)
	export(p, "logs", apiRequest("s1", "request_id=a input_tokens=10"))
	hooked(p, fleet.Running)
	path, _ := onlyRun(p, "claude-code")
	p.Do(p.Admin, "POST "+path+"/stop", `{"run_id": "s1"}`)
	signal := apptest.Must(p.Fleet.Signal(t.Context(), admin(), fleet.Target{AgentName: "shop", RunID: "s1"}))
	if !signal.StopRequested {
		t.Errorf("got %+v", signal)
	}
}
