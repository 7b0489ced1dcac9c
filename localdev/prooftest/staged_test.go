package prooftest

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// On AWS a report that adds only an event is staged in its run. One with usage
// never is, so the load of the other proofs has few of them.

func steadyCall(name string) v1.Report {
	return v1.Report{Agent: "worker", RunID: "run", ToolCall: v1.ToolCall{Name: name}}
}

// expectCalls checks the ids of an agent's calls, and that the charts count as many.
func expectCalls(p *apptest.Perch, agentID string, want ...string) {
	p.T.Helper()
	var got []string
	for _, call := range apptest.Get[[]struct{ ID string }](p, "/agents/"+agentID+"/tool-calls?limit=100") {
		got = append(got, call.ID)
	}
	p.ExpectCalls(got, want)
}

func TestStagedReportsThatRaceTheirRepeatsCountOnce(t *testing.T) {
	storage := &unreliable{seed: 1, faults: everyFault}
	c := newCluster(t, storage.install(t), 0, 0)
	l := &load{t: t, perch: c.client}
	agentID := c.next().Register("worker")

	// Each report is sent by two senders at once.
	const pairs, reports = 3, 30
	var receipts [2 * pairs][reports]v1.Receipt
	storage.while(func() {
		defer c.keepJobsRunning(t.Context())()
		var senders sync.WaitGroup
		for sender := range receipts {
			senders.Go(func() {
				for n := range reports {
					name := word(sender/2) + word(n)
					request := post("/tool-calls", steadyCall(name))
					request.Header = http.Header{"Idempotency-Key": {name}}
					if err := l.insist(request, &receipts[sender][n]); err != nil {
						t.Error(err)
					}
					c.clock.Add(3 * time.Second) // so that sweeps come between the reports
				}
			})
		}
		senders.Wait()
	})

	var ids []string
	for pair := range pairs {
		for n, first := range receipts[2*pair] {
			if repeat := receipts[2*pair+1][n]; repeat.ID != first.ID {
				t.Errorf("one report got the events %s and %s", first.ID, repeat.ID)
			}
			ids = append(ids, first.ID)
		}
	}
	for range 2 {
		c.settle()
		storage.lagging.CatchUp()
	}
	expectCalls(c.next(), agentID, ids...)
}

// uncopying is a table that, while it is set, takes no idempotency key.
type uncopying struct {
	table.Table
	set atomic.Bool
}

func (u *uncopying) Write(ctx context.Context, ops ...table.Op) error {
	if u.set.Load() && strings.Contains(ops[0].Item.PK, "#I#") {
		return tabletest.ErrTimeout
	}
	return u.Table.Write(ctx, ops...)
}

func TestAReportThatIsOnlyStagedMovesWithABackup(t *testing.T) {
	t.Parallel()
	storage := &uncopying{}
	cloud := apptest.Start(t, func(o *app.Options) {
		storage.Table, o.Table, o.Log = o.Table, storage, slog.New(slog.DiscardHandler)
	})
	agentID := cloud.Register("worker")
	cloud.Status(agentID, "run", "running", "")
	storage.set.Store(true)
	cloud.Do(cloud.Agent, "POST /tool-calls", steadyCall("look"), "Idempotency-Key", "once").Expect(http.StatusServiceUnavailable)
	expectCalls(cloud, agentID)

	laptop := apptest.Start(t, sameTimeAs(cloud), func(o *app.Options) { o.Local = true })
	restore(t, adminOf(laptop), backUp(t, adminOf(cloud))).Expect(0, "Restored")
	for range 2 {
		cloud.Clock.Add(5 * time.Minute)
		laptop.RunJobs()
	}
	stored := apptest.Get[[]v1.Activity](laptop, "/agents/"+agentID+"/activity")
	if len(stored) != 2 {
		t.Fatalf("history has %+v, and not the status and the call", stored)
	}
	repeat := apptest.Decode[v1.Receipt](laptop.Do(laptop.Agent, "POST /tool-calls", steadyCall("look"), "Idempotency-Key", "once"))
	expectCalls(laptop, agentID, repeat.ID)
}
