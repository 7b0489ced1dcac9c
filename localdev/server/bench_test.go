package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

var message = strings.Repeat("Loaded another file. ", 10)[:200]

// timings are how long requests took.
type timings struct{ each []time.Duration }

func (t timings) percentile(p int) (ms float64) {
	return slices.Sorted(slices.Values(t.each))[len(t.each)*p/100].Seconds() * 1000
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
