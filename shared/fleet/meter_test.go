package fleet_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"perch/shared/api/rest"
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

// sender tells of the session "s" as its hooks or its telemetry would.
type sender struct {
	p     *apptest.Perch
	meter string
}

func (s sender) call(tool string, second int) {
	s.p.T.Helper()
	report := v1.Report{
		Agent: "shop", RunID: "s", Kind: fleet.KindToolCall, At: apptest.Epoch.Add(time.Duration(second)*time.Second - time.Hour),
		ToolCall: v1.ToolCall{Name: tool, InputHash: "same"}, Control: v1.Control{Meter: s.meter, Enforced: s.meter == ""},
	}
	s.p.Do(s.p.Agent, "POST /reports", v1.Reports{Reports: []v1.Report{report}}).Expect(http.StatusOK, `"receipt"`)
}

func TestACallCountsOnceWhetherAHookOrTelemetryTellsOfItFirst(t *testing.T) {
	for name, c := range map[string]struct {
		play func(hook, events, spans sender)
		want []string
	}{
		"the hook is first": {
			play: func(hook, events, _ sender) {
				hook.call("a", 1)
				events.call("a", 1)
				events.call("b", 2)
				hook.call("b", 2)
			},
			want: []string{"a", "b"},
		},
		"the hook is late": {
			play: func(hook, events, _ sender) {
				for second := range 3 {
					events.call("a", second)
				}
				for second := range 3 {
					hook.call("a", second+1)
				}
				events.call("b", 5)
				hook.call("b", 5)
			},
			want: []string{"a", "a", "a", "b"},
		},
		"the hook is installed later": {
			play: func(hook, events, _ sender) { events.call("a", 1); hook.call("b", 600); events.call("b", 600) },
			want: []string{"a", "b"},
		},
		"telemetry tells twice": {
			play: func(_, events, spans sender) {
				spans.call("a", 1)
				events.call("a", 1)
				events.call("b", 2)
				spans.call("b", 2)
			},
			want: []string{"a", "b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := apptest.Start(t)
			c.play(sender{p: p}, sender{p: p, meter: "events"}, sender{p: p, meter: "spans"})
			path := "/agents/" + p.Register("shop")
			var got []string
			for _, call := range apptest.Get[[]rest.ToolCallEvent](p, path+"/tool-calls") {
				got = append(got, call.ToolName)
			}
			slices.Sort(got)
			if run := apptest.Get[[]v1.Run](p, path+"/runs")[0]; !slices.Equal(got, c.want) || run.Health != fleet.Working {
				t.Errorf("the calls are %q, in %+v", got, run)
			}
		})
	}
}
