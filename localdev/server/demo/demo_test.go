package demo

import (
	"slices"
	"strings"
	"testing"

	"net/http"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/paging"
)

func TestDemoHasLabelledAgentsOfEveryHealthThatObeyAStop(t *testing.T) {
	p := apptest.Start(t)
	ctx, agents, now := t.Context(), p.Fleet, p.Now()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(Fill(ctx, p.Table, now, p.Log))
	must(Finish(ctx, p.App))
	p.RunJobs()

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
		if agent.Health == fleet.Failed && agent.Name != "sample-nightly-export" {
			t.Errorf("%s has failed by chance", agent.Name)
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

	inbox := apptest.Get[[]v1.Question](p, "/questions?status=pending")
	if len(inbox) != 2 {
		t.Fatalf("the inbox has %v", inbox)
	}
	for _, q := range inbox {
		answer := `{"answer":"30 days"}`
		if q.Kind == string(ask.KindCall) {
			answer = `{"approve":true}`
		}
		p.Do(p.Admin, "POST /questions/"+q.ID+"/answer", answer).Expect(http.StatusOK)
	}
	p.RunJobs()
	counts, err = agents.Counts(ctx, workspace)
	if must(err); counts.Agents[fleet.Working] != len(inbox) {
		t.Errorf("after the answers, the samples are %v", counts.Agents)
	}
}
