package cost

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/cryptotest"
	"time"

	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/gateway/upstream/upstreamtest"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/web/webtest"
)

// counts is what one of each thing uses, with the work that it leaves to jobs.
type counts struct {
	idleMinute, steady, mixed, gatewayCall, search, refresh, span Usage
	// hookEvent is a tool call's report by itself, and batchedHookEvent one of ten.
	hookEvent, batchedHookEvent Usage
	// session has the parts of a coding session.
	session map[string]Usage
	// questionHour and heldHour are an hour of waiting for a person.
	questionHour, heldHour Usage
	// busiest is the write units of a report in the busiest shared partition.
	busiest float64
}

const fleetSize = 20

// counter is a Perch set up as on Lambda, which notes what each invocation uses.
type counter struct {
	*apptest.Perch
	table      *tabletest.Meter
	bucket     *bucketMeter
	partitions *partitionMeter
	usage      Usage
	// ticks is what the jobs use in a minute anyway.
	ticks Usage
}

// note adds what was used since the last note, as one invocation, and then does what that woke.
func (c *counter) note(function string, door Usage) {
	used := c.table.Take()
	calls := Calls{
		Plain: used.Calls - used.Transactions, Transactions: used.Transactions,
		S3Reads: int(c.bucket.reads.Swap(0)), S3Writes: int(c.bucket.writes.Swap(0)),
	}
	c.usage = c.usage.Plus(1, door).Plus(1, Usage{
		ReadUnits: used.ReadUnits, WriteUnits: float64(used.WriteUnits), TableBytes: float64(used.StoredBytes),
		S3Reads: float64(calls.S3Reads), S3Writes: float64(calls.S3Writes), Functions: map[string]Work{function: Invocation(calls)},
	})
	for _, woken := range c.partitions.takeWakes() { // at worst the stream brings each write by itself
		c.usage = c.usage.Plus(1, Usage{Functions: map[string]Work{"Wake": Invocation(Calls{})}}).Plus(1, Usage{Functions: map[string]Work{"Wake": {Wait: s3Call}}})
		if err := c.Job("alerts").Run(c.T.Context(), woken); err != nil {
			c.T.Fatal(err)
		}
		c.note("Alerts", Usage{})
	}
}

func (c *counter) request(function string) { c.note(function, Usage{Requests: 1}) }

func (c *counter) tick(functions ...string) {
	for _, function := range functions {
		c.RunJobs(strings.ToLower(function))
		c.note(function, Usage{Schedules: 1})
	}
}

// minutes calls step for each agent in turn, spread over each minute, and returns all that was used.
func (c *counter) minutes(n int, step func(minute, agent int)) Usage {
	c.note("Api", Usage{})
	c.usage = Usage{}
	for minute := range n {
		for agent := range fleetSize {
			c.Clock.Add(time.Minute / fleetSize)
			step(minute, agent)
		}
		c.tick("Silence", "Alerts")
	}
	return c.usage
}

// forget leaves out what has been used so far.
func (c *counter) forget() {
	c.note("Api", Usage{})
	c.usage = Usage{}
	c.bucket.bytes.Store(0)
}

// toolCalls is how many the charts show.
func (c *counter) toolCalls() (calls int) {
	for _, hour := range apptest.Get[[]rest.StatsPeriod](c.Perch, "/stats") {
		calls += int(hour.ToolCalls)
	}
	return calls
}

// newCounter starts a Perch with an alert rule, an upstream server and a document.
func newCounter(t *testing.T) *counter {
	c := &counter{}
	c.Perch = apptest.Start(t, func(o *app.Options) {
		c.partitions = &partitionMeter{Table: o.Table, items: map[table.Key]table.Item{}, units: map[string]int{}}
		c.table, c.bucket = tabletest.NewMeter(c.partitions), &bucketMeter{Store: o.Blobs}
		o.Table, o.Blobs, o.Tick = c.table, c.bucket, time.Minute
		o.BackupNotice = app.CloudBackupNotice
	})
	c.Do(c.Admin, "POST /alerts", `{"name":"silence","condition":"agent_silent","webhook_url":"`+apptest.Down(c.T)+`"}`).Expect(http.StatusCreated)
	c.Do(c.Admin, "POST /servers", fmt.Sprintf(`{"name":"up","url":%q}`, upstreamtest.NewMock(t, "look").URL)).Expect(http.StatusCreated)
	c.Do(c.Admin, "POST /embeddings/index", `{"source_type":"doc","source_name":"a","content":"Invoices are kept."}`).Expect(http.StatusOK)
	c.tick("Silence", "Alerts", "Indexer", "Extractor", "Migration")
	c.ticks = c.minutes(10, func(int, int) {}).Times(1.0 / 10)
	return c
}

// steadyMessage is 200 bytes of prose, which compress no better than an agent's would.
func steadyMessage(n int) string {
	return fmt.Sprintf("Loaded batch %04d of the quarterly invoices from eu-west into staging; 37 rows had no VAT number and went to review. "+
		"Next I will reconcile totals against the ledger, then publish a summary for Finance", n)
}

func count(t *testing.T) (found counts) {
	cryptotest.SetGlobalRandom(t, 1) // ids choose shards
	found.session = countSession(t)
	found.hookEvent, found.batchedHookEvent = countHookEvents(t, 1), countHookEvents(t, 10)

	c := newCounter(t)
	ticks := c.ticks
	c.usage = Usage{}
	c.tick("Indexer", "Extractor", "Catalog", "Retention", "Migration")
	found.idleMinute = ticks.Plus(1.0/60, c.usage)
	found.idleMinute.TableBytes = 0 // the jobs' few records do not grow

	found.span = c.countSpans()

	// each is what one step uses, beyond what the ticks use anyway.
	each := func(minutes int, step func(minute, agent int)) Usage {
		return c.minutes(minutes, step).Plus(-float64(minutes), ticks).Times(1 / float64(minutes*fleetSize))
	}
	session, agents, states := c.Connect(c.Agent, apptest.Connection{}), make([]string, fleetSize), make([]bool, fleetSize)
	for i := range agents {
		agents[i] = c.Register(fmt.Sprint("agent-", i))
	}
	call := func(s apptest.Session, tool, args string) {
		if text, failed := s.Try(tool, args); failed {
			t.Fatalf("%s: %s", tool, text)
		}
		c.request("Mcp")
	}
	report := func(tool string, agent int, more string) {
		arguments := fmt.Sprintf(`{"agent_id":%q,"run_id":"0b6f3c1e-7a52-4d89-9c40-5e2d8f1a6b37","message":%q%s}`, agents[agent], steadyMessage(c.Now().Minute()), more)
		request := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
		c.Do(c.Agent, "POST //mcp", request, "Idempotency-Key", rand.Text()).Expect(http.StatusOK, "stop_requested")
		c.request("Mcp")
	}
	steady := func(_, agent int) {
		report("post_status", agent, map[bool]string{false: `,"state":"running"`, true: `,"state":"waiting"`}[states[agent]])
	}
	c.minutes(6, steady) // past the first rollup, which makes its items
	c.partitions.takeBusiest(agents)
	found.steady = each(10, steady)
	found.busiest = c.partitions.takeBusiest(agents) / (10 * fleetSize)

	found.mixed = each(15, func(minute, agent int) {
		// 51 shares no factor with 100, so each hundred reports has each number once, on changing agents.
		switch n := (minute*fleetSize + agent) * 51 % 100; {
		case n < 2:
			report("post_error", agent, "")
			return
		case n < 8: // and each error's next report is a change too
			states[agent] = !states[agent]
		}
		steady(minute, agent)
	})
	found.busiest = max(found.busiest, c.partitions.takeBusiest(agents)/(15*fleetSize))

	clear(states)
	c.minutes(5, steady)
	callers := make([]apptest.Session, fleetSize)
	for i := range callers {
		callers[i] = c.Connect(c.Agent, apptest.Connection{Header: http.Header{
			"X-Perch-Agent": {fmt.Sprint("agent-", i)}, "X-Perch-Run": {"0b6f3c1e-7a52-4d89-9c40-5e2d8f1a6b37"},
		}})
	}
	look := func(_, agent int) { call(callers[agent], "up__look", fmt.Sprintf(`{"page":%d}`, c.Now().Minute())) }
	c.minutes(5, look) // past the first rollup of calls
	found.gatewayCall = each(10, look)

	once := func(step func()) Usage {
		step() // on a warm instance
		c.Clock.Add(10 * time.Second)
		c.usage = Usage{}
		step()
		return c.usage
	}
	found.search = once(func() { call(session, "search_embeddings", `{"query":"invoices"}`) })
	person := webtest.SignIn(t, apptest.Must(c.Dashboard()), c.Viewer)
	found.refresh = once(func() {
		person.Open("/").Expect("main", "agent-1")
		c.request("Dashboard")
	})
	found.questionHour, found.heldHour = c.countWaits()
	return found
}
