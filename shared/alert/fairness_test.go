package alert_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// stalling is a table whose writes to some partitions wait until it is opened.
type stalling struct {
	table.Table
	stalls  func(table.Key) bool
	stalled func()
	open    chan struct{}
}

func (s *stalling) Write(ctx context.Context, ops ...table.Op) error {
	if slices.ContainsFunc(ops, func(op table.Op) bool { return s.stalls(op.Item.Key) }) {
		s.stalled()
		<-s.open
	}
	return s.Table.Write(ctx, ops...)
}

// stall runs job until it is stuck writing to a partition whose key holds part.
// resume lets it finish.
func (w *world) stall(part string, job func() error) (resume func()) {
	stuck, done := make(chan struct{}), make(chan error)
	store := &stalling{
		Table: w.table, open: make(chan struct{}), stalled: sync.OnceFunc(func() { close(stuck) }),
		stalls: func(key table.Key) bool { return strings.Contains(key.PK, part) },
	}
	w.table = store
	w.restart()
	go func() { done <- job() }()
	<-stuck
	return func() {
		close(store.open)
		w.must(<-done)
	}
}

func TestAnotherWorkspaceIsNotBehindABacklogInAnyJob(t *testing.T) {
	calm := access.System("calm", "test")
	for name, c := range map[string]struct {
		rule, partition string
		report          fleet.Report
		sweeps          bool
	}{
		"drain":  {rule: `"condition":"agent_error"`, partition: "#R#", report: failure("boom")},
		"sweep":  {rule: `"condition":"agent_silent"`, partition: "#R#", report: status(fleet.Running), sweeps: true},
		"timers": {rule: `"condition":"agent_waiting","after_seconds":60`, partition: "#INC#", report: wait(fleet.WaitPermission)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			storm, other := w.rule("generic", c.rule), w.ruleOf(calm, "generic", c.rule)
			for i := range 100 {
				w.send(fmt.Sprintf("pool-%d/r%d", i%20, i), c.report)
			}
			if name != "drain" {
				w.pass(0)
			}
			w.clock = w.clock.Add(5 * time.Minute)
			resume := w.stall(ws+c.partition, func() error {
				if c.sweeps {
					return w.fleet.Sweep(t.Context(), w.alerts)
				}
				return w.alerts.Job(t.Context(), nil)
			})

			c.report.AgentName = "billing"
			_, err := w.fleet.Report(t.Context(), calm, c.report)
			w.must(err)
			var jobs sync.WaitGroup
			for start := time.Now(); other.Requests() == 0 && time.Since(start) < time.Minute; time.Sleep(5 * time.Millisecond) {
				jobs.Go(func() { w.check(w.alerts.Job(t.Context(), nil)) })
				if c.sweeps {
					jobs.Go(func() { w.check(w.fleet.Sweep(t.Context(), w.alerts)) })
				}
				w.move(time.Minute)
			}
			if other.Requests() == 0 || storm.Requests() > 0 {
				t.Errorf("%d requests for the other workspace, and %d for the stalled one", other.Requests(), storm.Requests())
			}
			resume()
			jobs.Wait()
			w.pass(0)
			other.got("billing")
			w.equal(len(storm.Accepted()), "100")
		})
	}
}

func TestAnotherAgentsAlertPassesABacklogOfTheSameRule(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	h.Hang(12)
	for i := range 50 {
		w.send(fmt.Sprint("pool/r", i), failure("boom"))
	}
	ctx, stop := context.WithCancel(t.Context())
	var jobs sync.WaitGroup
	jobs.Go(func() { w.check(w.alerts.Job(ctx, nil)) })
	h.Await(t, 12)
	w.send("billing/r", failure("card declined"))
	jobs.Go(func() { w.check(w.alerts.Job(ctx, nil)) })
	h.Await(t, 13)
	stop()
	jobs.Wait()
	h.got("card declined")
}

func TestAnotherAgentsAlertIsInTheNextMessageOfAChannelWithABacklog(t *testing.T) {
	w := newWorld(t)
	w.table = newMemTable(0)
	w.restart()
	h := w.rule("slack", `"condition":"agent_warning","silence_minutes":0`)
	warning := fleet.Report{Kind: fleet.KindError, Severity: fleet.SeverityWarning, Message: "slow"}
	w.report("pool/r", warning)
	h.got("slow")
	for range 1200 {
		w.send("pool/r", warning)
	}
	w.pass(0)
	w.pass(5 * time.Second)
	w.report("billing/r", warning)
	w.pass(5 * time.Second)
	h.got("901 alerts for 2 agents|billing (Agent Warning): slow")
	w.pass(10 * time.Second)
	h.got("300 alerts for 1 agent")
}

// drainCounter counts the writes that take changes out of an outbox.
type drainCounter struct {
	table.Table
	writes atomic.Int32
}

func (d *drainCounter) Write(ctx context.Context, ops ...table.Op) error {
	if slices.ContainsFunc(ops, func(op table.Op) bool {
		return op.Action == table.ActionDelete && strings.HasPrefix(op.Item.SK, "OUT#")
	}) {
		d.writes.Add(1)
	}
	return d.Table.Write(ctx, ops...)
}

func TestARunsQueuedChangesAreDrainedInAsFewWritesAsFit(t *testing.T) {
	w := newWorld(t)
	counter := &drainCounter{Table: w.table}
	w.table = counter
	w.restart()
	h := w.rule("generic", `"condition":"agent_error"`)
	w.report("etl/r", status(fleet.Running))
	counter.writes.Store(0)
	for range 50 {
		w.send("etl/r", failure("boom"))
	}
	w.pass(0)
	h.got("boom")
	w.equal(fmt.Sprint(counter.writes.Swap(0), " ", w.history()[0].Repeats), "1 49")

	// Each of these is four items: its outbox item, group, window and delivery.
	var want []string
	for i := range 60 {
		want = append(want, fmt.Sprintf("no table %c%c", 'g'+i/10, 'g'+i%10))
		w.send("etl/r", failure(want[i]))
	}
	w.pass(0)
	h.got(want...)
	if writes := counter.writes.Load(); writes > 4 {
		t.Errorf("240 items took %d writes", writes)
	}
}

func TestAWokenJobReadsNoBacklog(t *testing.T) {
	callsBeside := func(backlog int) (calls int) {
		t.Run(fmt.Sprint(backlog), func(t *testing.T) {
			p := apptest.Start(t)
			meter := tabletest.NewMeter(p.Options.Table)
			woken := apptest.Start(t, p.Beside, func(o *app.Options) { o.Table = meter })
			_, receiver := alertRuleTo(p, "generic", "agent_error", "")
			p.Do(p.Agent, "POST /errors", `{"agent":"billing","message":"boom"}`).Expect(http.StatusOK)
			var keys []table.Key
			for _, it := range apptest.Must(table.Collect(table.DueItems(t.Context(), p.Table, fleet.OutboxQueue, p.Now()), 0)) {
				if strings.HasSuffix(it.SK, "OUT#000000000001") {
					keys = append(keys, it.Key)
				}
			}
			for i := range backlog {
				p.Do(p.Agent, "POST /errors", fmt.Sprintf(`{"agent":"pool","run_id":"r%d","message":"boom"}`, i)).Expect(http.StatusOK)
			}
			meter.Take()
			if err := woken.Alerts.Job(t.Context(), keys); err != nil {
				t.Fatal(err)
			}
			expectAlerts(p, receiver, "agent_errored")
			calls = meter.Take().Calls
		})
		return calls
	}
	if alone, beside := callsBeside(0), callsBeside(50); alone != beside {
		t.Errorf("%d calls alone, and %d beside a backlog", alone, beside)
	}
}
