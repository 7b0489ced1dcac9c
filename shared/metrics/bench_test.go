package metrics_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
)

// BenchmarkScrape scrapes a fleet of 100 agents and one of 10,000 in turn. Each agent has a live run that has used tokens.
func BenchmarkScrape(b *testing.B) {
	type subject struct {
		*apptest.Perch
		agents int
		meter  *tabletest.Meter
		times  []time.Duration
	}
	fleets := []*subject{{agents: 100}, {agents: 10_000}}
	for _, f := range fleets {
		f.Perch = apptest.Start(b, func(o *app.Options) {
			f.meter = tabletest.NewMeter(o.Table)
			o.Table = f.meter
		})
		for i := range f.agents {
			report := fleet.Report{
				Target: fleet.Target{AgentName: fmt.Sprint("agent-", i)}, Kind: fleet.KindStatus, State: fleet.Running,
				Model: fmt.Sprint("model-", i%8), Usage: fleet.Usage{InputTokens: 100},
			}
			apptest.Must(f.Fleet.Report(b.Context(), access.System(access.DefaultWorkspace, "bench"), report))
		}
		f.Advance(5 * time.Minute)
		f.Do(f.Viewer, "GET /metrics", nil).Expect(http.StatusOK, fmt.Sprintf(`perch_tokens_total{model="model-7",type="input"} %d`, f.agents/8*100))
		f.meter.Take()
	}
	const scrapes = 301
	for range scrapes {
		for _, f := range fleets {
			began := time.Now()
			f.Do(f.Viewer, "GET /metrics", nil).Expect(http.StatusOK)
			f.times = append(f.times, time.Since(began))
		}
	}
	for _, f := range fleets {
		slices.Sort(f.times)
		b.ReportMetric(f.times[scrapes/2].Seconds()*1000, fmt.Sprint("ms/", f.agents))
		b.ReportMetric(f.meter.Take().ReadUnits/scrapes, fmt.Sprint("RRU/", f.agents))
	}
	if small, large := fleets[0].times[scrapes/2], fleets[1].times[scrapes/2]; large > small*3/2 {
		b.Errorf("a scrape takes %v with 10,000 agents, and %v with 100", large, small)
	}
}
