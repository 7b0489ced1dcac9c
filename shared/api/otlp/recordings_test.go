package otlp_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/modeltest"
	"perch/shared/access"
	"perch/shared/api/otlp/otlptest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/trace"
)

// These checks are for the recordings and, under make integration, for the real senders.

func admin() access.Principal { return access.System(access.DefaultWorkspace, "test") }

func keepContent(p *apptest.Perch) {
	if err := p.Traces.Configure(p.T.Context(), admin(), trace.Settings{KeepContent: true}); err != nil {
		p.T.Fatal(err)
	}
}

func allRuns(p *apptest.Perch) (runs []v1.Run) {
	for _, agent := range apptest.Get[[]v1.Agent](p, "/agents") {
		runs = append(runs, apptest.Get[[]v1.Run](p, "/agents/"+agent.ID+"/runs")...)
	}
	return runs
}

func treeOf(p *apptest.Perch, run v1.Run) *trace.Tree {
	return apptest.Must(p.Traces.Tree(p.T.Context(), access.DefaultWorkspace, run.AgentID, run.RunID))
}

func callsOf(p *apptest.Perch, run v1.Run) []rest.ToolCallEvent {
	return apptest.Get[[]rest.ToolCallEvent](p, "/agents/"+run.AgentID+"/tool-calls")
}

// hasTokensOf reports whether a usage is that of so many of the scripted model's replies.
func hasTokensOf(u v1.Usage, replies int64) bool {
	return u.InputTokens == replies*modeltest.InputTokens && u.OutputTokens == replies*modeltest.OutputTokens &&
		u.CacheReadTokens == replies*modeltest.CachedTokens && u.CacheWriteTokens == 0
}

// stored returns every item and blob, and whatever is compressed in them.
func stored(p *apptest.Perch) string {
	var records [][]byte
	for key, data := range apptest.StoredRecords(p, "") {
		records = append(records, []byte(key+data))
	}
	for info, err := range p.Blobs.List(p.T.Context(), "", "") {
		body := apptest.Must(p.Blobs.Get(p.T.Context(), apptest.Must(info, err).Key))
		records = append(records, apptest.Must(io.ReadAll(body)))
		_ = body.Close()
	}
	var all bytes.Buffer
	for _, record := range records {
		all.Write(record)
		for at := range record {
			if !bytes.HasPrefix(record[at:], []byte("\x1f\x8b\x08")) {
				continue
			}
			if inflated, err := gzip.NewReader(bytes.NewReader(record[at:])); err == nil {
				inflated.Multistream(false)
				_, _ = all.ReadFrom(inflated) // the three bytes may be there by chance
			}
		}
	}
	return all.String()
}

func expectNoContent(t *testing.T, p *apptest.Perch) {
	t.Helper()
	all := stored(p)
	for _, content := range otlptest.Contents {
		if strings.Contains(all, content) {
			t.Errorf("%q is stored, though content is off", content)
		}
	}
}

// checkFramework checks two Perches that have had one execution's exports, with content off and on.
func checkFramework(t *testing.T, recording otlptest.Recording, off, on *apptest.Perch) {
	t.Helper()
	_, run := onlyRun(off, otlptest.Service)
	outcome := fleet.OutcomeSucceeded
	if recording.Failed {
		outcome = fleet.OutcomeFailed
	}
	if run.Outcome != outcome || !hasTokensOf(run.Usage, recording.Replies) {
		t.Errorf("the run is %+v", run)
	}
	// gpt-4o takes $2.50 for a million tokens of input, $1.25 if they are cached, and $10 for output.
	const perReply = (2.5*modeltest.InputTokens + 1.25*modeltest.CachedTokens + 10*modeltest.OutputTokens) / 1e6
	cost, told := run.Usage.EstimatedCostUSD, recording.Name == "pydantic-ai" || recording.Name == "two-instrumentations"
	if told {
		cost = run.Usage.CostUSD
	}
	if want := perReply * float64(recording.Replies); cost != run.Usage.CostUSD+run.Usage.EstimatedCostUSD || max(cost-want, want-cost) > 1e-9 {
		t.Errorf("want a cost of %g, got %+v", want, run.Usage)
	}
	for _, tool := range []string{"look_up_order", "ask_billing", otlptest.FailingTool} {
		calls := slices.DeleteFunc(callsOf(off, run), func(c rest.ToolCallEvent) bool { return c.ToolName != tool })
		if len(calls) != 1 || (calls[0].Status == fleet.CallError) != (tool == otlptest.FailingTool) {
			t.Errorf("the calls of %s are %+v", tool, calls)
		}
	}

	tree := treeOf(off, run)
	if tree.FirstFailure < 0 {
		t.Fatalf("nothing failed in %+v", tree)
	}
	failed := apptest.Must(off.Traces.Details(t.Context(), tree.Nodes[tree.FirstFailure:][:1]))[0]
	if failed.Tool != otlptest.FailingTool || !strings.Contains(failed.Error.Message, otlptest.Failure) ||
		strings.Contains(failed.Error.StackTrace, otlptest.FailingTool) == recording.NoStack {
		t.Errorf("the first failure is %+v, with %+v", failed, failed.Error)
	}
	expectNoContent(t, off)
	checkConversation(t, on)
}

// checkConversation reads the request that led to the failing call, and that call.
func checkConversation(t *testing.T, p *apptest.Perch) {
	t.Helper()
	_, run := onlyRun(p, otlptest.Service)
	tree, requests := treeOf(p, run), 0
	if !strings.Contains(stored(p), otlptest.Prompt) {
		t.Error("the search for stored content finds none, though it is on")
	}
	for _, node := range tree.Nodes {
		content := apptest.Must(p.Traces.Content(t.Context(), admin(), tree, node))
		if node.Kind == trace.KindTool && node.Failed && !bytes.Contains(content.Arguments, []byte(otlptest.Argument)) {
			t.Errorf("the failing call has %+v", content)
		}
		if node.Kind != trace.KindModel || content.Output[0].Parts[0].Tool != otlptest.FailingTool {
			continue
		}
		requests++
		var got []string
		for _, message := range slices.Concat(content.Input, content.Output) {
			for _, part := range message.Parts {
				got = append(got, text.Squeeze(message.Role+" "+string(part.Type)+" "+part.Text+string(part.JSON)))
			}
		}
		// The OpenAI Agents SDK tells the instructions only if the model's reply repeats them.
		got = slices.DeleteFunc(got, func(line string) bool { return line == "system text "+otlptest.Instructions })
		want := [][2]string{
			{"user text", otlptest.Prompt}, {"assistant tool_call {", otlptest.Argument}, {"assistant tool_call {", "input"},
			{"tool tool_result", otlptest.Result}, {"tool tool_result", otlptest.SubagentReply}, {"assistant tool_call {", otlptest.Argument},
		}
		if !slices.EqualFunc(got, want, func(line string, w [2]string) bool {
			return strings.HasPrefix(line, w[0]) && strings.Contains(line, w[1])
		}) {
			t.Errorf("the conversation is %q", got)
		}
	}
	if requests == 0 {
		t.Error("no request has the failing call as its reply")
	}
}

// checkSession checks a Perch that has heard of one coding session, in which the model gave any of these numbers of replies.
func checkSession(t *testing.T, p *apptest.Perch, replies ...int64) v1.Run {
	t.Helper()
	runs := allRuns(p)
	if agents := apptest.Get[[]v1.Agent](p, "/agents"); len(runs) != 1 || len(agents) != 1 {
		t.Fatalf("want one run, got %+v of %+v", runs, agents)
	}
	run := runs[0]
	if !slices.ContainsFunc(replies, func(n int64) bool { return hasTokensOf(run.Usage, n) }) || run.Client == "" {
		t.Errorf("after %d replies the run is %+v", replies, run)
	}
	shown := map[trace.Kind]int64{}
	for _, node := range treeOf(p, run).Nodes {
		shown[node.Kind]++
	}
	if calls := callsOf(p, run); len(calls) != 2 || shown[trace.KindTool] != 2 || !slices.Contains(replies, shown[trace.KindModel]) {
		t.Errorf("the calls are %+v, and the tree has %v", calls, shown)
	}
	return run
}

func replay(p *apptest.Perch, exports []otlptest.Export) {
	p.T.Helper()
	for _, e := range exports {
		export(p, e.Signal, string(e.Body))
	}
}

func TestRecordedFrameworks(t *testing.T) {
	for _, recording := range otlptest.Frameworks {
		t.Run(recording.Name, func(t *testing.T) {
			t.Parallel()
			off, on := apptest.Start(t), apptest.Start(t)
			keepContent(on)
			exports := recording.Exports(apptest.Epoch)
			replay(off, exports)
			replay(on, exports)
			checkFramework(t, recording, off, on)
		})
	}
}

// hookSession reports a recorded session as its hooks would, at its end.
func hookSession(p *apptest.Perch, session string, replies int64) {
	reports := []v1.Report{
		{Kind: fleet.KindStatus, State: fleet.Running, Origin: v1.Origin{Client: "hooked"}},
		{Kind: fleet.KindToolCall, ToolCall: v1.ToolCall{Name: "shell"}},
		{Kind: fleet.KindToolCall, ToolCall: v1.ToolCall{Name: "shell"}},
		{Kind: fleet.KindUsage, Control: v1.Control{Meter: "hook"}, Usage: v1.Usage{
			InputTokens: replies * modeltest.InputTokens, OutputTokens: replies * modeltest.OutputTokens, CacheReadTokens: replies * modeltest.CachedTokens,
		}},
		{Kind: fleet.KindStatus, State: fleet.Awaiting},
	}
	for i := range reports {
		reports[i].Agent, reports[i].RunID, reports[i].Enforced, reports[i].At = "shop", session, true, apptest.Epoch
	}
	p.Do(p.Agent, "POST /reports", v1.Reports{Reports: reports}).Expect(200, `"receipt"`)
}

func TestRecordedSessionsCountOnceWithAndWithoutHooks(t *testing.T) {
	for _, recording := range otlptest.Clients {
		t.Run(recording.Name, func(t *testing.T) {
			t.Parallel()
			telemetryFirst, hooksFirst := apptest.Start(t), apptest.Start(t)
			exports := recording.Exports(apptest.Epoch.Add(-time.Second))
			replay(telemetryFirst, exports)
			run := checkSession(t, telemetryFirst, recording.Replies)
			if onlyRun(telemetryFirst, recording.Name); run.Client != recording.Name || !run.Interactive {
				t.Errorf("got %+v", run)
			}
			expectNoContent(t, telemetryFirst)

			hookSession(telemetryFirst, run.RunID, recording.Replies)
			hookSession(hooksFirst, run.RunID, recording.Replies)
			slices.Reverse(exports)
			replay(hooksFirst, exports)
			for _, p := range []*apptest.Perch{telemetryFirst, hooksFirst} {
				if run := checkSession(t, p, recording.Replies); run.Health != fleet.Waiting {
					t.Errorf("got %+v", run)
				}
			}
			hooksFirst.Do(hooksFirst.Admin, "GET /errors", nil).Expect(200, "[]")
		})
	}
}
