package trace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/fleet"
	"perch/shared/store/table"
	"perch/shared/trace/price"
)

const (
	// MaxSpans bounds the spans and supplements of a trace.
	MaxSpans = 100_000
	// MaxTraces bounds the traces of an export. A collector's default batch has 8,192 spans.
	MaxTraces = 10_000
	// waitFor is how long spans wait for one of an agent.
	waitFor = time.Hour
)

// Export is what one request brought, of any number of traces.
type Export struct {
	Spans       []Span
	Supplements []Supplement
}

// Outcome is what became of an export's spans and supplements.
type Outcome struct {
	// Kept are part of a run, now or since an earlier export.
	Kept int
	// Waiting are of traces with no span of an agent so far. They join a run if
	// such a span arrives within an hour, and are deleted if not.
	Waiting int
	// Refused will never be taken. Reason says why, for the first of them.
	Refused int
	Reason  string
}

// intake is one export on its way in.
type intake struct {
	*Service
	by      access.Principal
	arrived time.Time
	content bool
	book    price.Book
	agents  *onceEach[fleet.Target, string]
}

// parcel is an export's part of one trace.
type parcel struct {
	ref
	batch
	// outcome is set once the parcel is dealt with.
	outcome *Outcome

	// The rest is of one attempt. run is nil if the batch is to wait.
	log    *log
	run    *runRef
	chunks []*chunk
	// excess counts what is past MaxSpans.
	excess int
}

// Take stores an export durably, and brings its runs up to date. It redacts,
// and drops content while that is off. After an error the export can be sent
// again, and each span counts once.
func (s *Service) Take(ctx context.Context, by access.Principal, export Export) (Outcome, error) {
	if len(export.Spans)+len(export.Supplements) == 0 {
		return Outcome{}, nil
	}
	settings, err := s.Settings(ctx, by.Workspace)
	if err != nil {
		return Outcome{}, err
	}
	book, err := s.prices.Book(ctx, by.Workspace)
	if err != nil {
		return Outcome{}, err
	}
	in := &intake{Service: s, by: by, arrived: s.now(), content: settings.KeepContent, book: book}
	parcels := in.sort(export)
	if len(parcels) > MaxTraces {
		return Outcome{}, fault.TooLarge("body", "the export has spans of %d traces; the limit is %d. Export smaller batches", len(parcels), MaxTraces)
	}
	// Every export takes its turns in one order, so no two wait for each other.
	for _, p := range parcels {
		release, err := s.writers.Take(ctx, p.ref)
		if err != nil {
			return Outcome{}, err
		}
		defer release()
	}
	if err := table.Retry(ctx, func() error { return in.attempt(ctx, parcels) }); err != nil {
		return Outcome{}, fmt.Errorf("take spans: %w", err)
	}

	var total Outcome
	for _, p := range parcels {
		total.Kept += p.outcome.Kept
		total.Waiting += p.outcome.Waiting
		total.Refused += p.outcome.Refused
		total.Reason = cmp.Or(total.Reason, p.outcome.Reason)
	}
	return total, nil
}

// sort cleans an export, and returns its parcels in order of trace.
func (in *intake) sort(export Export) []*parcel {
	byTrace := map[string]*parcel{}
	parcelOf := func(traceID string) *parcel {
		if byTrace[traceID] == nil {
			byTrace[traceID] = &parcel{ref: ref{workspace: in.by.Workspace, id: traceID}}
		}
		return byTrace[traceID]
	}
	for i := range export.Spans {
		p := parcelOf(export.Spans[i].TraceID)
		p.spans = append(p.spans, export.Spans[i].clean(in.content))
	}
	for i := range export.Supplements {
		if supplement := export.Supplements[i].clean(in.content); supplement.content != nil || supplement.Error != nil {
			p := parcelOf(supplement.TraceID)
			p.supplements = append(p.supplements, supplement)
		}
	}
	return slices.SortedFunc(maps.Values(byTrace), func(a, b *parcel) int { return cmp.Compare(a.id, b.id) })
}

// attempt deals with the parcels that are left: it decides where each belongs,
// writes the blobs, and then each trace's pointers. It returns table.ErrConflict
// if another instance came first for some.
func (in *intake) attempt(ctx context.Context, parcels []*parcel) error {
	in.agents = &onceEach[fleet.Target, string]{load: in.findAgent}
	left := unfinished(parcels)
	err := inParallel(ctx, len(left), func(ctx context.Context, i int) error { return left[i].failed(in.plan(ctx, left[i])) })
	if err != nil {
		return err
	}

	left = slices.DeleteFunc(left, func(p *parcel) bool { return p.log == nil })
	byFolder := map[string][]*sections{}
	for _, p := range left {
		folder := waitingFolder(p.workspace)
		if p.run != nil {
			folder = agentFolder(p.workspace, p.run.AgentID)
		}
		for _, c := range p.chunks {
			byFolder[folder] = append(byFolder[folder], c.sections)
		}
	}
	if err := in.store(ctx, byFolder, in.arrived); err != nil {
		return err
	}

	err = inParallel(ctx, len(left), func(ctx context.Context, i int) error { return left[i].failed(in.commit(ctx, left[i])) })
	if err == nil && len(unfinished(parcels)) > 0 {
		return table.ErrConflict
	}
	return err
}

func unfinished(parcels []*parcel) []*parcel {
	return slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool { return p.outcome != nil })
}

// failed ends the parcel's attempt if there is an error, which it returns unless it concerns this parcel alone.
func (p *parcel) failed(err error) error {
	if err == nil {
		return nil
	}
	p.log = nil
	refusal, refused := fault.As(err)
	switch {
	case errors.Is(err, table.ErrConflict), errors.Is(err, fleet.ErrClaimed):
		return nil
	case refused && refusal.Kind != fault.KindUnavailable && refusal.Kind != fault.KindTooMany:
		p.outcome = &Outcome{Refused: p.size(), Reason: refusal.Message}
		return nil
	}
	return err
}

// commit writes a parcel's pointers, once its blobs are stored.
func (in *intake) commit(ctx context.Context, p *parcel) error {
	if p.run == nil {
		return in.commitWaiting(ctx, p)
	}
	for i, c := range p.chunks {
		next := c.pointer(in.arrived)
		next.More = i < len(p.chunks)-1
		if p.log.run == nil {
			next.Run = p.run
		}
		if err := in.append(ctx, in.by, next, &telling{log: p.log, spans: c.spans}); err != nil {
			return err
		}
	}
	for p.log.untold() {
		if err := in.append(ctx, in.by, &pointer{At: in.arrived}, &telling{log: p.log}); err != nil {
			return err
		}
	}
	in.recent.put(p.log, in.arrived)
	p.outcome = &Outcome{Kept: max(0, p.size()-p.excess), Refused: min(p.size(), p.excess)}
	if p.excess > 0 {
		p.outcome.Reason = "a trace may have " + figure.Count(MaxSpans) + " spans; begin a new trace for each task"
	}
	return nil
}

func (in *intake) commitWaiting(ctx context.Context, p *parcel) error {
	for i, c := range p.chunks {
		item := table.Item{Key: p.pointerKey(p.log.next + i), Expires: in.arrived.Add(waitFor)}
		waiting := pointer{At: in.arrived, location: c.location, Waiting: true, Sender: in.by.Owner.ID, Bytes: c.bytes}
		if err := in.table.Write(ctx, table.Put(item.With(waiting))); err != nil {
			return err
		}
	}
	p.outcome = &Outcome{Waiting: p.size()}
	return nil
}
