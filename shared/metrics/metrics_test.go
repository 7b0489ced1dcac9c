package metrics_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
)

// scrape returns each value by its series, as that is written.
func scrape(p *apptest.Perch, key string) map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(string(p.Do(key, "GET /metrics", nil).Expect(http.StatusOK).Body)) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			values[line[:at]] = apptest.Must(strconv.ParseFloat(strings.TrimSpace(line[at:]), 64))
		}
	}
	return values
}

func expect(t *testing.T, got, want map[string]float64) {
	t.Helper()
	for series, value := range want {
		if found, exists := got[series]; !exists || found != value {
			t.Errorf("%s is %v (%v), want %v", series, found, exists, value)
		}
	}
}

// oddModel has all that a label must escape.
const oddModel = `a"b\c`

// busyDay gives each metric something to count.
func busyDay(t *testing.T) *apptest.Perch {
	p := apptest.Start(t)
	good, bad := channeltest.New(t, "generic"), channeltest.New(t, "slack")
	good.Fail(1, http.StatusBadGateway)
	bad.Revoke(1)
	for kind, receiver := range map[string]*channeltest.Receiver{"generic": good, "slack": bad} {
		p.Do(p.Admin, "POST /alerts", fmt.Sprintf(`{"name":"e","condition":"agent_error","channel_type":%q,"webhook_url":%q}`, kind, receiver.URL)).Expect(http.StatusCreated)
	}
	id := p.Register("etl")
	p.Status(id, "a", fleet.Completed, "")
	p.Status(id, "b", fleet.Completed, "")
	p.Status(id, "c", fleet.Stopped, "")
	p.Do(p.Agent, "POST /errors", `{"agent":"etl","run_id":"d","message":"no rows"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /status", fmt.Sprintf(`{"agent":"bot","state":"running","expect_within_seconds":86400,
		"usage":{"model":%q,"input_tokens":7,"cache_read_tokens":2,"cost_usd":0.5}}`, oddModel)).Expect(http.StatusOK)
	for _, status := range []string{"success", "success", "error"} {
		p.Do(p.Agent, "POST /tool-calls", fmt.Sprintf(`{"agent":"bot","tool_name":"grep","status":%q}`, status))
	}
	p.Advance(10 * time.Minute)
	return p
}

func TestMetricsCountAWorkspacesWork(t *testing.T) {
	t.Parallel()
	p := busyDay(t)
	counters := map[string]float64{
		`perch_runs_ended_total{outcome="succeeded"}`:                  2,
		`perch_runs_ended_total{outcome="stopped"}`:                    1,
		`perch_tool_calls_total{status="success"}`:                     2,
		`perch_tool_calls_total{status="error"}`:                       1,
		`perch_errors_total`:                                           1,
		`perch_tokens_total{model="a\"b\\c",type="input"}`:             7,
		`perch_tokens_total{model="a\"b\\c",type="cache_read"}`:        2,
		`perch_cost_usd_total{model="a\"b\\c",source="told"}`:          0.5,
		`perch_alert_deliveries_total{channel="generic",state="sent"}`: 1,
		`perch_alert_deliveries_total{channel="slack",state="failed"}`: 1,
		`perch_alert_failed_attempts_total{channel="generic"}`:         1,
	}
	expect(t, scrape(p, p.Viewer), counters)
	expect(t, scrape(p, p.Viewer), map[string]float64{
		`perch_agents{health="failed"}`: 1, `perch_live_runs{health="working"}`: 1, `perch_runs_needing_attention{health="failed"}`: 1,
		`perch_runs_ended_total{outcome="failed"}`: 0, `perch_job_late{name="alerts"}`: 0, `perch_job_age_seconds{name="silence"}`: 0,
	})
	expect(t, scrape(p, p.Workspace("other")), map[string]float64{`perch_agents{health="failed"}`: 0, `perch_errors_total`: 0})

	// Counters outlast the day, the sweep's later visits and the agents themselves.
	p.Advance(8 * 24 * time.Hour)
	p.Advance(time.Hour)
	expect(t, scrape(p, p.Viewer), map[string]float64{`perch_runs_ended_total{outcome="failed"}`: 1, `perch_runs_ended_total{outcome="lost"}`: 1})
	p.Do(p.Admin, "DELETE /agents/"+p.Register("bot"), nil)
	p.Advance(time.Hour)
	delete(counters, `perch_alert_deliveries_total{channel="generic",state="sent"}`)
	delete(counters, `perch_alert_deliveries_total{channel="slack",state="failed"}`)
	expect(t, scrape(p, p.Viewer), counters)
}

func TestMetricsShowJobsThatHaveStopped(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	p.RunJobs()
	p.Status(p.Register("etl"), "a", fleet.Running, "")
	p.Clock.Add(10 * time.Minute)
	outbox := fmt.Sprintf(`perch_queue_age_seconds{queue=%q,name="alerts"}`, fleet.OutboxQueue)
	expect(t, scrape(p, p.Viewer), map[string]float64{outbox: 600, `perch_job_age_seconds{name="alerts"}`: 600, `perch_job_late{name="alerts"}`: 1})
	p.RunJobs()
	expect(t, scrape(p, p.Viewer), map[string]float64{outbox: 0, `perch_job_late{name="alerts"}`: 0})
}

func TestModelsAreBoundedAndNoTokenIsLost(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	const models = rollup.MaxModels + 20
	for i := range models {
		p.Do(p.Agent, "POST /status", fmt.Sprintf(`{"agent":"a%d","state":"running","usage":{"model":"m%d","input_tokens":1}}`, i%12, i)).Expect(http.StatusOK)
	}
	p.Advance(10 * time.Minute)
	series, tokens := 0, 0.0
	for name, value := range scrape(p, p.Viewer) {
		if strings.HasPrefix(name, "perch_tokens_total") && strings.Contains(name, `"input"`) {
			series++
			tokens += value
		}
	}
	if series > rollup.MaxModels+1 || tokens != models {
		t.Errorf("%d series have %v tokens", series, tokens)
	}
}

func TestMetricsShowWhatWaitsForAPerson(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t)
	p.Do(p.Agent, "POST /questions", `{"agent":"etl","question":"Which file?"}`)
	p.Clock.Add(time.Minute)
	expect(t, scrape(p, p.Viewer), map[string]float64{"perch_pending_questions": 1, "perch_oldest_question_age_seconds": 60})
}
