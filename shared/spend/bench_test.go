package spend_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/table/tabletest"
)

// BenchmarkAYearOfALargeTeam reads the usage of 120 people and 500 agents. Each
// agent has two owners and two models, and each of those 2,000 sources uses tokens every day.
func BenchmarkAYearOfALargeTeam(b *testing.B) {
	var meter *tabletest.Meter
	p := apptest.Start(b, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table, o.BackupNotice = meter, app.CloudBackupNotice
	})
	p.RunJobs("migration")
	dice := rand.New(rand.NewPCG(1, 2))
	var people, agents []string
	for i := range 120 {
		people = append(people, p.Person(workspace, fmt.Sprintf("person-%d@example.com", i), access.Member).Owner.ID)
	}
	for i := range 500 {
		agents = append(agents, p.Register(fmt.Sprint("agent-", i)))
	}
	for month := time.Date(2076, time.March, 1, 0, 0, 0, 0, time.UTC); month.Before(rollup.MonthOf(p.Now())); month = month.AddDate(0, 1, 0) {
		used := make([]rollup.SourceUsage, 2000)
		for i := range used {
			used[i].Source = rollup.Source{AgentID: agents[i/4], OwnerID: people[i/2%120], Repository: fmt.Sprint("example.com/acme/repo-", i/4%150), Model: fmt.Sprint("model-", i%8)}
			for day := month; day.Month() == month.Month(); day = day.AddDate(0, 0, 1) {
				n := dice.Int64N(1e6)
				u := fleet.Usage{InputTokens: n, OutputTokens: n / 9, CacheReadTokens: n * 5, CacheWriteTokens: n / 4, EstimatedUSD: float64(n) * 9.3e-6}
				used[i].Days = append(used[i].Days, rollup.DayUsage{Day: day, Usage: u})
			}
		}
		store(p, used)
	}

	for _, c := range []struct{ name, request string }{
		{"30-days", "/spend?by=person"},
		{"year", "/spend?by=person&from=2076-03-01"},
		{"year-of-an-agent", "/spend?by=day&from=2076-03-01&agent=agent-7"},
		{"year-as-43800-rows", "/spend.csv?by=person,day&from=2076-03-01"},
	} {
		meter.Take()
		began := time.Now()
		p.Do(p.Viewer, "GET "+c.request, nil).Expect(http.StatusOK)
		took, used := time.Since(began), meter.Take()
		if used.Scans > 0 {
			b.Errorf("%s scans the table", c.request)
		}
		b.ReportMetric(float64(took.Milliseconds()), "ms/"+c.name)
		b.ReportMetric(used.ReadUnits, "RRU/"+c.name)
	}
}
