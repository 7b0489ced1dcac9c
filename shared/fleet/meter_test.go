package fleet_test

import (
	"net/http"
	"testing"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

func TestOnlyTheFirstMeterOfARunCounts(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("shop")
	report := func(run string, kind fleet.Kind, meter string, tokens int64) v1.Report {
		return v1.Report{
			AgentID: id, RunID: run, Kind: kind, State: fleet.Completed,
			Usage: v1.Usage{InputTokens: tokens}, Control: v1.Control{Meter: meter},
		}
	}
	p.Do(p.Agent, "POST /reports", v1.Reports{Reports: []v1.Report{
		report("a", fleet.KindUsage, "idle", 0),
		report("a", fleet.KindUsage, "hook", 1),
		report("a", fleet.KindUsage, "events", 10),
		report("a", fleet.KindUsage, "", 100),
		report("a", fleet.KindUsage, "hook", 1000),
		report("a", fleet.KindStatus, "events", 10_000),
		report("b", fleet.KindStatus, "events", 7),
	}}).Expect(http.StatusOK)

	want := map[string]int64{"a": 1101, "b": 7}
	runs := apptest.Get[[]v1.Run](p, "/agents/"+id+"/runs")
	if len(runs) != len(want) {
		t.Fatalf("got %+v", runs)
	}
	for _, run := range runs {
		if run.Usage.InputTokens != want[run.RunID] || run.State != fleet.Completed {
			t.Errorf("got %+v", run)
		}
	}
}
