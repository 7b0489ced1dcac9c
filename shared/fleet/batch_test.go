package fleet_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/paging"
)

var tester = access.System(access.DefaultWorkspace, "test")

// randomReports are those of two runs of one agent, with repeats, reused keys and some that come late.
func randomReports(random *rand.Rand, n int, start time.Time) []fleet.Report {
	var reports []fleet.Report
	for i := range n {
		at := start.Add(time.Duration(i) * 3 * time.Second)
		if random.IntN(12) == 0 {
			at = at.Add(-time.Duration(random.IntN(30)*3000+i+1) * time.Millisecond)
		}
		r := fleet.Report{Target: fleet.Target{AgentName: "worker", RunID: fmt.Sprint("run-", random.IntN(2))}, At: at, IdempotencyKey: fmt.Sprint("key-", i)}
		switch roll := random.IntN(20); {
		case roll < 2 && i > 0:
			r = reports[random.IntN(i)]
		case roll < 3:
			r.Kind, r.State, r.Message = fleet.KindStatus, []fleet.State{fleet.Running, fleet.Awaiting, fleet.Completed}[random.IntN(3)], fmt.Sprint("step ", i)
		case roll < 4:
			r.Kind, r.Message = fleet.KindError, "disk full"
		case roll < 5:
			r.Kind, r.IdempotencyKey = fleet.KindHeartbeat, ""
		case roll < 8:
			r.Kind, r.Model, r.Usage = fleet.KindUsage, "large", fleet.Usage{InputTokens: int64(i + 1)}
		default:
			r.Kind, r.Call = fleet.KindToolCall, fleet.ToolCall{Name: "cat", Input: new(fmt.Sprint(random.IntN(2))), DurationMS: new(int64(i))}
			switch random.IntN(12) {
			case 0:
				r.Call.Output = new(strings.Repeat("long ", 2000))
			case 1:
				r.Metadata, r.PrivateTo = json.RawMessage(`{"try":2}`), "someone"
			case 2:
				r.Model, r.Usage = "small", fleet.Usage{OutputTokens: 7}
			case 3:
				r.IdempotencyKey = fmt.Sprint("key-", random.IntN(i+1))
			}
		}
		reports = append(reports, r)
	}
	return reports
}

// everyPage reads a list in pages of a size.
func everyPage(size int, read func(paging.Request) (paging.Of[fleet.Event], error)) (events []fleet.Event) {
	for r := (paging.Request{Limit: size}); ; {
		page := apptest.Must(read(r))
		events, r.Cursor = append(events, page.Rows...), page.Next
		if page.Next == "" {
			return events
		}
	}
}

// outcomeOf sends reports in batches, and describes all that a user can then see of them.
func outcomeOf(t *testing.T, reports []fleet.Report, batchSize, pageSize int, local bool) map[string][]string {
	p := apptest.Start(t, func(o *app.Options) { o.Local = local })
	agentID, ctx, seen := p.Register("worker"), t.Context(), map[string][]string{}
	// An event is known by the first report whose receipt has its id.
	reportOf := map[string]string{"": ""}
	for batch := range slices.Chunk(reports, batchSize) {
		for _, result := range apptest.Must(p.Fleet.ReportAll(ctx, tester, batch)) {
			if _, known := reportOf[result.EventID]; !known {
				reportOf[result.EventID] = fmt.Sprint("report ", len(seen["results"]))
			}
			seen["results"] = append(seen["results"], fmt.Sprintln(result.RunID, reportOf[result.EventID], result.Refusal))
		}
	}
	note := func(name string, read func(paging.Request) (paging.Of[fleet.Event], error)) {
		for _, event := range everyPage(pageSize, read) {
			event.ID, event.AgentID = reportOf[event.ID], ""
			seen[name] = append(seen[name], string(apptest.Must(json.Marshal(event))))
		}
	}
	note("activity", func(r paging.Request) (paging.Of[fleet.Event], error) { return p.Fleet.Events(ctx, tester, agentID, r) })
	note("calls", func(r paging.Request) (paging.Of[fleet.Event], error) {
		return p.Fleet.Events(ctx, tester, agentID, r, fleet.KindToolCall)
	})
	note("feed", func(r paging.Request) (paging.Of[fleet.Event], error) { return p.Fleet.Feed(ctx, tester, r) })
	for _, runID := range []string{"run-0", "run-1"} {
		note(runID, func(r paging.Request) (paging.Of[fleet.Event], error) {
			return p.Fleet.Timeline(ctx, tester, agentID, runID, r)
		})
		run := apptest.Must(p.Fleet.Run(ctx, tester.Workspace, agentID, runID))
		seen["runs"] = append(seen["runs"], fmt.Sprintln(run.State, run.Health, run.Attention, run.Message.Text, run.Error.Text, run.Usage, run.StartedAt, run.EndedAt))
	}
	p.Advance(5 * time.Minute)
	for _, hour := range apptest.Get[[]rest.StatsPeriod](p, "/stats") {
		seen["stats"] = append(seen["stats"], strings.ReplaceAll(string(apptest.Must(json.Marshal(hour))), agentID, ""))
	}
	return seen
}

func TestBatchesLeaveWhatTheirReportsWouldOneAtATime(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		reports := randomReports(random, 120, apptest.Epoch.Add(-10*time.Minute))
		want := outcomeOf(t, reports, 1, paging.Whole, seed%2 == 0)
		got := outcomeOf(t, reports, 2+random.IntN(60), 1+random.IntN(9), seed%3 == 0)
		if len(want["calls"]) < 40 {
			t.Fatalf("seed %d has only %d calls", seed, len(want["calls"]))
		}
		for name, rows := range want {
			if len(got[name]) != len(rows) {
				t.Errorf("seed %d, %s: %d rows in batches, and %d one at a time", seed, name, len(got[name]), len(rows))
				continue
			}
			for i, row := range rows {
				if got[name][i] != row {
					t.Errorf("seed %d, %s, row %d: in batches\n%.500s\none at a time\n%.500s", seed, name, i, got[name][i], row)
					break
				}
			}
		}
	}
}

func TestTheCallsOfABatchShareAnItem(t *testing.T) {
	p := startMetered(t)
	id := p.Register("worker")
	p.Status(id, "run", fleet.Running, "")
	reports := make([]fleet.Report, 10)
	for i := range reports {
		reports[i] = fleet.Report{Target: fleet.Target{AgentID: id, RunID: "run"}, Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: fmt.Sprint("tool-", i)}, IdempotencyKey: fmt.Sprint(i)}
	}
	p.Take()
	apptest.Must(p.Fleet.ReportAll(t.Context(), tester, reports))
	// The run and ten marks at 2 each, and the calls' item with its two indexes.
	if used := p.Take(); used.Writes != 1 || used.WriteUnits != 2+20+4 {
		t.Errorf("the batch took %+v", used)
	}
}
