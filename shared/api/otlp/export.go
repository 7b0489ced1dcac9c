package otlp

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/api/otlp/dialect"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/trace"
)

const (
	// maxCounts and maxSessions bound what one export may turn into. SDKs send 512 records at a time.
	maxCounts    = 10_000
	maxSessions  = 2_000
	parallelRuns = 16
	// maxLineage is how deep subagents are followed.
	maxLineage = 16
)

// export is one request on its way in.
type export struct {
	*Intake
	by     access.Principal
	signal signal
	dialect.Batch

	// mu guards runs, and the batch's Rejected and Reason.
	mu sync.Mutex
	// runs has the run of each coding client's session, but for those under a wrapper.
	runs map[string]fleet.Target
}

// take stores an export. After an error it can be sent again, and each record counts once.
func (e *export) take(x exchange) error {
	ctx := x.r.Context()
	settings, err := e.traces.Settings(ctx, e.by.Workspace)
	if err != nil {
		return err
	}
	e.Batch, err = e.signal.read(x, settings.KeepContent)
	if err != nil {
		return err
	}
	if len(e.Counts) > maxCounts {
		return fault.TooLarge("body", "the export has %d counts of usage; the limit is %d. Export smaller batches", len(e.Counts), maxCounts)
	}
	if err := e.findRuns(ctx); err != nil {
		return err
	}
	if err := e.storeCounts(ctx); err != nil {
		return err
	}
	var outcome trace.Outcome
	if len(e.Spans)+len(e.Supplements) > 0 {
		outcome, err = e.traces.Take(ctx, e.by, trace.Export{Spans: e.Spans, Supplements: e.Supplements})
		if err != nil {
			return err
		}
		e.reject(outcome.Refused, outcome.Reason)
	}
	return e.noteUse(ctx, outcome)
}

func (e *export) reject(count int, reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.Rejected += count
	e.Reason = cmp.Or(e.Reason, reason)
}

// findRuns finds the run of each session, and gives a subagent's spans the session of that run.
func (e *export) findRuns(ctx context.Context) error {
	fallbacks := e.sessions()
	if len(fallbacks) > maxSessions {
		return fault.TooLarge("body", "the export has %d sessions; the limit is %d. Export smaller batches", len(fallbacks), maxSessions)
	}
	e.runs = map[string]fleet.Target{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRuns)
	for session, fallback := range fallbacks {
		group.Go(func() error {
			run, err := e.fleet.RunOfSession(ctx, e.by, e.lineage(session), fallback)
			e.mu.Lock()
			defer e.mu.Unlock()
			e.runs[session] = run
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i := range e.Spans {
		span := &e.Spans[i]
		span.Session = cmp.Or(e.runs[span.Session].RunID, span.Session)
	}
	for i := range e.Supplements {
		supplement := &e.Supplements[i]
		supplement.Session = cmp.Or(e.runs[supplement.Session].RunID, supplement.Session)
	}
	return nil
}

// sessions returns those whose runs must be found, each with the agent that has it if no hook tells of it.
func (e *export) sessions() map[string]string {
	fallbacks := map[string]string{}
	add := func(session string, source trace.Source) {
		if session != "" && source.Wrapper.RunID == "" {
			fallbacks[session] = source.Service
		}
	}
	for i := range e.Spans {
		add(e.Spans[i].Session, e.Spans[i].Source)
	}
	for i := range e.Supplements {
		add(e.Supplements[i].Session, e.Supplements[i].Source)
	}
	for i := range e.Counts {
		add(e.Counts[i].Session, e.Counts[i].Source)
	}
	for session, subagent := range e.Subagents {
		add(session, subagent.Source)
	}
	return fallbacks
}

// lineage returns a session, and those above it as far as this export tells.
func (e *export) lineage(session string) (lineage []string) {
	for session != "" && !slices.Contains(lineage, session) && len(lineage) < maxLineage {
		lineage = append(lineage, session)
		session = e.Subagents[session].Parent
	}
	return lineage
}

func (e *export) runOf(source trace.Source, session string) fleet.Target {
	if source.Wrapper.RunID != "" {
		return source.Wrapper
	}
	return e.runs[session]
}
