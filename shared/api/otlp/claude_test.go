package otlp_test

import (
	"fmt"
	"testing"
	"time"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func apiRequest(session, pairs string) string {
	return fmt.Sprintf(`{"resourceLogs": [{"resource": {%s}, "scopeLogs": [{"logRecords": [{"body": {"stringValue": "claude_code.api_request"}, %s}, {%s}]}]}]}`,
		attributes("service.name=claude-code"), attributes("event.name=api_request session.id="+session+" "+pairs), attributes("event.name=tool_result session.id="+session))
}

func counter(session, name string, temporality int, pairs string, amount float64) string {
	return fmt.Sprintf(`{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "claude_code.%s.usage", "sum": {"aggregationTemporality": %d, "dataPoints": [{"asDouble": %g, %s}]}}]}]}]}`,
		name, temporality, amount, attributes("session.id="+session+" "+pairs))
}

// hooked reports a state of session s1 as its hooks do.
func hooked(p *apptest.Perch, state fleet.State) {
	report := v1.Report{Agent: "shop", RunID: "s1", Kind: fleet.KindStatus, State: state, Control: v1.Control{Enforced: true}}
	p.Do(p.Agent, "POST /reports", v1.Reports{Reports: []v1.Report{report}}).Expect(200, `"receipt"`)
}

func TestClaudesCostLandsOnTheHooksRunAndLeavesItsState(t *testing.T) {
	p := apptest.Start(t)
	hooked(p, fleet.Awaiting)
	export(p, "logs", apiRequest("s1", "request_id=a model=opus input_tokens=10 output_tokens=20 cache_read_tokens=30 cache_creation_tokens=40 cost_usd=0.5"))
	export(p, "metrics", counter("s1", "cost", 1, "model=opus", 0.5))
	if _, run := onlyRun(p, "shop"); run.Health != fleet.Waiting {
		t.Errorf("got %+v", run)
	}
	hooked(p, fleet.Completed)
	export(p, "logs", apiRequest("s1", "model=haiku output_tokens=1 cost_usd_micros=250000"))
	export(p, "logs", apiRequest("s1", "request_id=c model=unpriced output_tokens=100"))
	total := v1.Usage{InputTokens: 10, OutputTokens: 121, CacheReadTokens: 30, CacheWriteTokens: 40, CostUSD: 0.75}
	if _, run := onlyRun(p, "shop"); run.Health != fleet.Done || run.Usage != total {
		t.Errorf("got %+v", run)
	}

	p.Advance(10 * time.Minute)
	days := apptest.Get[[]rest.StatsPeriod](p, "/stats?span=month")
	today := days[len(days)-1]
	if today.Usage != total || today.ByAgent["shop"].CostUSD != 0.75 || today.ByModel["haiku"].CostUSD != 0.25 || today.ByModel["unpriced"].CostUSD != 0 || today.ByModel["unpriced"].OutputTokens != 100 {
		t.Errorf("got %+v", today)
	}
}

func TestCountersWorkAloneForASessionWithNoHooks(t *testing.T) {
	p := apptest.Start(t)
	export(p, "metrics", counter("s2", "token", 1, "type=cacheRead", 900))
	export(p, "metrics", counter("s2", "cost", 1, "", 0.5))
	export(p, "logs", apiRequest("s2", "cost_usd=0.5"))
	p.Do(p.Agent, "POST //v1/metrics", counter("s2", "cost", 1, "", -1)).Expect(200, `"rejectedDataPoints":1`, "a number from 0")
	p.Do(p.Agent, "POST //v1/logs", apiRequest("", "cost_usd=1")).Expect(200, `"rejectedLogRecords":1`, "session.id")
	p.Do(p.Agent, "POST //v1/logs", apiRequest("s2", "cost_usd=NaN")).Expect(200, `"rejectedLogRecords":1`, "cost_usd")
	if _, run := onlyRun(p, "claude-code"); run.Usage != (v1.Usage{CacheReadTokens: 900, CostUSD: 0.5}) || !run.Interactive {
		t.Errorf("got %+v", run)
	}
}

func TestBudgetAlertsOnceAndStopsTheRun(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Admin, "POST /alerts", `{"name": "a dollar", "condition": "budget_exceeded", "max_cost_usd": 1, "stop_run": true, "channel_type": "generic", "webhook_url": "`+apptest.Down(t)+`"}`).Expect(201)
	hooked(p, fleet.Running)
	for i, alerts := range []int{0, 1, 1} {
		export(p, "logs", apiRequest("s1", fmt.Sprint("cost_usd=0.6 request_id=", i)))
		p.Advance(time.Second)
		_, run := onlyRun(p, "shop")
		if sent := apptest.Get[[]rest.Delivery](p, "/alerts/history"); len(sent) != alerts || (run.StopStatus == fleet.StopPending) != (alerts > 0) {
			t.Fatalf("after request %d: %+v and %+v", i, sent, run)
		}
	}
}
