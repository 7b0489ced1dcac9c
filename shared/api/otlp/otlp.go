// Package otlp takes OpenTelemetry exports over HTTP. Package dialect reads them.
// Their spans go to package trace, and usage that belongs to no span to the fleet.
package otlp

import (
	"log/slog"
	"net/http"
	"time"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"

	"perch/shared/access"
	"perch/shared/api/otlp/dialect"
	"perch/shared/base/fault"
	"perch/shared/base/urlpath"
	"perch/shared/fleet"
	"perch/shared/store/table"
	"perch/shared/trace"
)

// Intake answers the three routes of OTLP over HTTP.
type Intake struct {
	access *access.Service
	fleet  *fleet.Service
	traces *trace.Service
	table  table.Table
	now    func() time.Time
	log    *slog.Logger
}

// New returns the intake.
func New(keys *access.Service, agents *fleet.Service, traces *trace.Service, t table.Table, now func() time.Time, log *slog.Logger) *Intake {
	return &Intake{access: keys, fleet: agents, traces: traces, table: t, now: now, log: log}
}

// signal is one of the three kinds of export.
type signal struct {
	path string
	// record is what people call one of its records, and rejectedName the reply's count of them in JSON.
	record, rejectedName string
	read                 func(x exchange, keepContent bool) (dialect.Batch, error)
}

var signals = []signal{
	{path: "/v1/traces", record: "span", rejectedName: "rejectedSpans", read: readTraces},
	{path: "/v1/logs", record: "log record", rejectedName: "rejectedLogRecords", read: readLogs},
	{path: "/v1/metrics", record: "data point", rejectedName: "rejectedDataPoints", read: readMetrics},
}

func readTraces(x exchange, keepContent bool) (dialect.Batch, error) {
	data := &spans.TracesData{}
	if err := x.decode(data); err != nil {
		return dialect.Batch{}, err
	}
	return dialect.ReadTraces(data, keepContent), nil
}

func readLogs(x exchange, keepContent bool) (dialect.Batch, error) {
	data := &logs.LogsData{}
	if err := x.decode(data); err != nil {
		return dialect.Batch{}, err
	}
	return dialect.ReadLogs(data, keepContent), nil
}

func readMetrics(x exchange, _ bool) (dialect.Batch, error) {
	data := &metrics.MetricsData{}
	if err := x.decode(data); err != nil {
		return dialect.Batch{}, err
	}
	return dialect.ReadMetrics(data), nil
}

// Mount adds /v1/traces, /v1/logs and /v1/metrics.
func (in *Intake) Mount(mux *urlpath.Mux) {
	for _, s := range signals {
		mux.HandleFunc(s.path, func(w http.ResponseWriter, r *http.Request) { in.serve(newExchange(w, r), s) })
	}
}

func (in *Intake) serve(x exchange, s signal) {
	if x.r.Method != http.MethodPost {
		x.w.Header().Set("Allow", http.MethodPost)
		x.refuse(http.StatusMethodNotAllowed, "OTLP exports are sent with POST")
		return
	}
	caller, err := in.access.Authenticate(x.r.Context(), access.HeaderProof(x.r.Header), access.Report)
	if why := x.unsupported(); err == nil && why != "" {
		x.refuse(http.StatusUnsupportedMediaType, why)
		return
	}
	e := &export{Intake: in, by: caller, signal: s}
	if err == nil {
		err = e.take(x)
	}
	if refusal, ok := fault.As(err); ok {
		x.refuse(refusal.Kind.Status(), refusal.Message)
	} else if err != nil {
		in.log.Error("store telemetry", "err", err)
		// Exporters retry a 503, and drop the batch after a 500.
		x.refuse(http.StatusServiceUnavailable, "Perch could not store the export; send it again")
	} else {
		x.accept(e.Rejected, e.Reason, s.rejectedName)
	}
}
