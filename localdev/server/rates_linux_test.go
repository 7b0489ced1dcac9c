//go:build integration

package server_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/sync/errgroup"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream/upstreamtest"
)

const (
	clients     = 32
	fleetAgents = 50
	fleetRuns   = 64
	// distinctRequests are sent before any is sent again, so that no run seems to loop.
	distinctRequests = 100 * fleetRuns

	rounds      = 3
	roundLength = 3 * time.Second
)

// busyFleet is a `perch serve` with live runs, and one server behind its gateway.
type busyFleet struct {
	b        *testing.B
	server   *perchtest.Server
	upstream *upstreamtest.Mock
	agentIDs []string
	runIDs   []string
}

func agentName(run int) string { return fmt.Sprint("worker-", run%fleetAgents) }

func newBusyFleet(b *testing.B, m *perchtest.Machine) *busyFleet {
	f := &busyFleet{b: b, server: m.Serve(), upstream: upstreamtest.NewMock(b, "lookup")}
	apptest.Must(client.Post[gateway.Server](b.Context(), f.server.Admin, "/servers", gateway.NewServer{Name: "work", URL: f.upstream.URL}))
	for n := range fleetAgents {
		f.agentIDs = append(f.agentIDs, apptest.Must(f.server.Agent.Register(b.Context(), agentName(n), v1.Expectation{})).ID)
	}
	for n := range fleetRuns {
		f.runIDs = append(f.runIDs, fleet.NewRunID())
		first := v1.Report{Agent: agentName(n), RunID: f.runIDs[n], State: fleet.Running, Message: message}
		apptest.Must(client.Post[v1.Receipt](b.Context(), f.server.Agent, "/status", first))
	}
	return f
}

func (f *busyFleet) request(method, path, body string) *http.Request {
	r := apptest.Must(http.NewRequestWithContext(f.b.Context(), method, f.server.URL+path, strings.NewReader(body)))
	r.Header = http.Header{"Authorization": {"Bearer " + f.server.AgentKey}, "Content-Type": {"application/json"}, "User-Agent": nil}
	return r
}

func (f *busyFleet) get(path string) traffic {
	return traffic{clients: clients, requests: []*http.Request{f.request(http.MethodGet, path, "")}}
}

// posts takes the runs in turn.
func (f *busyFleet) posts(clients int, request func(n int, agentID, runID string) *http.Request) traffic {
	t := traffic{clients: clients}
	for n := range distinctRequests {
		run := n % fleetRuns
		t.requests = append(t.requests, request(n, f.agentIDs[run%fleetAgents], f.runIDs[run]))
	}
	return t
}

func status(agentID, runID string) string {
	return fmt.Sprintf(`{"agent_id":%q,"run_id":%q,"state":"running","message":%q}`, agentID, runID, (rand.Text() + " " + message)[:len(message)])
}

func toolCall(name, arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + name + `","arguments":` + arguments + `}}`
}

func (f *busyFleet) restReport(_ int, agentID, runID string) *http.Request {
	return f.request(http.MethodPost, v1.Prefix+"/status", status(agentID, runID))
}

func (f *busyFleet) mcpReport(_ int, agentID, runID string) *http.Request {
	return f.request(http.MethodPost, "/mcp", toolCall("post_status", status(agentID, runID)))
}

func (f *busyFleet) gatewayCall(n int, _, runID string) *http.Request {
	r := f.request(http.MethodPost, "/mcp", toolCall("work__lookup", fmt.Sprintf(`{"query":"open issues of the billing team","page":%d}`, n)))
	r.Header.Set("X-Perch-Agent", agentName(n%fleetRuns))
	r.Header.Set("X-Perch-Run", runID)
	return r
}

// events counts all that the agents' histories hold.
func (f *busyFleet) events() (n int) {
	for _, id := range f.agentIDs {
		n += len(apptest.Must(client.List[v1.Activity](f.b.Context(), f.server.Agent, "/agents/"+id+"/activity?limit=100")))
	}
	return n
}

// measure sends work and /health in turn, reports the medians, and returns how many of work's requests
// were answered. Traffic that goes beside runs with work only.
func (f *busyFleet) measure(work traffic, beside ...traffic) (answered int) {
	sendHealth := apptest.Must(f.get("/health").prepare(f.b.TempDir()))
	sendWork := apptest.Must(work.prepare(f.b.TempDir()))
	var sendBeside []func(time.Duration) (counts, error)
	for _, t := range beside {
		sendBeside = append(sendBeside, apptest.Must(t.prepare(f.b.TempDir())))
	}
	figures := map[string][]float64{}
	note := func(unit string, value float64) { figures[unit] = append(figures[unit], value) }
	for range rounds {
		health := apptest.Must(sendHealth(roundLength))
		var others errgroup.Group
		for _, send := range sendBeside {
			others.Go(func() error {
				c, err := send(roundLength)
				note("beside/s", c.perSecond())
				return err
			})
		}
		before := perchtest.CPUTime(f.server.PID)
		done := apptest.Must(sendWork(roundLength))
		if err := others.Wait(); err != nil {
			f.b.Fatal(err)
		}
		answered += done.Requests
		note("share", done.perSecond()/health.perSecond())
		note("requests/s", done.perSecond())
		note("health/s", health.perSecond())
		note("p99-ms", float64(done.P99Microseconds)/1000)
		note("cpu-µs", float64((perchtest.CPUTime(f.server.PID)-before).Microseconds())/float64(done.Requests))
	}
	for unit, values := range figures {
		f.b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
	}
	return answered
}

// measureStored is measure for requests that each leave an event. MCP's errors have the status 200, so only this shows that none failed.
func (f *busyFleet) measureStored(work traffic) {
	answered := f.measure(work)
	if stored := f.events() - fleetRuns; stored < answered {
		f.b.Fatalf("%d requests were answered, and %d stored", answered, stored)
	}
}

func (f *busyFleet) measureList(beside ...traffic) {
	const path = "/agents?limit=50"
	f.measure(f.get(v1.Prefix+path), beside...)
	if listed := apptest.Must(client.Get[[]v1.Agent](f.b.Context(), f.server.Agent, path)); len(listed) != fleetAgents {
		f.b.Fatalf("the page has %d agents", len(listed))
	}
}

// bareCommits is how many rows a second one writer can commit to SQLite, one
// at a time and as durably as Perch does.
func bareCommits(b *testing.B) float64 {
	const commits = 2000
	db := apptest.Must(sqlite3.Open(filepath.Join(b.TempDir(), "bare.db")))
	defer db.Close()
	err := db.Exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE reports (message TEXT)`)
	start := time.Now()
	for n := 0; n < commits && err == nil; n++ {
		err = db.Exec(`INSERT INTO reports VALUES ('` + message + `')`)
	}
	if err != nil {
		b.Fatal(err)
	}
	return commits / time.Since(start).Seconds()
}

// BenchmarkRates has wrk send each kind of request to the real program, with its jobs running. Machines
// differ, so each rate is also given as a share of that of /health with 32 clients.
func BenchmarkRates(b *testing.B) {
	program := machine(b).Build().Program
	run := func(name string, measure func(*busyFleet)) {
		b.Run(name, func(b *testing.B) {
			m := machine(b)
			m.Program = program
			measure(newBusyFleet(b, m))
		})
	}
	run("list", func(f *busyFleet) { f.measureList() })
	run("list-beside-paced-reports", func(f *busyFleet) {
		reports := f.posts(4, f.restReport)
		reports.pause = 10 * time.Millisecond
		f.measureList(reports)
	})
	run("list-beside-32-reporters", func(f *busyFleet) { f.measureList(f.posts(clients, f.restReport)) })
	run("rest-one-client", func(f *busyFleet) {
		f.measureStored(f.posts(1, f.restReport))
		f.b.ReportMetric(bareCommits(f.b), "bare-commits/s")
	})
	run("rest", func(f *busyFleet) { f.measureStored(f.posts(clients, f.restReport)) })
	run("mcp", func(f *busyFleet) { f.measureStored(f.posts(clients, f.mcpReport)) })
	run("gateway", func(f *busyFleet) {
		f.measureStored(f.posts(16, f.gatewayCall))
		usage := apptest.Must(client.Get[gateway.Server](f.b.Context(), f.server.Admin, "/servers/work")).Usage
		if usage.Errors > 0 || f.upstream.Counts().Calls < f.events()-fleetRuns {
			f.b.Fatalf("Perch counted %+v, and the server %+v", usage, f.upstream.Counts())
		}
	})
}
