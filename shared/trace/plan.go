package trace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/blob"
)

// plan decides which run a parcel belongs to, and packs what that run lacks.
func (in *intake) plan(ctx context.Context, p *parcel) error {
	p.run, p.chunks, p.excess = nil, nil, 0
	lead := p.lead()
	if err := in.loadLiving(ctx, p, lead != nil); err != nil {
		return err
	}
	p.run = p.log.run
	if p.run == nil && lead == nil && p.log.memo == nil {
		p.chunks = split(p.batch, nil)
		return nil
	}
	if p.run == nil {
		var err error
		p.run, err = in.chooseRun(ctx, p, lead)
		if err != nil {
			return err
		}
	}

	waited, lost, err := in.readWaiting(ctx, p.log)
	if err != nil {
		return err
	}
	if p.log.run == nil {
		p.run.Lost = lost
	}
	fresh := p.withoutKnown(append(waited, p.batch))
	outlines := make([]outline, len(fresh.spans))
	for i := range fresh.spans {
		outlines[i] = outlineOf(&fresh.spans[i], in.book, in.arrived)
	}
	if p.run.Memo != nil {
		if err := in.discountReported(ctx, p.ref, p.run, outlines); err != nil {
			return err
		}
	}
	p.chunks = split(fresh, outlines)
	return nil
}

// loadLiving loads a parcel's log. A trace whose agent was deleted begins anew.
func (in *intake) loadLiving(ctx context.Context, p *parcel, whole bool) (err error) {
	p.log, err = in.load(ctx, p.ref, whole)
	if err != nil || p.log.run == nil {
		return err
	}
	_, err = in.agents.get(ctx, fleet.Target{AgentID: p.log.run.AgentID})
	if !fault.Is(err, fault.KindNotFound) {
		return err
	}
	if err := in.forget(ctx, p.ref, p.log.run.AgentID, time.Time{}); err != nil {
		return err
	}
	p.log, err = in.load(ctx, p.ref, whole)
	return err
}

// lead returns the outermost of the batch's spans of an agent, going by their times, or nil.
func (b *batch) lead() (lead *cleanSpan) {
	for i := range b.spans {
		span := &b.spans[i]
		if span.Kind != KindOther && (lead == nil || outerFirst(span, lead) < 0) {
			lead = span
		}
	}
	return lead
}

func outerFirst(a, b *cleanSpan) int {
	rank := func(s *cleanSpan) int {
		if s.ParentID == "" {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Start.Compare(b.Start), b.End.Compare(a.End), cmp.Compare(a.ID, b.ID))
}

// first returns a value of the outermost span that has one.
func (b *batch) first(value func(*cleanSpan) string) string {
	var best *cleanSpan
	for i := range b.spans {
		span := &b.spans[i]
		if strings.TrimSpace(value(span)) != "" && (best == nil || outerFirst(span, best) < 0) {
			best = span
		}
	}
	if best == nil {
		return ""
	}
	return value(best)
}

// unnamedAgent is OpenTelemetry's own name for a service that gives none.
const unnamedAgent = "unknown_service"

// chooseRun finds the run of a trace that has none: the wrapper's, the session's, or one of its own.
// lead is nil for a trace that only format 1 knows to be an agent's.
func (in *intake) chooseRun(ctx context.Context, p *parcel, lead *cleanSpan) (*runRef, error) {
	var source Source
	if lead != nil {
		source = lead.Source
	} else if len(p.spans) > 0 {
		source = p.spans[0].Source
	}
	session := p.first(func(s *cleanSpan) string { return s.Session })
	target := source.Wrapper
	run := &runRef{RunID: cmp.Or(target.RunID, session, p.id), Session: session != "", Memo: p.log.memo}
	run.Joined = run.Session || target.RunID != ""
	if err := fault.MaxChars("run_id", run.RunID, fleet.MaxName); err != nil {
		return nil, err
	}

	var err error
	if target.RunID == "" {
		target.AgentID, err = in.fleet.AgentOfRun(ctx, p.workspace, run.RunID)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case target.AgentID+target.AgentName != "":
	case run.Memo != nil:
		target.AgentName = run.Memo.Agent
	default:
		// The service comes first, since the spans that arrive first are the innermost, and may name a subagent.
		named := p.first(func(s *cleanSpan) string { return s.Agent })
		target.AgentName = shortName(cmp.Or(strings.TrimSpace(source.Service), named, unnamedAgent))
	}
	run.AgentID, err = in.agents.get(ctx, fleet.Target{AgentID: target.AgentID, AgentName: target.AgentName})
	return run, err
}

// findAgent returns the id of the agent with the target's id or else its name, which it registers if need be.
func (in *intake) findAgent(ctx context.Context, t fleet.Target) (string, error) {
	if t.AgentID != "" {
		agent, err := in.fleet.Profile(ctx, in.by.Workspace, t.AgentID)
		return agent.ID, err
	}
	agent, _, err := in.fleet.Register(ctx, in.by, fleet.Registration{Name: t.AgentName})
	return agent.ID, err
}

// These bound the bytes and the pointers that one request moves to a run.
const (
	maxWaitingBytes    = 32 << 20
	maxWaitingPointers = 2000
)

// readWaiting returns the batches that came before the trace was known to be an
// agent's, and reports whether some are lost.
func (in *intake) readWaiting(ctx context.Context, l *log) (batches []batch, lost bool, err error) {
	var wanted []location
	size := 0
	for _, p := range slices.Backward(l.waiting) {
		size += p.Bytes
		switch {
		case in.by.Owner.ID != "" && p.Sender != in.by.Owner.ID: // an owned run takes only its owner's spans
		case in.arrived.Sub(p.At) > waitFor || size > maxWaitingBytes || len(wanted) == maxWaitingPointers:
			lost = true
		default:
			wanted = append(wanted, p.location)
		}
	}
	batches = make([]batch, len(wanted))
	err = inParallel(ctx, len(wanted), func(ctx context.Context, i int) (err error) {
		batches[i], err = in.readBatch(ctx, wanted[i], in.content)
		if errors.Is(err, blob.ErrNotFound) { // backups leave these out
			return nil
		}
		return err
	})
	return batches, lost || l.lost || slices.ContainsFunc(batches, func(b batch) bool { return b.size() == 0 }), err
}

// withoutKnown joins batches, less what the trace has or has no room for. Spans
// are in the order that they ended, which puts children before their parents.
func (p *parcel) withoutKnown(batches []batch) (fresh batch) {
	seen := map[string]bool{}
	admit := func(key string, known, needed bool) bool {
		if known || seen[key] {
			return false
		}
		seen[key] = true
		// A full trace still takes the few spans that could end its run.
		if size := p.log.size() + fresh.size(); size >= MaxSpans+reserve || (size >= MaxSpans && !needed) {
			p.excess++
			return false
		}
		return true
	}
	for _, b := range batches {
		for _, span := range b.spans {
			if admit(span.ID, p.log.graph.span(span.ID) != nil, p.log.graph.byID[span.ID] != nil || span.ParentID == "") {
				fresh.spans = append(fresh.spans, span)
			}
		}
		for _, supplement := range b.supplements {
			if admit(supplement.key(), p.log.supplementIDs[supplement.key()], false) {
				fresh.supplements = append(fresh.supplements, supplement)
			}
		}
	}
	slices.SortStableFunc(fresh.spans, func(a, b cleanSpan) int { return a.End.Compare(b.End) })
	return fresh
}

// reserve is how many spans past MaxSpans a trace takes, if others wait for them as their parents.
const reserve = 1000
