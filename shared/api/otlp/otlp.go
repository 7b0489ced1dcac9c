// Package otlp takes OpenTelemetry exports over HTTP and turns what they say of
// agents into reports: GenAI spans, and Claude Code's events and metrics. It
// keeps no other telemetry, and no prompt or tool argument.
package otlp

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

const (
	// maxReports bounds what one export may turn into. SDKs send 512 records at a time.
	maxReports   = 10_000
	parallelRuns = 16
)

// Intake answers the three routes of OTLP over HTTP.
type Intake struct {
	access *access.Service
	fleet  *fleet.Service
	table  table.Table
	now    func() time.Time
	log    *slog.Logger
}

// New returns the intake.
func New(keys *access.Service, agents *fleet.Service, t table.Table, now func() time.Time, log *slog.Logger) *Intake {
	return &Intake{access: keys, fleet: agents, table: t, now: now, log: log}
}

// Mount adds /v1/traces, /v1/logs and /v1/metrics.
func (in *Intake) Mount(mux *http.ServeMux) {
	mux.Handle("/v1/traces", route(in, "rejectedSpans", func() *trace.TracesData { return &trace.TracesData{} }, (*export).readSpans))
	mux.Handle("/v1/logs", route(in, "rejectedLogRecords", func() *logs.LogsData { return &logs.LogsData{} }, (*export).readEvents))
	mux.Handle("/v1/metrics", route(in, "rejectedDataPoints", func() *metrics.MetricsData { return &metrics.MetricsData{} }, (*export).readMetrics))
}

func route[M proto.Message](in *Intake, countName string, empty func() M, read func(*export, M)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := newExchange(w, r)
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			x.refuse(http.StatusMethodNotAllowed, "OTLP exports are sent with POST")
			return
		}
		caller, err := in.access.Authenticate(r.Context(), access.HeaderProof(r.Header), access.Report)
		if why := x.unsupported(); err == nil && why != "" {
			x.refuse(http.StatusUnsupportedMediaType, why)
			return
		}
		message, e := empty(), &export{Intake: in, by: caller, runs: map[origin]*run{}}
		if err == nil {
			err = x.decode(message)
		}
		if err == nil {
			read(e, message)
			err = e.store(r.Context())
		}
		if refusal, ok := fault.As(err); ok {
			x.refuse(refusal.Kind.Status(), refusal.Message)
		} else if err != nil {
			in.log.Error("store telemetry", "err", err)
			// Exporters retry a 503, and drop the batch after a 500.
			x.refuse(http.StatusServiceUnavailable, "Perch could not store the export; send it again")
		} else {
			x.accept(e.partial, countName)
		}
	}
}

// export gathers the reports of one request, by run.
type export struct {
	*Intake
	by    access.Principal
	runs  map[origin]*run
	count int

	mu sync.Mutex
	partial
}

func (e *export) reject(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.rejected++
	if e.reason == "" {
		e.reason = reason
	}
}

// store writes runs side by side, and each run's reports in order. Every report
// has an idempotency key, so an export that is sent again counts once.
func (e *export) store(ctx context.Context) error {
	if e.count > maxReports {
		return fault.TooLarge("body", "the export has %d records for Perch; the limit is %d. Export smaller batches", e.count, maxReports)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRuns)
	for _, run := range e.runs {
		group.Go(func() error { return e.storeRun(ctx, run) })
	}
	return group.Wait()
}
