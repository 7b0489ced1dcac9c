package alert

import (
	"context"
	"time"

	"perch/shared/fleet"
	"perch/shared/store/table"
)

// erasure is how far a deleted agent's text has been taken out of the history of alerts.
type erasure struct {
	AgentID string `json:"agent_id"`
	Cursor  string `json:"cursor,omitempty"`
	// Again asks for another pass after this one.
	Again bool `json:"again,omitempty"`
}

// eraseAgainAfter is longer than an attempt at sending takes.
const eraseAgainAfter = time.Minute

// queueErasure returns the write that has the job erase a deleted agent's text.
func (s *Service) queueErasure(c fleet.Change) table.Op {
	key := table.Key{PK: incidentsPK(c.Workspace, c.AgentID), SK: eraseSK}
	return table.Overwrite(table.Item{Key: key, Due: s.Deliveries.Wake()}.With(erasure{AgentID: c.AgentID}))
}

// erase takes one step of an erasure, and returns when to take the next, which is zero if never.
func (s *Service) erase(ctx context.Context, workspace string, key table.Key) (next time.Time, err error) {
	e, item, err := table.Load[erasure](ctx, s.table, key)
	if err != nil || !item.Exists() || item.Due.At.After(s.now()) {
		return item.Due.At, err
	}
	cursor, again, err := s.Deliveries.EraseSome(ctx, workspace, e.AgentID, e.Cursor)
	if err != nil {
		return next, err
	}
	e.Cursor, e.Again = cursor, e.Again || again
	switch {
	case cursor != "":
		next = s.now()
	case e.Again:
		e.Again = false
		next = s.now().Add(eraseAgainAfter)
	default:
		return next, s.table.Write(ctx, table.Delete(item))
	}
	item.Due.At, item.Due.Wake = next.Truncate(time.Millisecond), false
	return next, s.table.Write(ctx, table.Put(item.With(e)))
}
