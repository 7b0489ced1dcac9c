package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/store/table"
)

// holder says which agent has the run with an id. Telemetry knows a session's
// id but not its agent, and a session is one run whichever of the two is first.
type holder struct {
	AgentID string `json:"agent_id"`
	// ByTelemetry is set if telemetry came first, and so chose the agent. OwnerID is then its sender's.
	ByTelemetry bool   `json:"telemetry,omitempty"`
	OwnerID     string `json:"owner,omitempty"`
}

// holderKept is how long a run's holder is known.
const holderKept = 90 * 24 * time.Hour

// holderOf reads a run's holder. One whose agent has been deleted is zero.
func (s *Service) holderOf(ctx context.Context, workspace, runID string) (holder, table.Item, error) {
	h, item, err := table.Load[holder](ctx, s.table, ownerKey(workspace, runID))
	if err != nil || !item.Exists() {
		return holder{}, item, err
	}
	_, err = s.Profile(ctx, workspace, h.AgentID)
	if errors.Is(err, errNoAgent) {
		return holder{}, item, nil
	}
	return h, item, err
}

// AgentOfRun returns the id of the agent whose hooks or wrapper reported a run
// with this id, or that AgentOfSession chose for it, or "".
func (s *Service) AgentOfRun(ctx context.Context, workspace, runID string) (string, error) {
	h, _, err := s.holderOf(ctx, workspace, runID)
	return h.AgentID, err
}

// AgentOfSession returns the id of the agent that has the run of a coding
// client's session. If no hook has told of the session, that is from now on the
// agent with the name fallback, for its hooks' reports too.
func (s *Service) AgentOfSession(ctx context.Context, by access.Principal, session, fallback string) (agentID string, err error) {
	if err := (Target{AgentName: fallback, RunID: session}).validate(); err != nil {
		return "", err
	}
	err = table.Retry(ctx, func() error {
		h, item, err := s.holderOf(ctx, by.Workspace, session)
		agentID = h.AgentID
		if err != nil || agentID != "" {
			return err
		}
		agent, _, err := s.register(ctx, by, fallback, func(*Agent) {})
		if err != nil {
			return err
		}
		agentID, item.Expires = agent.ID, s.now().Add(holderKept)
		return s.table.Write(ctx, table.Put(item.With(holder{AgentID: agent.ID, ByTelemetry: true, OwnerID: by.Owner.ID})))
	})
	if err != nil {
		return "", fmt.Errorf("find the agent of a session: %w", err)
	}
	return agentID, nil
}

// locate finds the agent and run of a report. It takes one call when the report
// names both, and the run exists. A run that is new to the agent that a report
// names may be one that its session's telemetry has begun under another.
func (s *Service) locate(ctx context.Context, by access.Principal, r *Report, idempotencyKeys []string) (located, error) {
	found, asNamed := s.locateAsNamed(ctx, by, r, idempotencyKeys)
	isNew := errors.Is(asNamed, errUnregistered) || asNamed == nil && !found.run.item.Exists()
	if !isNew || r.RunID == "" || r.AgentID != "" {
		return found, asNamed
	}
	h, item, err := s.holderOf(ctx, by.Workspace, r.RunID)
	if err != nil {
		return located{}, err
	}
	if !h.ByTelemetry || h.OwnerID != "" && h.OwnerID != by.Owner.ID {
		found.holder = item
		return found, asNamed
	}
	joining := *r
	joining.AgentID = h.AgentID
	found, err = s.locateAsNamed(ctx, by, &joining, idempotencyKeys)
	found.joined = true
	return found, err
}

// hold makes the edit's agent the holder of its run. The write fails if
// telemetry has chosen another since the holder was read.
func (e *edit) hold(found located) {
	if found.joined {
		return
	}
	item, write := found.holder, table.Put
	if !item.Valid() { // it was not read
		item.Key, write = ownerKey(e.agent.Workspace, e.run.ID), table.Overwrite
	}
	item.Expires = e.now.Add(holderKept)
	e.ops = append(e.ops, write(item.With(holder{AgentID: e.agent.ID})))
}
