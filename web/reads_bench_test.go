//go:build integration && unix

package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
	"perch/shared/trace"
	"perch/web/webtest"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong first argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// startRuns gives each of some agents live runs, of which a quarter wait and a quarter have failed.
func (s *site) startRuns(agents, runsEach int) {
	message := strings.Repeat("Loaded another file. ", 5)
	kinds := []fleet.Report{
		webtest.Status(fleet.Running, message), webtest.Status(fleet.Running, message),
		webtest.Status(fleet.Awaiting, "May I?"), webtest.Failure("Disk is full", ""),
	}
	for n := range agents {
		for run := range runsEach {
			report := kinds[(n+run)%len(kinds)]
			report.AgentID, report.RunID = agentID(n), fmt.Sprint("run-", run)
			apptest.Must(s.Fleet.Report(s.T.Context(), access.System(workspace, "test"), report))
		}
	}
	s.rollUp()
}

// BenchmarkReads gives the CPU time and the read units of each list and page, for one client and
// through the Lambda adapter. The first 50 agents of each fleet have live runs, and one
// more has a trace with ten spans for each agent.
func BenchmarkReads(b *testing.B) {
	const rounds = 15
	agent := "/agents/" + agentID(0)
	reads := []string{
		"/api/v1/agents?limit=50", "/api/v1/agents?limit=50&health=failed", "/api/v1/agents?limit=50&name=agent", "/api/v1/agents?name=t-00042",
		"/api/v1" + agent, "/api/v1" + agent + "/runs", "/api/v1" + agent + "/activity", "/api/v1/runs", "/api/v1/runs?attention=true",
		"/api/v1/errors", "/api/v1/errors/groups", "/api/v1/stats", "/api/v1/spend", "/api/v1/questions",
		"/", "/?health=attention", "/?q=t-00042", "/?health=attention&q=t-00042", "/search?q=t-00042", "/search?q=agent",
		agent, agent + "/run?run_id=" + fleet.ImportedRunID, "/activity", "/errors", "/charts", "/usage", "/inbox", "/alerts/new",
		"/api/v1/agents/TRACED/spans?run_id=" + webtest.TraceID, "/agents/TRACED/run?run_id=" + webtest.TraceID,
	}
	for _, size := range []struct{ agents, runsEach int }{{50, 1}, {50, 20}, {1000, 1}} {
		b.Run(fmt.Sprintf("%d-agents-%d-runs", size.agents, size.runsEach), func(b *testing.B) {
			var meter *tabletest.Meter
			s := newSite(b, func(o *app.Options) {
				meter = tabletest.NewMeter(o.Table)
				o.Table = meter
			})
			s.populate(size.agents)
			s.startRuns(50, size.runsEach)
			traced := s.sendTrace(10 * size.agents)
			handler, token := apptest.Must(s.Handler()), apptest.Must(s.Access.SignInWithKey(b.Context(), s.Admin)).Token
			get := func(b *testing.B, address string) {
				request, reply := httptest.NewRequestWithContext(b.Context(), http.MethodGet, strings.Replace(address, "TRACED", traced, 1), nil), httptest.NewRecorder()
				request.Header.Set("Accept-Encoding", "gzip")
				if strings.HasPrefix(address, "/api/") {
					request.Header.Set("Authorization", "Bearer "+s.Viewer)
				} else {
					request.AddCookie(&http.Cookie{Name: "perch_signin", Value: token})
				}
				handler.ServeHTTP(reply, request)
				if reply.Code != http.StatusOK {
					b.Fatalf("%s has status %d", address, reply.Code)
				}
			}
			for _, address := range reads {
				b.Run(strings.NewReplacer(agentID(0), "ID", "/", "_").Replace(address), func(b *testing.B) {
					get(b, address)
					meter.Take()
					start := cpuTime()
					for range rounds {
						get(b, address)
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric((cpuTime()-start).Seconds()*1000/rounds, "cpu-ms")
					b.ReportMetric(meter.Take().ReadUnits/rounds, "read-units")
				})
			}
		})
	}
}

// sendTrace sends an agent's span with others below it, and returns the agent's id.
func (s *site) sendTrace(size int) string {
	spans := []trace.Span{webtest.Span(1, 0, trace.KindAgent, "support", s.Now())}
	for n := 2; n <= size; n++ {
		spans = append(spans, webtest.Span(n, 1, trace.KindStep, fmt.Sprint("step ", n), s.Now()))
	}
	for some := range slices.Chunk(spans, 500) {
		apptest.Must(s.Traces.Take(s.T.Context(), access.System(workspace, "test"), trace.Export{Spans: some}))
	}
	return s.Register("support-bot")
}
