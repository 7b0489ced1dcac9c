package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// DynamoDB bills a transaction at twice the price of plain writes. So where units
// are billed, a report that adds only an event is committed by a plain write of its
// run, which holds the event and the mark of its idempotency key: they are staged.
// The same request then copies them to their own items, the mark first. If it dies
// before that, the run's next report or the sweep does it. Until one of those has
// seen the event's item, every write of the run keeps what is staged.

const (
	writeUnitBytes = 1 << 10
	// maxStagedBytes is the largest item of an event that is staged. A run is written often, and must stay small.
	maxStagedBytes = 2 * writeUnitBytes
	// copyWithin bounds the copying, so that the deletion of an agent can wait it out.
	copyWithin = 20 * time.Second
)

// encode puts a record in its item. Where that may save a write unit, it is compressed.
func (c Config) encode(item table.Item, record any) table.Item {
	item = item.With(record)
	if c.BilledByUnit && item.Size() > writeUnitBytes {
		if packed := table.Pack(record); len(packed) < len(item.Data) {
			item.Data = packed
		}
	}
	return item
}

// staged is a report's event and mark as its run holds them, without the ids that the run has.
type staged struct {
	Event Event `json:"event"`
	// Number is the event's in its run.
	Number   int64     `json:"n"`
	Received time.Time `json:"received"`
	// MarkPK is empty if the report had no idempotency key.
	MarkPK string `json:"key,omitempty"`
	Mark   mark   `json:"mark,omitzero"`
}

func (g *staged) putEvent(config Config, agent Agent, runID string) table.Op {
	event := g.Event
	event.AgentID, event.AgentName, event.RunID = agent.ID, agent.Name, runID
	return config.putEvent(agent.Workspace, event, g.Number, g.Received)
}

func (g *staged) putMark(agent Agent, runID string) table.Op {
	m := g.Mark
	m.AgentID, m.RunID = agent.ID, runID
	return m.put(table.Key{PK: g.MarkPK, SK: markSK}, g.Received)
}

func (g *staged) eventKey(agent Agent) table.Key {
	return agent.ref().eventKey(g.Event.filedAs(), g.Event.ID)
}

// stage returns what to stage, or nil if a finished edit's ops need a transaction.
func (e *edit) stage(ops []table.Op) *staged {
	oneEvent := e.run.Internal.Events == e.was.Internal.Events+1
	if !oneEvent || len(e.marks) > 1 || len(ops) != len(e.marks)+2 {
		return nil
	}
	g := &staged{Event: e.latest, Number: e.run.Internal.Events, Received: e.now}
	g.Event.AgentID, g.Event.AgentName, g.Event.RunID = "", "", ""
	for key, m := range e.marks {
		m.AgentID, m.RunID = "", ""
		g.MarkPK, g.Mark = key.PK, m
	}
	for _, op := range ops[:len(ops)-1] {
		if op.Item.Size() > maxStagedBytes {
			return nil
		}
	}
	return g
}

// commit writes an edit that reports have made to a run that was found.
func (s *Service) commit(ctx context.Context, found located, e *edit) error {
	ops := e.finish()
	put := ops[len(ops)-1]
	var g *staged
	if found.mayStage {
		g = e.stage(ops)
	}
	if g != nil {
		holding := e.run
		holding.Internal.Staged = g
		put.Item = s.config.encode(put.Item, holding)
		ops = []table.Op{put}
	}
	if err := s.table.Write(ctx, ops...); err != nil {
		return err
	}
	if g != nil {
		if err := s.copyStaged(context.WithoutCancel(ctx), e.agent, e.run.ID, g); err != nil {
			s.log.WarnContext(ctx, "a stored report reaches history late", "agent_id", e.agent.ID, "err", err)
			return g.answerWithoutCopy()
		}
	}
	s.remember(found, e.run, put.Item)
	return nil
}

var errNotCopied = fault.Unavailable("Perch's storage failed before the report was in history; repeat it with the same Idempotency-Key")

// answerWithoutCopy asks for a repeat, which makes the copy, so that a receipt means that history has the
// report. One with no key would be stored twice, so that is acknowledged, and left to the next report or the sweep.
func (g *staged) answerWithoutCopy() error {
	if g.MarkPK == "" {
		return nil
	}
	return errNotCopied
}

// copyStaged may be repeated, and may run beside another copy.
func (s *Service) copyStaged(ctx context.Context, agent Agent, runID string, g *staged) error {
	ctx, cancel := context.WithTimeout(ctx, copyWithin)
	defer cancel()
	if g.MarkPK != "" {
		if err := s.writeUnlessThere(ctx, g.putMark(agent, runID)); err != nil {
			return fmt.Errorf("store idempotency key: %w", err)
		}
	}
	if err := table.Retry(ctx, func() error { return s.table.Write(ctx, g.putEvent(s.config, agent, runID)) }); err != nil {
		return fmt.Errorf("store event: %w", err)
	}
	return nil
}

// writeUnlessThere tells a conflict with a stored item from one with a write that overlapped.
func (s *Service) writeUnlessThere(ctx context.Context, put table.Op) error {
	return table.Retry(ctx, func() error {
		if err := s.table.Write(ctx, put); !errors.Is(err, table.ErrConflict) {
			return err
		}
		stored, err := s.table.Get(ctx, put.Item.Key)
		if err != nil || stored[0].Exists() {
			return err
		}
		return table.ErrConflict
	})
}

// copyIfMissing sees to it that what a run has staged is in its own items.
func (s *Service) copyIfMissing(ctx context.Context, agent Agent, run Run) (missing bool, err error) {
	stored, err := s.table.Get(ctx, run.Internal.Staged.eventKey(agent))
	if err != nil || stored[0].Exists() {
		return false, err
	}
	return true, s.copyStaged(ctx, agent, run.ID, run.Internal.Staged)
}

// unstage readies a run that was found for a batch of reports: nothing is staged
// in it afterwards, and its marks are among those that were read.
func (s *Service) unstage(ctx context.Context, found *located, first *Report) error {
	run := &found.run
	// Only a key's mark can stop a repeat that would go to another run.
	oneKeyOfThisRun := len(found.marks) == 1 && first.RunID != ""
	found.mayStage = s.config.BilledByUnit && run.item.Exists() && (len(found.marks) == 0 || oneKeyOfThisRun)

	// Marks are read beside the run, so one may have been read just before it was
	// copied, and the run just after. That cannot be if this version was known beforehand.
	readAgain := run.Internal.Staged != nil || (found.mayStage && !found.recent.has(run.item))
	if run.Internal.Staged != nil {
		if _, err := s.copyIfMissing(ctx, found.agent, run.Run); err != nil {
			return err
		}
		run.Internal.Staged = nil
	}
	if !readAgain {
		return nil
	}
	return s.readMarksAgain(ctx, found.marks)
}
