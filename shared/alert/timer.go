package alert

import (
	"context"
	"fmt"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// runTimer does what time has made due for one run's incidents. It returns when to
// come back, which is zero if never, and the deliveries that it queued.
func (s *Service) runTimer(ctx context.Context, key table.Key) (next time.Time, queued []table.Key, err error) {
	workspace, _, _ := strings.Cut(key.PK, "#")
	if key.SK == deletedSK {
		return s.closeDeleted(ctx, workspace, key)
	}
	l, err := s.loadIncidents(ctx, workspace, key)
	if err != nil {
		return next, nil, err
	}
	if due := l.item.Due.At; due.IsZero() || due.After(s.now()) {
		return due, nil, nil
	}
	for i := range l.Open {
		if err := l.stop(ctx, &l.Open[i]); err != nil {
			return next, nil, err
		}
	}
	if err := l.release(ctx, s.now().UTC()); err != nil {
		return next, nil, err
	}
	next, _ = l.timer()
	queued = dueKeys(l.ops)
	l.changed = true // its due time moves in any case
	return next, queued, s.table.Write(ctx, l.finish()...)
}

// stop asks a run that is over budget to stop. Asking twice does no harm, so
// it is done before the write that notes it.
func (l *incidentList) stop(ctx context.Context, in *incident) error {
	if in.StopReason == "" {
		return nil
	}
	_, err := l.fleet.RequestStop(ctx, access.System(l.workspace, "budget rule"), fleet.Stop{AgentID: l.AgentID, RunID: l.RunID, Reason: in.StopReason})
	if err != nil && !fault.Is(err, fault.KindConflict) && !fault.Is(err, fault.KindNotFound) {
		return fmt.Errorf("stop a run over budget: %w", err)
	}
	in.StopReason = ""
	return nil
}

// noteDeleted leaves a deleted agent's incidents for the job, since they may be
// more than one write can close.
func (s *Service) noteDeleted(ctx context.Context, c fleet.Change) ([]table.Op, error) {
	pk := incidentsPK(c.Workspace, c.AgentID)
	found, err := s.table.Query(ctx, table.Query{PK: pk, Prefix: runPrefix, Limit: 1})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return []table.Op{table.Overwrite(table.Item{Key: table.Key{PK: pk, SK: deletedSK}, Due: s.Deliveries.Wake()}.With(c.At))}, nil
}

// closeDeleted closes the incidents of one of a deleted agent's runs or, when
// none is left, removes the note.
func (s *Service) closeDeleted(ctx context.Context, workspace string, note table.Key) (next time.Time, queued []table.Key, err error) {
	found, err := s.table.Query(ctx, table.Query{PK: note.PK, Prefix: runPrefix, Limit: 1})
	if err != nil {
		return next, nil, err
	}
	if len(found.Items) == 0 {
		return next, nil, s.table.Write(ctx, table.Remove(note))
	}
	l, err := s.loadIncidents(ctx, workspace, found.Items[0].Key)
	if err != nil {
		return next, nil, err
	}
	l.closeWhere(s.now().UTC(), func(incident) string { return "Closed: the agent was deleted" })
	return s.now(), dueKeys(l.ops), s.table.Write(ctx, append(l.ops, table.Delete(l.item))...)
}

// releaseMuted has the job look again at the incidents that a mute holds back.
func (s *Service) releaseMuted(ctx context.Context, workspace string) error {
	return s.Deliveries.BringForward(ctx, table.Query{Index: table.ByB, PK: mutedPK(workspace)}, func(it table.Item) (table.Item, bool, error) {
		return it, true, nil
	})
}
