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

// Bind makes a run the one that a session's reports for an agent belong to,
// and that agent the one whose gateway calls the session makes.
func (s *Service) Bind(ctx context.Context, by access.Principal, sessionID, agentID, runID string) error {
	err := table.Retry(ctx, func() error {
		known, item, err := table.Load[session](ctx, s.table, sessionKey(by.Workspace, sessionID))
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(known.Runs, func(r sessionRun) bool { return r.AgentID == agentID })
		known.Runs = append([]sessionRun{{agentID, runID}}, others[:min(len(others), sessionAgents-1)]...)
		return s.table.Write(ctx, known.put(item, s.now()))
	})
	if err != nil {
		return fmt.Errorf("bind session: %w", err)
	}
	return nil
}

// withSession fills in what a target leaves to its session, and reports
// whether it had to read the session for that.
func (s *Service) withSession(ctx context.Context, workspace string, t Target) (Target, bool, error) {
	if t.Session == "" || (t.AgentID != "" && t.RunID != "") {
		return t, false, nil
	}
	known, _, err := table.Load[session](ctx, s.table, sessionKey(workspace, t.Session))
	if t.AgentID == "" && len(known.Runs) > 0 {
		t.AgentID = known.Runs[0].AgentID
	}
	if i := known.find(t.AgentID); i >= 0 {
		t.RunID = cmp.Or(t.RunID, known.Runs[i].RunID)
	}
	return t, true, err
}

// followRun moves a session to the run that it now reports under, so that a
// stop of that run also reaches the session's gateway calls.
func followRun(item table.Item, agentID, runID string, now time.Time) ([]table.Op, error) {
	known, err := table.Decode[session](item)
	i := known.find(agentID)
	if err != nil || i < 0 || known.Runs[i].RunID == runID {
		return nil, err
	}
	known.Runs[i].RunID = runID
	return []table.Op{known.put(item, now)}, nil
}
