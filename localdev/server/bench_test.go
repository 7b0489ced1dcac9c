package server_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/sync/errgroup"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

const clients = 32

var message = strings.Repeat("Loaded another file. ", 10)[:200]

// timings are how long requests took, one by one and in all.
type timings struct {
	each []time.Duration
	all  time.Duration
}

func (t timings) perSecond() float64 { return float64(len(t.each)) / t.all.Seconds() }

func (t timings) percentile(p int) (ms float64) {
	return slices.Sorted(slices.Values(t.each))[len(t.each)*p/100].Seconds() * 1000
}

// load has each client send its request over and over on a connection of its
// own. The clients share the server's cores, so they do as little as they can.
func load(b *testing.B, server *perchtest.Server, times int, request func(client int) (path, body string)) timings {
	each := make([]time.Duration, clients*times)
	var senders errgroup.Group
	began := time.Now()
	for c := range clients {
		senders.Go(func() error {
			method := http.MethodGet
			path, body := request(c)
			if body != "" {
				method = http.MethodPost
			}
			r := apptest.Must(http.NewRequestWithContext(b.Context(), method, server.URL+path, strings.NewReader(body)))
			r.Header = http.Header{"Authorization": {"Bearer " + server.AgentKey}, "Content-Type": {"application/json"}}
			var encoded bytes.Buffer
			conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", r.Host)
			if err = errors.Join(err, r.Write(&encoded)); err != nil {
				return err
			}
			defer conn.Close()
			replies := bufio.NewReader(conn)
			for n := range times {
				start := time.Now()
				if _, err := conn.Write(encoded.Bytes()); err != nil {
					return err
				}
				response, err := http.ReadResponse(replies, r)
				if err != nil {
					return err
				}
				reply, err := io.ReadAll(response.Body)
				if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK || !bytes.Contains(reply, []byte("ok")) {
					return errors.Join(err, fmt.Errorf("%s: %s %s", path, response.Status, reply))
				}
				each[c*times+n] = time.Since(start)
			}
			return nil
		})
	}
	if err := senders.Wait(); err != nil {
		b.Fatal(err)
	}
	return timings{each, time.Since(began)}
}

// steadyReports registers an agent for each client, and returns its report.
func steadyReports(b *testing.B, server *perchtest.Server) func(int) (path, body string) {
	var bodies []string
	for c := range clients {
		id := apptest.Must(server.Agent.Register(b.Context(), fmt.Sprint("worker-", c), v1.Expectation{})).ID
		bodies = append(bodies, fmt.Sprintf(`{"agent_id":%q,"run_id":%q,"state":"running","message":%q}`, id, fleet.NewRunID(), message))
	}
	return func(c int) (string, string) { return v1.Prefix + "/status", bodies[c] }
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

// BenchmarkReports has 32 clients send steady reports to `perch serve`, with its jobs running.
func BenchmarkReports(b *testing.B) {
	server := machine(b).Serve()
	steady := steadyReports(b, server)
	load(b, server, 20, steady)
	rest := load(b, server, 800, steady)
	mcp := load(b, server, 400, func(c int) (string, string) {
		_, arguments := steady(c)
		return "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"post_status","arguments":` + arguments + `}}`
	})
	health := load(b, server, 800, func(int) (string, string) { return "/health", "" })

	agents := apptest.Must(client.Get[[]v1.Agent](b.Context(), server.Agent, "/agents"))
	if stored := apptest.Must(client.List[v1.Activity](b.Context(), server.Agent, "/agents/"+agents[0].ID+"/activity?limit=100")); len(stored) != 20+800+400 {
		b.Fatalf("an agent has %d events", len(stored))
	}
	b.ReportMetric(rest.perSecond(), "reports/s")
	b.ReportMetric(rest.percentile(99), "p99-ms")
	b.ReportMetric(mcp.perSecond(), "mcp-reports/s")
	b.ReportMetric(mcp.percentile(99), "mcp-p99-ms")
	b.ReportMetric(health.perSecond(), "health/s")
	b.ReportMetric(bareCommits(b), "bare-commits/s")
}

// postError reports an error of an agent of its own, so that no rule takes it for a repeat.
func postError(b *testing.B, server *perchtest.Server, n int) {
	apptest.Must(client.Post[v1.Receipt](b.Context(), server.Agent, "/errors", v1.Report{Agent: fmt.Sprint("failing-", n), Message: message}))
}

// BenchmarkErrorToWebhook times errors from before each is sent until its webhook has it.
func BenchmarkErrorToWebhook(b *testing.B) {
	const errs = 100
	arrived := make(chan struct{}, errs)
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived <- struct{}{} }))
	defer webhook.Close()
	server := machine(b).Serve()
	errorRule(b, server, webhook.URL)
	var took timings
	for n := range errs {
		start := time.Now()
		postError(b, server, n)
		select {
		case <-arrived:
			took.each = append(took.each, time.Since(start))
		case <-time.After(time.Minute):
			b.Fatal("no alert")
		}
	}
	b.ReportMetric(took.percentile(50), "p50-ms")
	b.ReportMetric(took.percentile(95), "p95-ms")
}

// BenchmarkBudgetToStop times the report that passes an agent's daily budget,
// from before it is sent until another run of that agent has its stop.
func BenchmarkBudgetToStop(b *testing.B) {
	const agents = 40
	server := machine(b).Serve()
	apptest.Must(client.Post[rest.Rule](b.Context(), server.Admin, "/alerts", alert.Fields{
		Name: new("budget"), Condition: new("budget_exceeded"), Period: new("day"), Each: new("agent"), MaxCostUSD: new(1.0), StopRun: new(true),
		Channel: new("generic"), URL: &channeltest.New(b, "generic").URL,
	}))
	report := func(agent, run string, usd float64) {
		apptest.Must(client.Post[v1.Receipt](b.Context(), server.Agent, "/status", v1.Report{Agent: agent, RunID: run, State: fleet.Running, Usage: v1.Usage{CostUSD: usd}}))
	}
	for n := range agents {
		report(fmt.Sprint("agent-", n), "other", 0.6)
	}
	var took timings
	for n := range agents {
		agent, start := fmt.Sprint("agent-", n), time.Now()
		report(agent, "spender", 0.6)
		for !apptest.Must(client.Get[v1.Signal](b.Context(), server.Agent, v1.StopSignalPath(agent, "other"))).StopInForce {
			if time.Since(start) > time.Minute {
				b.Fatal("no stop")
			}
			time.Sleep(2 * time.Millisecond)
		}
		took.each = append(took.each, time.Since(start))
	}
	b.ReportMetric(took.percentile(50), "p50-ms")
	b.ReportMetric(took.percentile(95), "p95-ms")
}

// BenchmarkHungReceiver times error reports that each raise an alert, to a
// receiver that answers and to one that never does. The two Perches take turns.
func BenchmarkHungReceiver(b *testing.B) {
	const errs = 200
	var servers [2]*perchtest.Server
	var took [2]timings
	receivers := [2]*channeltest.Receiver{channeltest.New(b, "generic"), channeltest.New(b, "generic")}
	receivers[1].Hang(10 * errs)
	for i, receiver := range receivers {
		servers[i] = machine(b).Serve()
		errorRule(b, servers[i], receiver.URL)
	}
	for n := range errs {
		for i, server := range servers {
			time.Sleep(10 * time.Millisecond) // for the other's job to finish
			start := time.Now()
			postError(b, server, n)
			took[i].each = append(took[i].each, time.Since(start))
		}
	}
	receivers[0].Await(b, errs)
	receivers[1].Await(b, 1)
	for i, name := range []string{"answering", "hung"} {
		servers[i].Kill()
		b.ReportMetric(took[i].percentile(50), "p50-ms-"+name)
		b.ReportMetric(took[i].percentile(95), "p95-ms-"+name)
	}
}
