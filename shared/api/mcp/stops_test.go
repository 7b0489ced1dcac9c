package mcp_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/gateway/upstream/upstreamtest"
)

var (
	withSessions = apptest.Connection{Revision: "2025-11-25"}
	sessionless  = apptest.Connection{Revision: "2026-07-28"}
)

// startWithDatabase starts a Perch that relays the tool db__drop.
func startWithDatabase(t *testing.T) (*apptest.Perch, *upstreamtest.Mock) {
	p, db := apptest.Start(t), upstreamtest.NewMock(t, "drop")
	addUpstream(p, "db", db.URL)
	return p, db
}

// begin registers an agent, and starts its run.
func begin(s apptest.Session, name string) v1.Registered {
	agent := apptest.Call[v1.Registered](s, "register_agent", fmt.Sprintf(`{"name":%q}`, name))
	say(s, agent, fleet.Running)
	return agent
}

func say(s apptest.Session, run v1.Registered, state fleet.State) {
	apptest.Call[v1.Receipt](s, "post_status", v1.Report{AgentID: run.ID, RunID: run.RunID, State: state})
}

func stop(p *apptest.Perch, run v1.Registered) {
	p.Do(p.Admin, "POST /agents/"+run.ID+"/stop", rest.StopOrder{RunID: run.RunID, Reason: "wrong database"}).Expect(http.StatusOK)
}

func dropAs(run v1.Registered) string {
	return fmt.Sprintf(`{"server":"db","tool":"drop","agent_id":%q,"run_id":%q}`, run.ID, run.RunID)
}

func TestAStopHoldsUpItsKeysUnnamedCallsUntilTheRunEnds(t *testing.T) {
	type release func(*apptest.Perch, apptest.Session, v1.Registered)
	for name, release := range map[string]release{
		"it says stopped": func(_ *apptest.Perch, s apptest.Session, run v1.Registered) { say(s, run, fleet.Stopped) },
		"it is dismissed": func(p *apptest.Perch, _ apptest.Session, run v1.Registered) {
			p.Do(p.Admin, "POST /agents/"+run.ID+"/dismiss", fmt.Sprintf(`{"run_id":%q}`, run.RunID)).Expect(http.StatusNoContent)
		},
		"it is cancelled": func(p *apptest.Perch, _ apptest.Session, run v1.Registered) {
			p.Do(p.Admin, "DELETE /agents/"+run.ID+"/stop", nil).Expect(http.StatusOK)
		},
		"it is closed by hand": func(p *apptest.Perch, _ apptest.Session, run v1.Registered) {
			p.Do(p.Admin, "PUT /agents/"+run.ID+"/status", v1.Report{RunID: run.RunID, State: fleet.Stopped}).Expect(http.StatusOK)
		},
		"it is deleted": func(p *apptest.Perch, _ apptest.Session, run v1.Registered) {
			p.Do(p.Admin, "DELETE /agents/"+run.ID, nil).Expect(http.StatusNoContent)
		},
		"it gives up": func(p *apptest.Perch, _ apptest.Session, _ v1.Registered) { p.Clock.Add(15 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			p, db := startWithDatabase(t)
			s := p.Connect(p.Agent, sessionless)
			run := begin(s, "migrator")
			apptest.WantToolText(t, s, "db__drop", `{}`, false)
			if calls := gatewayCallsOf(p, run.ID); len(calls) != 1 {
				t.Fatalf("the key's one live run has %d calls", len(calls))
			}
			stop(p, run)
			for range 3 {
				apptest.WantToolText(t, s, "db__drop", `{}`, true, "wrong database", "X-Perch-Run", "call_mcp_tool")
				p.Advance(10 * time.Minute)
			}
			p.Do(p.Admin, "GET /agents/"+run.ID+"/stop", nil).Expect(http.StatusOK, `"held_key":"agent"`)
			if calls := db.Counts().Calls; calls != 1 {
				t.Errorf("the server had %d calls", calls)
			}
			release(p, s, run)
			apptest.WantToolText(t, s, "db__drop", `{}`, false)
		})
	}
}

func TestAStoppedRunCannotFreeItsKey(t *testing.T) {
	p, _ := startWithDatabase(t)
	s := p.Connect(p.Agent, sessionless)
	run := begin(s, "migrator")
	stop(p, run)
	sibling := begin(s, "migrator")
	claim := v1.Report{Kind: fleet.KindStatus, State: fleet.Running, AgentID: run.ID, RunID: run.RunID, Control: v1.Control{Enforced: true}}
	p.Do(p.Agent, "POST /reports", v1.Reports{Reports: []v1.Report{claim}}, "X-Perch-Run", run.RunID).Expect(http.StatusOK)

	apptest.WantToolText(t, s, "db__drop", `{}`, true, run.RunID)
	apptest.WantToolText(t, p.Connect(p.Agent, withSessions), "db__drop", `{}`, true, run.RunID)
	apptest.WantToolText(t, s, "call_mcp_tool", fmt.Sprintf(`{"server":"db","tool":"drop","run_id":%q}`, run.RunID), true, "wrong database")
	apptest.WantToolText(t, s, "call_mcp_tool", dropAs(sibling), false)
	apptest.WantToolText(t, p.Connect(p.Key(access.DefaultWorkspace, access.Agent), sessionless), "db__drop", `{}`, false)
}

func TestTheStopOfARunThatASessionGivesHoldsUpNoOtherRunsCalls(t *testing.T) {
	p, _ := startWithDatabase(t)
	s, unnamed := p.Connect(p.Agent, withSessions), p.Connect(p.Agent, sessionless)
	stop(p, begin(s, "migrator"))
	for range 2 { // it is the key's only run, also once a refusal has ended it
		apptest.WantToolText(t, p.Connect(p.Agent, withSessions), "db__drop", `{}`, true, "wrong database")
	}
	begin(unnamed, "other")
	apptest.WantToolText(t, unnamed, "db__drop", `{}`, false)
	apptest.WantToolText(t, s, "db__drop", `{}`, true, "wrong database")
}

func TestASessionCannotLeaveItsStoppedRunUntilThatHasEnded(t *testing.T) {
	p, db := startWithDatabase(t)
	s := p.Connect(p.Agent, withSessions)
	run := begin(s, "migrator")
	stop(p, run)
	refused := func() {
		t.Helper()
		apptest.WantToolText(t, s, "db__drop", `{}`, true, "wrong database")
	}
	refused()
	if again := begin(s, "migrator"); again.RunID != run.RunID {
		t.Error("registering again gave a new run")
	}
	refused()
	say(s, v1.Registered{ID: run.ID, RunID: "invented"}, fleet.Running)
	refused()
	renamed := begin(s, "renamed")
	refused()
	apptest.WantToolText(t, s, "call_mcp_tool", dropAs(renamed), true, "wrong database")
	apptest.WantToolText(t, s, "delete_embeddings", `{"source_name":"plan.md"}`, true, "wrong database")
	apptest.WantToolText(t, s, "list_agents", `{}`, false, "migrator")
	if calls := db.Counts().Calls; calls != 0 {
		t.Errorf("the server had %d calls", calls)
	}

	say(s, run, fleet.Stopped)
	refused()
	begin(s, "migrator")
	apptest.WantToolText(t, s, "db__drop", `{}`, false)
}

func TestTheStopOfAHeadersRunBindsACallThatNamesAnother(t *testing.T) {
	for _, header := range []http.Header{{"X-Perch-Agent": {"job"}, "X-Perch-Run": {"wrapped"}}, {"X-Perch-Run": {"wrapped"}}} {
		p, _ := startWithDatabase(t)
		wrapped, other := v1.Registered{ID: p.Register("job"), RunID: "wrapped"}, v1.Registered{ID: p.Register("other"), RunID: "wrapped"}
		p.Status(wrapped.ID, wrapped.RunID, fleet.Running, "")
		stop(p, wrapped)
		s := p.Connect(p.Agent, apptest.Connection{Header: header})
		for _, named := range []v1.Registered{{}, {RunID: "another"}, {ID: wrapped.ID, RunID: "another"}, {ID: other.ID}, other} {
			apptest.WantToolText(t, s, "call_mcp_tool", dropAs(named), true, "wrong database")
		}
		if runs := apptest.Get[[]v1.Run](p, "/agents/"+wrapped.ID+"/runs"); len(runs) != 1 || runs[0].State != fleet.Stopped {
			t.Errorf("the refusals left the runs %+v", runs)
		}
	}
}

func TestDismissingTheStoppedRunOfAKeysOwnCallsLetsThemGoOn(t *testing.T) {
	p, _ := startWithDatabase(t)
	s := p.Connect(p.Agent, sessionless)
	apptest.WantToolText(t, s, "db__drop", `{}`, false)
	agent := apptest.Get[[]v1.Agent](p, "/agents")[0]
	stop(p, v1.Registered{ID: agent.ID})
	apptest.WantToolText(t, s, "db__drop", `{}`, true, "wrong database")
	p.Do(p.Admin, "POST /agents/"+agent.ID+"/dismiss", fmt.Sprintf(`{"run_id":%q}`, *agent.RunID)).Expect(http.StatusNoContent)
	for range 2 {
		apptest.WantToolText(t, s, "db__drop", `{}`, false)
	}
	if runs := apptest.Get[[]v1.Run](p, "/agents/"+agent.ID+"/runs"); len(runs) != 2 {
		t.Errorf("the key has %d runs", len(runs))
	}
}

func TestTheLeanListHidesToolsAndArgumentsThatStillWork(t *testing.T) {
	p, _ := startWithDatabase(t)
	for query, relayed := range map[string][]string{"?tools=lean": {"db__drop"}, "?tools=lean,search": nil} {
		s := p.Connect(p.Agent, apptest.Connection{Query: query})
		wantUpstreamTools(t, s, relayed...)
		if own := len(apptest.Must(s.ListTools(t.Context(), nil)).Tools) - len(relayed); own != 14 {
			t.Errorf("%s lists %d of Perch's tools", query, own)
		}
		agent := apptest.Call[v1.Registered](s, "register_agent", `{"name":"etl","schedule":"0 2 * * *"}`)
		apptest.WantToolText(t, s, "check_stop_signal", fmt.Sprintf(`{"agent_id":%q}`, agent.ID), false, "stop_requested")
		p.Do(p.Agent, "GET /agents/"+agent.ID, nil).Expect(http.StatusOK, "0 2 * * *")
	}
}
