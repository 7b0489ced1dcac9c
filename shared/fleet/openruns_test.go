package fleet_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

// crowdedAgent is an agent with many open runs: a quarter failed, a quarter
// waiting and the rest working. Each of its steps includes the jobs' work.
type crowdedAgent struct {
	meteredPerch
	id      string
	browser *webtest.Person
}

func newCrowdedAgent(t testing.TB, open int) crowdedAgent {
	p := startMetered(t)
	c := crowdedAgent{meteredPerch: p, id: p.Register("worker"), browser: webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Viewer)}
	for _, states := range [][]fleet.State{{fleet.Running}, {fleet.Errored, fleet.Awaiting, fleet.Running, fleet.Running}} {
		var senders errgroup.Group
		senders.SetLimit(32)
		for i := range open {
			senders.Go(func() error {
				report := fleet.Report{Kind: fleet.KindStatus, State: states[i%len(states)], Message: "no rows"}
				report.AgentID, report.RunID = c.id, fmt.Sprint("open-", i)
				_, err := p.Fleet.Report(t.Context(), access.System(access.DefaultWorkspace, "test"), report)
				return err
			})
		}
		if err := senders.Wait(); err != nil {
			t.Fatal(err)
		}
		p.Clock.Add(time.Second)
	}
	p.RunJobs()
	return c
}

var crowdedSteps = []struct {
	name string
	do   func(c crowdedAgent, round int)
}{
	{"report", func(c crowdedAgent, _ int) { c.Status(c.id, "open-2", fleet.Running, steadyMessage) }},
	{"unnamed-report", func(c crowdedAgent, _ int) {
		c.Do(c.Agent, "POST /tool-calls", `{"agent":"worker","tool_name":"make"}`).Expect(http.StatusOK)
	}},
	{"completion", func(c crowdedAgent, round int) {
		c.Clock.Add(time.Millisecond)
		c.Status(c.id, fmt.Sprint("done-", round), fleet.Completed, steadyMessage)
		c.RunJobs("alerts")
	}},
	{"overview", func(c crowdedAgent, _ int) { c.browser.Open("/").Expect("#attention", "no rows") }},
}

func TestOpenRunsAddNothingToTheCostOfAReportACompletionOrTheOverview(t *testing.T) {
	few, many := newCrowdedAgent(t, 100), newCrowdedAgent(t, 400)
	for _, step := range crowdedSteps {
		few.Take()
		many.Take()
		step.do(few, 0)
		step.do(many, 0)
		if a, b := few.Take(), many.Take(); b.ReadUnits > a.ReadUnits*1.1 || b.WriteUnits > a.WriteUnits || b.Calls > a.Calls+2 {
			t.Errorf("%s: %+v beside 100 runs, and %+v beside 400", step.name, a, b)
		}
	}
}

// BenchmarkOpenRuns times each step beside 100 and 10,000 open runs of one agent.
func BenchmarkOpenRuns(b *testing.B) {
	sizes := []int{100, 10_000}
	agents := []crowdedAgent{newCrowdedAgent(b, sizes[0]), newCrowdedAgent(b, sizes[1])}
	for _, step := range crowdedSteps {
		times := medianInTurns(200, len(sizes), func(i, round int) func() { return func() { step.do(agents[i], round) } })
		for i, size := range sizes {
			b.ReportMetric(times[i], fmt.Sprintf("ms/%s@%d-runs", step.name, size))
		}
	}
}
