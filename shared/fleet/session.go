package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/store/table"
)

// session lists the agents that an MCP session registered, the latest first,
// each with the run that it was given.
type session struct {
	Runs []sessionRun `json:"runs"`
}

type sessionRun struct {
	AgentID string `json:"agent_id"`
	RunID   string `json:"run_id"`
}

// sessionAgents bounds a session's list. Reports for an agent that has dropped
// off it are placed as if there were no session.
const sessionAgents = 100

func (s session) find(agentID string) int {
	return slices.IndexFunc(s.Runs, func(r sessionRun) bool { return r.AgentID == agentID })
}

func (s session) put(item table.Item, now time.Time) table.Op {
	item.Expires = now.Add(rememberFor)
	return table.Put(item.With(s))
}

// complete fills in what a target leaves to the session.
func (s session) complete(t Target) Target {
	if t.AgentID == "" && len(s.Runs) > 0 {
		t.AgentID = s.Runs[0].AgentID
	}
	if i := s.find(t.AgentID); i >= 0 {
		t.RunID = cmp.Or(t.RunID, s.Runs[i].RunID)
		t.route.tracked = t.route.tracked || t.RunID == s.Runs[i].RunID
	}
	return t
}

// loadSession reads nothing for an empty id.
func (s *Service) loadSession(ctx context.Context, workspace, id string) (session, error) {
	if id == "" {
		return session{}, nil
	}
	known, _, err := table.Load[session](ctx, s.table, sessionKey(workspace, id))
	return known, err
}

// Bind makes a run the one that a session's reports for an agent belong to,
// and that agent the one whose gateway calls the session makes. A session cannot
// leave a run whose stop is outstanding, so Bind returns the run to report under.
func (s *Service) Bind(ctx context.Context, by access.Principal, sessionID, agentID, runID string) (bound string, err error) {
	err = table.Retry(ctx, func() error {
		known, item, err := table.Load[session](ctx, s.table, sessionKey(by.Workspace, sessionID))
		if err != nil {
			return err
		}
		bound = runID
		if i := known.find(agentID); i >= 0 {
			held, err := s.holdsSession(ctx, by.Workspace, known.Runs[i])
			if err != nil {
				return err
			}
			if held {
				bound = known.Runs[i].RunID
			}
		}
		place := 0
		if known.find(agentID) != 0 && len(known.Runs) > 0 {
			held, err := s.holdsSession(ctx, by.Workspace, known.Runs[0])
			if err != nil {
				return err
			}
			if held {
				place = 1
			}
		}
		others := slices.DeleteFunc(known.Runs, func(r sessionRun) bool { return r.AgentID == agentID })
		known.Runs = slices.Insert(others[:min(len(others), sessionAgents-1)], place, sessionRun{AgentID: agentID, RunID: bound})
		return s.table.Write(ctx, known.put(item, s.now()))
	})
	if err != nil {
		return "", fmt.Errorf("bind session: %w", err)
	}
	return bound, nil
}

// holdsSession reports whether a session's run has an outstanding stop.
func (s *Service) holdsSession(ctx context.Context, workspace string, of sessionRun) (bool, error) {
	run, _, err := table.Load[Run](ctx, s.table, ref{workspace, of.AgentID}.runKey(of.RunID))
	return run.StopOutstanding(s.now()), err
}

// followRun moves a session to the run that it now reports under, so that a
// stop of that run also reaches the session's gateway calls.
func (s *Service) followRun(ctx context.Context, item table.Item, found *located) error {
	known, err := table.Decode[session](item)
	i := known.find(found.agent.ID)
	if err != nil || i < 0 {
		return err
	}
	if known.Runs[i].RunID != found.run.ID {
		held, err := s.holdsSession(ctx, found.agent.Workspace, known.Runs[i])
		if err != nil || held {
			return err
		}
		known.Runs[i].RunID = found.run.ID
		found.guards = append(found.guards, known.put(item, s.now()))
	}
	found.tracked = true
	return nil
}
