package fleet_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
)

// meteredPerch is a Perch with the settings of AWS, whose use of the table is counted.
type meteredPerch struct {
	*apptest.Perch
	*tabletest.Meter
}

func startMetered(t testing.TB, adjust ...func(*app.Options)) meteredPerch {
	var meter *tabletest.Meter
	p := apptest.Start(t, append(adjust, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table, o.BackupNotice = meter, app.CloudBackupNotice
	})...)
	return meteredPerch{p, meter}
}

// steadyMessage makes a report of a little over 200 bytes.
var steadyMessage = strings.Repeat("Loaded another file. ", 10)[:200]

// unitsEachMinute is the mean cost of a report that a run makes once a minute
// for an hour, with all that the jobs do about it. What they write when nobody
// reports is left out.
func unitsEachMinute(t testing.TB, report func(p *apptest.Perch, base v1.Report, minute int)) float64 {
	const minutes = 60
	hour := func(report func(*apptest.Perch, v1.Report, int)) int {
		p := startMetered(t)
		base := v1.Report{AgentID: p.Register("nightly-report"), RunID: fleet.NewRunID()}
		p.Status(base.AgentID, base.RunID, fleet.Running, steadyMessage)
		if report == nil {
			p.Status(base.AgentID, base.RunID, fleet.Completed, "")
		}
		p.Advance(5 * time.Minute)
		p.Take()
		for minute := range minutes {
			if p.Clock.Add(30 * time.Second); report != nil {
				report(p.Perch, base, minute)
			}
			p.Advance(30 * time.Second)
		}
		return p.Take().WriteUnits
	}
	return float64(hour(report)-hour(nil)) / minutes
}

var reportCosts = []struct {
	name   string
	budget float64
	report func(p *apptest.Perch, base v1.Report, minute int)
}{
	{"steady-with-key", 7, func(p *apptest.Perch, base v1.Report, _ int) {
		base.State, base.Message = fleet.Running, steadyMessage
		p.Do(p.Agent, "POST /status", base, "Idempotency-Key", rand.Text()).Expect(http.StatusOK)
	}},
	{"steady", 6, func(p *apptest.Perch, base v1.Report, _ int) {
		p.Status(base.AgentID, base.RunID, fleet.Running, steadyMessage)
	}},
	// Its usage passes through the outbox, for budgets.
	{"steady-with-usage", 20, func(p *apptest.Perch, base v1.Report, _ int) {
		base.State, base.Message = fleet.Running, steadyMessage
		base.Usage = v1.Usage{Model: "large", InputTokens: 52_000, OutputTokens: 4000, CacheReadTokens: 150_000, CostUSD: 0.42}
		p.Do(p.Agent, "POST /status", base).Expect(http.StatusOK)
	}},
	// The sweep must look at this one every other minute.
	{"steady-short-deadline", 8, func(p *apptest.Perch, base v1.Report, minute int) {
		if minute == 0 {
			p.Do(p.Admin, "POST /alerts", `{"name":"rule","channel_type":"generic","condition":"agent_silent","webhook_url":"`+channeltest.New(p.T, "generic").URL+`"}`).Expect(http.StatusCreated)
		}
		base.State, base.Message, base.ExpectSeconds = fleet.Running, steadyMessage, new(120)
		p.Do(p.Agent, "POST /status", base).Expect(http.StatusOK)
	}},
	// Each of these moves the run between lists, as it comes to need attention or ceases to.
	{"state-change", 29, func(p *apptest.Perch, base v1.Report, minute int) {
		p.Status(base.AgentID, base.RunID, []fleet.State{fleet.Awaiting, fleet.Running}[minute%2], steadyMessage)
	}},
	{"error", 28.5, func(p *apptest.Perch, base v1.Report, _ int) {
		base.Message = steadyMessage
		p.Do(p.Agent, "POST /errors", base).Expect(http.StatusOK)
	}},
}

func TestReportsStayWithinTheirWriteUnits(t *testing.T) {
	for _, c := range reportCosts {
		units := unitsEachMinute(t, c.report)
		t.Logf("%s: %.1f write units", c.name, units)
		if units > c.budget {
			t.Errorf("%s: %.1f write units a report, over the budget of %v", c.name, units, c.budget)
		}
	}
}

// steadyReportUsage is what a warm instance asks of the table for a steady report.
func steadyReportUsage(p meteredPerch, agentID string, headers ...string) tabletest.Usage {
	p.Status(agentID, "run", fleet.Running, steadyMessage)
	p.Take()
	report := v1.Report{AgentID: agentID, RunID: "run", State: fleet.Running, Message: steadyMessage}
	p.Do(p.Agent, "POST /status", report, headers...).Expect(http.StatusOK)
	return p.Take()
}

func TestASteadyReportIsOneReadAndNoTransactionWhereUnitsAreBilled(t *testing.T) {
	p := startMetered(t)
	id := p.Register("worker")
	steadyReportUsage(p, id)
	// The run, the mark, and the event with its two indexes.
	if usage := steadyReportUsage(p, id, "Idempotency-Key", "once"); usage.Calls != 4 || usage.Writes != 3 || usage.WriteUnits != 1+1+3 || usage.Wakes != 0 {
		t.Errorf("on the instance that took the last report: %+v", usage)
	}
	other := apptest.Start(t, p.Beside, func(o *app.Options) { o.BackupNotice = app.CloudBackupNotice })
	other.Status(id, "run", fleet.Running, steadyMessage)
	p.Take()
	p.Do(p.Agent, "POST /status", v1.Report{AgentID: id, RunID: "run", State: fleet.Running}, "Idempotency-Key", "twice").Expect(http.StatusOK)
	if usage := p.Take(); usage.ReadUnits != 3+2 || usage.WriteUnits != 1+1+3 {
		t.Errorf("on another instance: %+v", usage)
	}
}

func TestASteadyReportIsOneReadAndOneWriteOnOneMachine(t *testing.T) {
	p := startMetered(t, func(o *app.Options) { o.Local = true })
	id := p.Register("worker")
	session := p.Connect(p.Agent, apptest.Connection{Revision: "2025-06-18"})
	usages := map[string]tabletest.Usage{
		"REST":                 steadyReportUsage(p, id),
		"with Idempotency-Key": steadyReportUsage(p, id, "Idempotency-Key", "once"),
	}
	session.Try("post_status", fmt.Sprintf(`{"agent_id":%q,"run_id":"run","state":"running","message":%q}`, id, steadyMessage))
	usages["MCP"] = p.Take()
	for face, usage := range usages {
		if usage.Calls != 2 || usage.Writes != 1 || usage.Wakes != 0 {
			t.Errorf("%s: %+v", face, usage)
		}
	}
}

func TestHistoryAddsNothingToTheCostOfAReportOrAList(t *testing.T) {
	p := startMetered(t)
	id := p.Register("worker")
	costAfter := func(runs int) (report, list tabletest.Usage) {
		for range runs {
			p.Status(id, fleet.NewRunID(), fleet.Completed, steadyMessage)
		}
		p.Advance(5 * time.Minute)
		report = steadyReportUsage(p, id)
		p.RunJobs()
		p.Do(p.Agent, "GET /agents", nil).Expect(http.StatusOK, id)
		p.Take()
		p.Do(p.Agent, "GET /agents", nil)
		return report, p.Take()
	}
	report, list := costAfter(1)
	laterReport, laterList := costAfter(100)
	if laterReport.ReadUnits != report.ReadUnits || laterReport.WriteUnits != report.WriteUnits || laterList.ReadUnits != list.ReadUnits || laterList.Calls != list.Calls {
		t.Errorf("a report went from %+v to %+v, and a list from %+v to %+v", report, laterReport, list, laterList)
	}
}

func TestARunWithAShortDeadlineIsStillInTheChartsWithinFiveMinutes(t *testing.T) {
	p := apptest.Start(t)
	for minute := 1; minute <= 12; minute++ {
		p.Do(p.Agent, "POST /tool-calls", `{"agent":"worker","tool_name":"poll","expect_within_seconds":90}`).Expect(http.StatusOK)
		p.Advance(time.Minute)
		hours := apptest.Get[[]rest.StatsPeriod](p, "/stats")
		if calls := hours[len(hours)-1].ToolCalls; calls < int64(minute-4) {
			t.Errorf("after %d calls, one a minute, the charts have %d", minute, calls)
		}
	}
}

func TestASweepReadsWhatIsDueAndNotTheFleet(t *testing.T) {
	sweepAmong := func(others int) tabletest.Usage {
		p := startMetered(t)
		for i := range others {
			p.Status(p.Register(fmt.Sprint("other-", i)), "run", fleet.Running, "")
		}
		p.Do(p.Agent, "POST /status", `{"agent":"late","state":"running","expect_within_seconds":660}`).Expect(http.StatusOK)
		p.Advance(5 * time.Minute)
		p.Advance(5 * time.Minute)
		p.Clock.Add(time.Minute)
		p.Take()
		p.RunJobs("silence")
		return p.Take()
	}
	few, many := sweepAmong(1), sweepAmong(40)
	if few.Wakes != 1 || many.Calls != few.Calls || many.ReadUnits != few.ReadUnits || many.Scans != 0 {
		t.Errorf("among 1 run: %+v; among 40: %+v", few, many)
	}
}

// BenchmarkReportUnits counts what DynamoDB would bill for a report.
func BenchmarkReportUnits(b *testing.B) {
	for _, c := range reportCosts {
		b.ReportMetric(unitsEachMinute(b, c.report), "WRU/"+c.name)
	}
	p := startMetered(b)
	b.ReportMetric(float64(steadyReportUsage(p, p.Register("worker")).Sequence), "calls-in-sequence/steady")
}

// BenchmarkReportInProcess is a steady report with a key on one machine, without HTTP. It is for profiles.
func BenchmarkReportInProcess(b *testing.B) {
	p := apptest.Start(b, func(o *app.Options) { o.Local = true })
	report := fleet.Report{Target: fleet.Target{AgentID: p.Register("worker"), RunID: fleet.NewRunID()}, Kind: fleet.KindStatus, State: fleet.Running, Message: steadyMessage}
	b.ReportAllocs()
	for b.Loop() {
		report.IdempotencyKey = rand.Text()
		apptest.Must(p.Fleet.Report(b.Context(), tester, report))
	}
}
