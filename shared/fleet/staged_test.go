package fleet_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// interrupted is a table that lets a test act before the next write, apart from its run, of an item whose partition has some text.
type interrupted struct {
	table.Table
	next atomic.Pointer[interruption]
}

type interruption struct {
	inPK string
	act  func() error
}

func (i *interrupted) Write(ctx context.Context, ops ...table.Op) error {
	writes := func(inPK string) bool {
		return slices.ContainsFunc(ops, func(op table.Op) bool { return strings.Contains(op.Item.PK, inPK) })
	}
	if next := i.next.Load(); next != nil && writes(next.inPK) && !writes(inRunPK) && i.next.CompareAndSwap(next, nil) {
		if err := next.act(); err != nil {
			return err
		}
	}
	return i.Table.Write(ctx, ops...)
}

const inRunPK, inMarkPK, inEventPK = "#R#", "#I#", "#E#"

func startInterrupted(t *testing.T) (p *apptest.Perch, store *interrupted, agentID string) {
	p = apptest.Start(t, func(o *app.Options) {
		store = &interrupted{Table: o.Table}
		o.Table, o.Log = store, slog.New(slog.DiscardHandler)
	})
	agentID = p.Register("worker")
	p.Status(agentID, "run", fleet.Running, "")
	return p, store, agentID
}

func callNamed(name string) string {
	return `{"agent":"worker","run_id":"run","tool_name":"` + name + `"}`
}

func postCall(p *apptest.Perch, name string) v1.Receipt {
	return apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /tool-calls", callNamed(name), "Idempotency-Key", name))
}

// expectCalls checks the names of an agent's calls, in any order, and that the charts count as many.
func expectCalls(p *apptest.Perch, agentID string, want ...string) {
	p.T.Helper()
	var got []string
	for _, event := range apptest.Must(p.Fleet.Events(p.T.Context(), tester, agentID, paging.Request{Limit: paging.Whole}, fleet.KindToolCall)).Rows {
		got = append(got, event.Call.Name)
	}
	p.ExpectCalls(got, want)
}

func TestAReportThatIsCutOffAfterItsRunWasWrittenCountsOnce(t *testing.T) {
	for _, cutAt := range []string{inMarkPK, inEventPK} {
		for name, then := range map[string]func(p *apptest.Perch, agentID string){
			"nothing":  func(*apptest.Perch, string) {},
			"a repeat": func(p *apptest.Perch, _ string) { postCall(p, "cut") },
			"a status": func(p *apptest.Perch, id string) { p.Status(id, "run", fleet.Running, "on") },
			"the end":  func(p *apptest.Perch, id string) { p.Status(id, "run", fleet.Completed, "") },
			"a stop": func(p *apptest.Perch, id string) {
				p.Do(p.Admin, "POST /agents/"+id+"/stop", `{}`).Expect(http.StatusOK)
			},
			"a long pause": func(p *apptest.Perch, _ string) { p.Clock.Add(3 * time.Hour) },
		} {
			t.Run(cutAt+" "+name, func(t *testing.T) {
				p, store, id := startInterrupted(t)
				store.next.Store(&interruption{inPK: cutAt, act: func() error { return tabletest.ErrTimeout }})
				p.Do(p.Agent, "POST /tool-calls", callNamed("cut"), "Idempotency-Key", "cut").Expect(http.StatusServiceUnavailable)
				if store.next.Load() != nil {
					t.Fatal("the report was not staged")
				}
				then(p, id)
				p.Advance(5 * time.Minute)
				p.Advance(time.Minute)
				expectCalls(p, id, "cut")
				again := postCall(p, "cut")
				if stored := apptest.Must(p.Fleet.Events(t.Context(), tester, id, paging.Request{}, fleet.KindToolCall)).Rows; len(stored) != 1 || stored[0].ID != again.ID {
					t.Errorf("a late repeat got the event %s, and history has %+v", again.ID, stored)
				}
			})
		}
	}
}

func TestAReportWithNoKeyIsAcknowledgedThoughItsCopyFails(t *testing.T) {
	p, store, id := startInterrupted(t)
	store.next.Store(&interruption{inPK: inEventPK, act: func() error { return tabletest.ErrTimeout }})
	apptest.Decode[v1.Receipt](p.Do(p.Agent, "POST /tool-calls", callNamed("cut")))
	p.Advance(5 * time.Minute)
	p.Advance(time.Minute)
	expectCalls(p, id, "cut")
}

func TestARepeatThatOvertakesTheCopyCountsOnce(t *testing.T) {
	p, store, id := startInterrupted(t)
	other := apptest.Start(t, p.Beside)
	var overtaking v1.Receipt
	store.next.Store(&interruption{inPK: inMarkPK, act: func() error {
		overtaking = postCall(other, "once")
		postCall(other, "next")
		return nil
	}})
	if first := postCall(p, "once"); first.ID != overtaking.ID {
		t.Errorf("the report got the event %s, and its repeat %s", first.ID, overtaking.ID)
	}
	p.Advance(5 * time.Minute)
	expectCalls(p, id, "once", "next")
}

func TestAnEventThatIsCopiedAfterItsAgentWasDeletedGoesToo(t *testing.T) {
	p, store, id := startInterrupted(t)
	store.next.Store(&interruption{inPK: inEventPK, act: func() error {
		_, err := p.Fleet.DeleteAgent(t.Context(), tester, id)
		return err
	}})
	postCall(p, "late")
	feed := func() []fleet.Event { return apptest.Must(p.Fleet.Feed(t.Context(), tester, paging.Request{})).Rows }
	if len(feed()) != 1 {
		t.Fatalf("the feed has %+v, and not just the late event", feed())
	}
	p.Advance(time.Minute)
	if left := feed(); len(left) > 0 {
		t.Errorf("the feed still has %+v", left)
	}
}

func TestReportsThatAreRepeatedThroughFaultsOnTwoInstancesCountOnce(t *testing.T) {
	var faulty *tabletest.Faulty
	quiet := func(o *app.Options) { o.Log = slog.New(slog.DiscardHandler) }
	p := apptest.Start(t, quiet, func(o *app.Options) {
		faulty = tabletest.Inject(o.Table, 1, tabletest.Faults{})
		o.Table = faulty
	})
	instances, id := []*apptest.Perch{p, apptest.Start(t, quiet, p.Beside)}, p.Register("worker")
	random := rand.New(rand.NewPCG(1, 0))
	faulty.Set(tabletest.Faults{Conflict: 0.05, Timeout: 0.1, LostReply: 0.1})
	var names []string
	send := func(name string) error {
		report := fleet.Report{Target: fleet.Target{AgentID: id, RunID: "run"}, Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: name}, IdempotencyKey: name}
		_, err := instances[random.IntN(2)].Fleet.Report(t.Context(), tester, report)
		return err
	}
	for i := range 150 {
		names = append(names, fmt.Sprint("call-", i))
		for stored := false; !stored; {
			stored = send(names[i]) == nil
			_ = send(names[max(0, i-random.IntN(3))]) // a repeat may fail
		}
	}
	faulty.Set(tabletest.Faults{})
	p.Advance(5 * time.Minute)
	p.Advance(time.Minute)
	expectCalls(p, id, names...)
}

func TestACallThatWasJustAdmittedIsRecordedWithoutAnotherRead(t *testing.T) {
	p := startMetered(t)
	id := p.Register("worker")
	other := apptest.Start(t, p.Beside)
	call := func(name string, meanwhile func()) tabletest.Usage {
		run := apptest.Must(p.Fleet.RunOfCall(t.Context(), tester, fleet.Sender{Agent: "worker", Run: "run"}, fleet.Target{}))
		meanwhile()
		p.Take()
		apptest.Must(p.Fleet.Report(t.Context(), tester, fleet.Report{Target: run.Target, Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: name}, Enforced: true}))
		return p.Take()
	}
	call("first", func() {})
	if used := call("second", func() {}); used.Calls != used.Writes {
		t.Errorf("recording took %+v", used)
	}
	call("third", func() { other.Do(other.Admin, "POST /agents/"+id+"/stop", `{}`).Expect(http.StatusOK) })
	if run := apptest.Must(p.Fleet.Run(t.Context(), tester.Workspace, id, "run")); !run.Stop.InForce() {
		t.Error("the call's record undid the stop that came during the call")
	}
	p.Advance(5 * time.Minute)
	expectCalls(p.Perch, id, "first", "second", "third")
}

// An instance remembers a run as its last report left it. What happened since must count, however the run is named.
func TestARememberedRunThatHasChangedDecidesNothing(t *testing.T) {
	for name, naming := range map[string]string{"by its agent": ``, "by its id": `,"run_id":"run"`} {
		t.Run(name, func(t *testing.T) {
			p := startMetered(t)
			id := p.Register("worker")
			reportUnderAStopThatIsThenLifted := func() {
				p.Status(id, "run", fleet.Running, "")
				p.Do(p.Admin, "POST /agents/"+id+"/stop", `{}`).Expect(http.StatusOK)
				p.Status(id, "run", fleet.Running, "")
				p.Do(p.Admin, "DELETE /agents/"+id+"/stop", "").Expect(http.StatusOK)
			}

			reportUnderAStopThatIsThenLifted()
			named := fleet.Target{AgentID: id}
			if naming != "" {
				named.RunID = "run"
			}
			run := apptest.Must(p.Fleet.RunOfCall(t.Context(), tester, fleet.Sender{}, named))
			p.Take()
			apptest.Must(p.Fleet.Report(t.Context(), tester, fleet.Report{Target: run.Target, Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: "look"}}))
			if used := p.Take(); used.Writes != 2 {
				t.Errorf("recording a call took %+v, and not just the writes of its run and its event", used)
			}

			reportUnderAStopThatIsThenLifted()
			p.Do(p.Agent, "POST /questions", `{"question":"Go on?","agent_id":"`+id+`"`+naming+`}`).Expect(http.StatusCreated)
		})
	}
}
