package trace_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/blob"
	"perch/shared/store/table"
	"perch/shared/trace"
	"perch/shared/trace/price"
)

// world is a Perch to which one trace is sent, by an unowned key.
type world struct {
	*apptest.Perch
	by      access.Principal
	traceID string
}

// A token of the model "m" is estimated at a thousandth of a dollar.
const perToken = 0.001

func start(t testing.TB, adjust ...func(*app.Options)) *world {
	w := &world{Perch: apptest.Start(t, adjust...), traceID: traceID(1)}
	w.by = w.principal(w.Agent)
	apptest.Must(w.Prices.Set(t.Context(), w.principal(w.Admin), price.Override{Model: "m", Input: new(perToken * 1e6), Output: new(perToken * 1e6)}))
	return w
}

func (w *world) principal(key string) access.Principal {
	return apptest.Must(w.Access.Authenticate(w.T.Context(), access.Proof{Kind: access.ViaKey, Secret: key}, access.Read))
}

func traceID(n int) string { return fmt.Sprintf("%032x", n) }

func spanID(n int) string { return fmt.Sprintf("%016x", n) }

// second is one of the ten minutes before the clock's start.
func second(s int) time.Time { return apptest.Epoch.Add(time.Duration(s-600) * time.Second) }

type option func(*trace.Span)

// span is one of the service "bot", and is named for its kind and id. A parent of 0 is none.
func span(kind trace.Kind, id, parent, from, to int, options ...option) trace.Span {
	s := trace.Span{ID: spanID(id), Kind: kind, Name: fmt.Sprint(kind, id), Start: second(from), End: second(to), Source: trace.Source{Service: "bot"}}
	if parent != 0 {
		s.ParentID = spanID(parent)
	}
	if kind == trace.KindModel {
		s.Model = "m"
	}
	for _, change := range options {
		change(&s)
	}
	return s
}

const (
	agent = trace.KindAgent
	model = trace.KindModel
	tool  = trace.KindTool
	step  = trace.KindStep
	plain = trace.KindOther
)

func tokens(n int64) option   { return func(s *trace.Span) { s.Usage.InputTokens = n } }
func cost(usd float64) option { return func(s *trace.Span) { s.Usage.CostUSD = usd } }
func in(service string) option {
	return func(s *trace.Span) { s.Source.Service = service }
}
func remote(s *trace.Span) { s.RemoteParent = true }
func local(s *trace.Span)  { s.LocalParent = true }

func fails(message string) option {
	return func(s *trace.Span) {
		s.Error = &trace.Error{Type: "ValueError", Message: message, StackTrace: "Traceback: " + message}
	}
}

func says(prompt string) option {
	return func(s *trace.Span) {
		s.Content = &trace.Content{Input: []trace.Message{{Role: "user", Parts: []trace.Part{{Type: trace.PartText, Text: prompt}}}}}
	}
}

func (w *world) export(spans []trace.Span) trace.Export {
	export := trace.Export{Spans: append([]trace.Span{}, spans...)}
	for i := range export.Spans {
		if export.Spans[i].TraceID == "" {
			export.Spans[i].TraceID = w.traceID
		}
	}
	return export
}

// send sends one export.
func (w *world) send(spans ...trace.Span) trace.Outcome {
	w.T.Helper()
	outcome, err := w.Traces.Take(w.T.Context(), w.by, w.export(spans))
	if err != nil {
		w.T.Fatal(err)
	}
	return outcome
}

// run returns the trace's own run, of the agent "bot".
func (w *world) run() fleet.RunView {
	w.T.Helper()
	run, err := w.Fleet.Run(w.T.Context(), access.DefaultWorkspace, w.Register("bot"), w.traceID)
	if err != nil {
		w.T.Fatal(err)
	}
	run.Usage = run.Usage.Rounded()
	return run
}

func (w *world) tree() *trace.Tree {
	w.T.Helper()
	return apptest.Must(w.Traces.Tree(w.T.Context(), access.DefaultWorkspace, w.Register("bot"), w.traceID))
}

func (w *world) spansPath() string {
	return "/agents/" + w.Register("bot") + "/spans?run_id=" + w.traceID
}

// shape writes a tree as its names, each after a dot for each level of its depth.
func shape(tree *trace.Tree) string {
	var names []string
	for _, n := range tree.Nodes {
		names = append(names, strings.Repeat(".", n.Depth)+n.Name)
	}
	return strings.Join(names, " ")
}

// allPages follows a list's links.
func allPages[T any](w *world, path string) (rows []T) {
	w.T.Helper()
	for path != "" {
		reply := w.Do(w.Admin, "GET "+path, nil)
		rows = append(rows, apptest.Decode[[]T](reply)...)
		path, _, _ = strings.Cut(strings.TrimPrefix(reply.Header.Get("Link"), "<"+v1.Prefix), ">")
	}
	return rows
}

// calls lists the agent's tool calls, newest first.
func (w *world) calls() (calls []string) {
	w.T.Helper()
	for _, c := range allPages[rest.ToolCallEvent](w, "/agents/"+w.Register("bot")+"/tool-calls") {
		if c.RunID == w.traceID {
			calls = append(calls, c.ToolName+" "+string(c.Status))
		}
	}
	return calls
}

func (w *world) blobs(prefix string) []blob.Info {
	return apptest.Must(table.Collect(w.Blobs.List(w.T.Context(), prefix, ""), 0))
}

func (w *world) keepContent(on bool) {
	w.Do(w.Admin, "PUT /telemetry", rest.Telemetry{KeepContent: &on}).Expect(200)
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// orders yields every order of some spans.
func orders(spans []trace.Span, yield func([]trace.Span)) {
	var permute func(from int)
	permute = func(from int) {
		if from == len(spans) {
			yield(spans)
		}
		for i := from; i < len(spans); i++ {
			spans[from], spans[i] = spans[i], spans[from]
			permute(from + 1)
			spans[from], spans[i] = spans[i], spans[from]
		}
	}
	permute(0)
}
