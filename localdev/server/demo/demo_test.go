package demo

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/paging"
	"perch/shared/store/table/tabletest"
)

func TestDemoHasLabelledAgentsOfEveryHealthThatObeyAStop(t *testing.T) {
	ctx, store, log := t.Context(), tabletest.Temp(t), slog.New(slog.DiscardHandler)
	now := time.Date(2027, 3, 10, 12, 30, 0, 0, time.UTC)
	agents := fleet.New(store, fleet.Config{StopTimeout: time.Hour}, func() time.Time { return now }, log)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(Fill(ctx, store, now, log))

	counts, err := agents.Counts(ctx, workspace)
	must(err)
	for _, health := range fleet.Healths {
		if counts.Agents[health] == 0 {
			t.Errorf("no sample is %s", health)
		}
	}
	month, err := agents.Stats(ctx, workspace, "", rollup.Month)
	must(err)
	busy := slices.DeleteFunc(month.Periods, func(p rollup.Period) bool { return p.Runs.Count == 0 || p.Usage.Cost().Total() == 0 })
	if len(busy) < 25 {
		t.Errorf("the charts have runs and cost on only %d days", len(busy))
	}
	all, err := agents.Agents(ctx, workspace, fleet.Filter{}, paging.Request{})
	must(err)
	for _, agent := range all.Rows {
		if !strings.HasPrefix(agent.Name, "sample-") || agent.LastSeen.After(now) {
			t.Errorf("%s, last seen at %s, is no plain sample of the past", agent.Name, agent.LastSeen)
		}
		if agent.Health == fleet.Working {
			_, err := agents.RequestStop(ctx, access.System(workspace, "test"), fleet.Stop{AgentID: agent.ID})
			must(err)
		}
	}

	for turn := range counts.Agents[fleet.Working] {
		must(playTurn(ctx, agents, turn))
	}
	working, err := agents.Agents(ctx, workspace, fleet.Filter{Healths: []fleet.Health{fleet.Working}}, paging.Request{})
	if must(err); len(working.Rows) > 0 {
		t.Errorf("%s ignored its stop", working.Rows[0].Name)
	}
}
