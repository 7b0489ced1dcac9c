package otlp

import (
	"cmp"
	"context"
	"slices"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// origin is whose telemetry this is.
type origin struct {
	// id is a trace's or a session's.
	id string
	// wrapper is the run that `perch run` named in the resource, or zero.
	wrapper fleet.Target
}

func originOf(id string, resource attributes) origin {
	o := origin{id: id}
	if t := (fleet.Target{AgentID: resource.text("perch.agent.id"), AgentName: resource.text("perch.agent.name"), RunID: resource.text("perch.run.id")}); t.RunID != "" && t.AgentID+t.AgentName != "" {
		o.wrapper = t
	}
	return o
}

// A meter is one of two ways in which a sender may tell of the same usage.
type meter string

const (
	byEvents     meter = "events" // Claude Code's, or
	byMetrics    meter = "metrics"
	byModelSpans meter = "model spans" // each request's own, or
	byAgentSpans meter = "agent spans" // an agent's totals
)

// run is what one export says of one trace or session.
type run struct {
	origin
	// agent is the name to use if Perch does not have the run yet. Without
	// one, the records are of interest only as part of a run that it has.
	agent string
	// start, if there is one, begins a run that Perch does not have yet.
	start   *fleet.Report
	records []record
}

type record struct {
	fleet.Report
	meter meter
}

func (e *export) run(o origin) *run {
	if e.runs[o] == nil {
		e.runs[o] = &run{origin: o}
	}
	return e.runs[o]
}

// add keeps a report, which is identified within its trace or session by key.
func (e *export) add(r *run, report fleet.Report, m meter, key ...string) {
	report.IdempotencyKey = "otlp-" + table.Hash(append(key, r.id)...)
	r.records = append(r.records, record{report, m})
	e.count++
}

func (e *export) storeRun(ctx context.Context, r *run) error {
	if len(r.records) == 0 && r.start == nil {
		return nil
	}
	slices.SortStableFunc(r.records, func(a, b record) int { return a.At.Compare(b.At) })
	target := r.wrapper
	if target.RunID == "" {
		hooked, err := e.fleet.AgentOfRun(ctx, e.by.Workspace, r.id)
		if err != nil {
			return err
		}
		target = fleet.Target{AgentID: hooked, RunID: r.id}
	}
	first, err := e.recall(ctx, r)
	if err != nil {
		return err
	}
	if target.AgentID+target.AgentName == "" {
		target.AgentName = first.Agent
		if first.Agent == "" {
			return nil // a trace with no GenAI span
		}
		if r.start != nil {
			r.records = slices.Insert(r.records, 0, record{Report: *r.start})
		}
	}
	var reports []fleet.Report
	for _, record := range r.records {
		if record.meter == "" || record.meter == first.Meter {
			record.Target = target
			reports = append(reports, record.Report)
		}
	}
	results, err := e.fleet.ReportAll(ctx, e.by, reports)
	for _, result := range results {
		if refusal, refused := fault.As(result.Refusal); refused {
			e.reject(refusal.Message)
		}
	}
	return err
}

// memo is what Perch first heard of a trace or session. It holds for the
// exports that follow, whose spans may name another agent, or none.
type memo struct {
	Agent string `json:"agent,omitempty"`
	// Meter is the only one that counts.
	Meter meter `json:"meter,omitempty"`
}

const memoKept = 30 * 24 * time.Hour

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("otlp", kind.List{
	{Name: "telemetry source", PK: "{ws}#OTLP#{run}", SK: "MEMO", Retention: kind.Temporary},
})

// recall returns a run's memo, after filling its gaps from this export.
func (e *export) recall(ctx context.Context, r *run) (filled memo, err error) {
	var offered meter
	for _, record := range r.records {
		offered = cmp.Or(offered, record.meter)
		if record.meter == byModelSpans {
			offered = byModelSpans
		}
	}
	key := table.Key{PK: e.by.Workspace + "#OTLP#" + table.Hash(r.id), SK: "MEMO"}
	err = table.Retry(ctx, func() error {
		stored, item, err := table.Load[memo](ctx, e.table, key)
		filled = memo{Agent: cmp.Or(stored.Agent, r.agent), Meter: cmp.Or(stored.Meter, offered)}
		if err != nil || filled == stored {
			return err
		}
		item.Expires = e.now().Add(memoKept)
		return e.table.Write(ctx, table.Put(item.With(filled)))
	})
	return filled, err
}
