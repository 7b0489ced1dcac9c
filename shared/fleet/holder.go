package fleet

import (
	"cmp"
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
	// PartOf is set if the id is that of a subagent's session, and is its run's.
	PartOf string `json:"part_of,omitempty"`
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
// with this id, or that RunOfSession chose for it, or "".
func (s *Service) AgentOfRun(ctx context.Context, workspace, runID string) (string, error) {
	h, _, err := s.holderOf(ctx, workspace, runID)
	return h.AgentID, err
}

// RunOfSession returns the run of a coding client's session. lineage is the
// session's id, and those of the sessions above it if it is known to be a
// subagent's. If no hook has told of the last, its run is from now on one of the
// agent named fallback, for its hooks' reports too.
func (s *Service) RunOfSession(ctx context.Context, by access.Principal, lineage []string, fallback string) (run Target, err error) {
	session := lineage[0]
	if err := (Target{AgentName: fallback, RunID: session}).validate(); err != nil {
		return Target{}, err
	}
	err = table.Retry(ctx, func() error {
		h, item, err := s.holderOf(ctx, by.Workspace, session)
		if err == nil && h.AgentID == "" {
			h, err = s.newHolder(ctx, by, lineage, fallback)
			if err == nil {
				item.Expires = s.now().Add(holderKept)
				err = s.table.Write(ctx, table.Put(item.With(h)))
			}
		}
		run = Target{AgentID: h.AgentID, RunID: cmp.Or(h.PartOf, session)}
		return err
	})
	if err != nil {
		return Target{}, fmt.Errorf("find the run of a session: %w", err)
	}
	return run, nil
}

func (s *Service) newHolder(ctx context.Context, by access.Principal, lineage []string, fallback string) (holder, error) {
	if len(lineage) > 1 {
		above, err := s.RunOfSession(ctx, by, lineage[1:], fallback)
		return holder{AgentID: above.AgentID, PartOf: above.RunID}, err
	}
	agent, _, err := s.register(ctx, by, fallback, func(*Agent) {})
	return holder{AgentID: agent.ID, ByTelemetry: true, OwnerID: by.Owner.ID}, err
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
