package trace_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/archive"
	"perch/shared/fleet"
	"perch/shared/store/blob"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/shared/trace"
)

// inflated returns data, followed by all that is gzipped anywhere in it.
func inflated(data []byte) string {
	text := string(data)
	for i := range data {
		if r, err := gzip.NewReader(bytes.NewReader(data[i:])); err == nil {
			r.Multistream(false)
			part, _ := io.ReadAll(r)
			text += string(part)
		}
	}
	return text
}

// stored is the text of every item and blob.
func (w *world) stored() string {
	var all strings.Builder
	for _, info := range w.blobs("") {
		all.WriteString(inflated(apptest.Must(blob.Read(w.T.Context(), w.Blobs, info.Key))))
	}
	for page := (table.Page{}); ; {
		page = apptest.Must(w.Table.Scan(w.T.Context(), page.Next))
		for _, it := range page.Items {
			all.WriteString(it.PK + " " + it.SK + " " + inflated(it.Data))
		}
		if page.Next == "" {
			return all.String()
		}
	}
}

func (w *world) expectStored(present bool, texts ...string) {
	w.T.Helper()
	stored := w.stored()
	for _, text := range texts {
		expect(w.T, text+" is stored", strings.Contains(stored, text), present)
	}
}

func TestContentIsKeptOnlyWhileItIsOnAndIsRedacted(t *testing.T) {
	w := start(t)
	long := strings.Repeat("words ", 200)
	w.Do(w.Viewer, "GET /telemetry", nil).Expect(200, `{"keep_content":false}`)
	w.Do(w.Admin, "PUT /telemetry", `{}`).Expect(400, "keep_content")
	w.send(span(model, 2, 1, 1, 2, says(long+"WHILE-OFF")))
	w.keepContent(true)
	w.send(span(model, 3, 1, 2, 3, says(long+"WHILE-ON with password=hunter2hunter2"), func(s *trace.Span) {
		s.Content.Arguments = json.RawMessage(`{"api_key":"opensesame","order":7}`)
		s.Attributes = []trace.Attribute{{Key: "http.request.header.authorization", Value: "letmein"}, {Key: "http.route", Value: "/ask"}}
	}))
	w.keepContent(false)
	w.send(span(model, 4, 1, 3, 4, says("OFF-AGAIN")))

	w.expectStored(true, "WHILE-ON")
	w.expectStored(false, "WHILE-OFF", "OFF-AGAIN", "hunter2", "opensesame", "letmein")
	w.Do(w.Admin, "GET "+w.spansPath(), nil).Expect(200, "WHILE-ON with password=[redacted]", `"arguments":{"api_key":"[redacted]","order":7}`, `"http.route":"/ask"`)
	w.Do(w.Admin, "GET /audit", nil).Expect(200, "Keep content")
}

func TestOnlyAdminsAndTheOwnerOrElseMembersSeeContent(t *testing.T) {
	w := start(t)
	w.keepContent(true)
	ana, ben := w.Person(access.DefaultWorkspace, "ana@example.com", access.Member), w.Person(access.DefaultWorkspace, "ben@example.com", access.Member)
	readers := map[string]access.Principal{
		"admin": w.principal(w.Admin), "viewer": w.principal(w.Viewer), "ana": ana.Principal, "ben": ben.Principal, "ana's agent": w.principal(ana.Key),
	}
	for i, c := range []struct {
		sender access.Principal
		may    []string
	}{{w.by, []string{"admin", "ana", "ben"}}, {w.principal(ana.Key), []string{"admin", "ana"}}} {
		w.by, w.traceID = c.sender, traceID(1+i)
		w.send(span(model, 1, 0, 0, 1, says("PROMPT")))
		tree := w.tree()
		for name, reader := range readers {
			content, err := w.Traces.Content(t.Context(), reader, tree, tree.Nodes[0])
			if may := slices.Contains(c.may, name); (err == nil) != may || (content != nil) != may {
				t.Errorf("in run %d, %s got %+v, %v", i, name, content, err)
			}
		}
		listed := apptest.Decode[[]rest.Span](w.Do(w.Viewer, "GET "+w.spansPath(), nil))
		if len(listed) != 1 || !listed[0].HasContent || listed[0].Content != nil {
			t.Errorf("a viewer got %+v", listed)
		}
	}
	w.Do(w.Workspace("other"), "GET "+w.spansPath(), nil).Expect(http.StatusNotFound)
}

func TestLogRecordsFillASpansGapsBeforeOrAfterIt(t *testing.T) {
	w := start(t)
	w.keepContent(true)
	supply := func(id string, at int, s trace.Supplement) {
		s.TraceID, s.SpanID, s.ID, s.At = w.traceID, spanID(2), id, second(at)
		for range 2 {
			apptest.Must(w.Traces.Take(t.Context(), w.by, trace.Export{Supplements: []trace.Supplement{s}}))
		}
	}
	supply("b", 2, trace.Supplement{Content: span(model, 2, 1, 0, 0, says("second")).Content, Error: &trace.Error{StackTrace: "at line 7"}})
	w.send(span(model, 2, 1, 1, 3, func(s *trace.Span) { s.Error = &trace.Error{Message: "overloaded"} }))
	supply("a", 1, trace.Supplement{Content: span(model, 2, 1, 0, 0, says("first")).Content})

	listed := apptest.Get[[]rest.Span](w.Perch, w.spansPath())[0]
	if input := listed.Content.Input; len(input) != 2 || input[0].Parts[0].Text != "first" || listed.Error.StackTrace != "at line 7" {
		t.Errorf("got %+v", listed)
	}
	w.Do(w.Admin, "GET /errors", nil).Expect(200, "at line 7")
}

func TestPlainSpansWaitAnHourForASpanOfAnAgent(t *testing.T) {
	w := start(t)
	expect(t, "outcome", w.send(span(plain, 3, 2, 2, 3)), trace.Outcome{Waiting: 1})
	w.Clock.Add(50 * time.Minute)
	w.send(span(plain, 4, 2, 3, 4), span(plain, 4, 2, 3, 4, func(s *trace.Span) { s.TraceID, s.Name = traceID(2), "NO-AGENTS" }))
	w.Do(w.Admin, "GET /agents", nil).Expect(200, "[]")
	w.Clock.Add(20 * time.Minute)
	w.RunJobs("retention")
	expect(t, "outcome", w.send(span(tool, 2, 1, 1, 5)), trace.Outcome{Kept: 1})
	w.send(span(plain, 5, 2, 4, 5), span(plain, 4, 2, 3, 4))

	w.Clock.Add(time.Hour)
	w.RunJobs("retention")
	expect(t, "waiting blobs", len(w.blobs("waiting-spans/")), 0)
	w.expectStored(false, "NO-AGENTS")
	listed := apptest.Get[[]rest.Span](w.Perch, w.spansPath())
	if len(listed) != 3 || listed[1].Name != "other4" || len(listed[1].Cuts) > 0 || !strings.Contains(listed[0].Cuts[0], "were not kept") {
		t.Errorf("got %+v", listed)
	}
}

func TestBadSpansAreShownAsFarAsTheyCanBe(t *testing.T) {
	w := start(t)
	w.keepContent(true)
	timed := func(start, end time.Time) option { return func(s *trace.Span) { s.Start, s.End = start, end } }
	w.send(
		span(agent, 1, 2, 10, 90), span(step, 2, 1, 11, 80), span(step, 3, 3, 12, 13), span(model, 4, 77, 14, 15),
		span(tool, 5, 2, 0, 0, timed(time.Time{}, time.Time{})),
		span(tool, 6, 2, 30, 20),
		span(tool, 7, 2, 0, 0, timed(time.Unix(1, 0), second(40).AddDate(150, 0, 0))),
		span(plain, 8, 2, -3600, -3599, in("orders")),
		span(model, 9, 2, 50, 51, func(s *trace.Span) {
			s.Name, s.Model, s.Content = strings.Repeat("<b>", 300), strings.Repeat("é", 300), &trace.Content{}
			for range 8 {
				s.Content.Input = append(s.Content.Input, trace.Message{Role: "user", Parts: []trace.Part{{Text: strings.Repeat("\x01", 1<<16)}}})
			}
		}),
		span(tool, 10, 2, 60, 61, func(s *trace.Span) {
			s.Content = &trace.Content{Result: json.RawMessage(strings.Repeat("[", 9990) + strings.Repeat("]", 9990))}
		}),
	)
	want := map[int]string{
		1: "its own ancestor", 3: "its own ancestor", 4: "parent span has not arrived", 5: "times are missing", 6: "times are missing",
		7: "times are missing", 8: "shown 1h0m11s later", 9: "first 4 messages were left out", 10: "too deeply nested",
	}
	listed := allPages[rest.Span](w, w.spansPath())
	expect(t, "spans", len(listed), 10)
	for id, cut := range want {
		s := listed[slices.IndexFunc(listed, func(s rest.Span) bool { return s.SpanID == spanID(id) })]
		if len(s.Cuts) != 1 || !strings.Contains(s.Cuts[0], cut) || s.StartedAt.Before(second(10)) || s.EndedAt.After(second(90)) {
			t.Errorf("span %d is from %v to %v, with %q", id, s.StartedAt, s.EndedAt, s.Cuts)
		}
	}
}

func TestAHugeAttributeDoesNotCostASpanItsPrompt(t *testing.T) {
	w := start(t)
	w.keepContent(true)
	w.send(span(model, 1, 0, 10, 11, func(s *trace.Span) {
		huge := strings.Repeat("a ", 1<<19)
		s.Content = &trace.Content{
			Input:      []trace.Message{{Role: "user", Parts: []trace.Part{{Text: "My bell rattles."}}}},
			Attributes: []trace.Attribute{{Key: "state", Value: huge}, {Key: "raw", Value: huge}},
		}
	}))
	got := allPages[rest.Span](w, w.spansPath())[0]
	if got.Content == nil || len(got.Content.Input) != 1 || len(got.Cuts) != 1 || !strings.Contains(got.Cuts[0], "attributes and events were left out") {
		t.Errorf("got the content %+v, with %q", got.Content, got.Cuts)
	}
}

func TestALongTraceCostsNoMoreForEachExportAndIsListedWhole(t *testing.T) {
	var meter *tabletest.Meter
	w := start(t, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table = meter
	})
	const exports, each = 25, 100
	var used []tabletest.Usage
	for e := range exports {
		var spans []trace.Span
		for i := range each {
			spans = append(spans, span(model, 2+e*each+i, 1, e, e+1, tokens(1)))
		}
		w.send(spans...)
		used = append(used, meter.Take())
	}
	if early, late := used[2], used[exports-1]; late.Calls > early.Calls || late.ReadUnits > early.ReadUnits || late.WriteUnits > early.WriteUnits+2 {
		t.Errorf("an early export took %+v, and a late one %+v", early, late)
	}

	// Another instance has nothing in memory, and this one has not heard of its export.
	other := &world{Perch: apptest.Start(t, w.Beside), by: w.by, traceID: w.traceID}
	other.send(span(model, 2, 1, 0, 1, tokens(1)), span(model, 9000, 1, 0, 1, tokens(1)))
	w.send(span(model, 9000, 1, 0, 1, tokens(1)), span(agent, 1, 0, 0, 99, tokens(exports*each+1)))
	expect(t, "tokens", w.run().Usage.InputTokens, exports*each+1)
	expect(t, "listed", len(allPages[rest.Span](w, w.spansPath())), exports*each+2)
	w.Do(w.Admin, "GET "+w.spansPath()+"&cursor=eA", nil).Expect(400, "cursor")
}

func TestDeletingAnAgentOrAWorkspaceRemovesItsSpansAndNoOthers(t *testing.T) {
	w := start(t)
	w.keepContent(true)
	doomed := func(s *trace.Span) { s.TraceID, s.Source.Service = traceID(2), "doomed" }
	w.send(span(model, 1, 0, 0, 1, says("STAYS")), span(model, 1, 0, 0, 1, says("GOES"), doomed))
	id := w.Register("doomed")
	w.Do(w.Admin, "DELETE /agents/"+id, nil).Expect(204)
	w.RunJobs("retention")
	w.expectStored(false, "GOES", "#OTLP#"+table.Hash(traceID(2)), "#TRACES#"+id)
	w.Do(w.Admin, "GET "+w.spansPath(), nil).Expect(200, "STAYS")

	// A trace begins anew at once, and the job leaves that alone.
	w.Do(w.Admin, "DELETE /agents/"+w.Register("bot"), nil).Expect(204)
	w.send(span(model, 1, 0, 0, 1, says("AGAIN")))
	w.RunJobs("retention")
	w.Clock.Add(time.Hour)
	w.RunJobs("retention")
	w.expectStored(false, "STAYS", " SPANS ")
	w.Do(w.Admin, "GET "+w.spansPath(), nil).Expect(200, "AGAIN")

	w.by = w.principal(w.Workspace("other"))
	w.send(span(model, 1, 0, 0, 1), span(plain, 1, 0, 0, 1, doomed))
	expect(t, "blobs", len(w.blobs("")), 3)
	w.Do(w.Admin, "DELETE /workspaces/other", nil)
	w.RunJobs("retention")
	expect(t, "blobs", len(w.blobs("")), 1)
}

func TestRetentionRemovesOldSpansAndLeavesALongTraceItsTree(t *testing.T) {
	w := start(t, func(o *app.Options) { o.Settings.Retention = 24 * time.Hour })
	w.keepContent(true)
	short := func(s *trace.Span) { s.TraceID = traceID(2) }
	w.send(span(model, 2, 1, 0, 1, tokens(5), says("OLD")), span(model, 1, 0, 0, 1, says("ENDED"), short))
	w.Advance(20 * time.Hour)
	w.send(span(model, 3, 1, 72000, 72001, tokens(5), says("NEW")))
	w.Advance(5 * time.Hour)
	w.RunJobs("retention")

	w.expectStored(false, "OLD", "ENDED", "#OTLP#"+table.Hash(traceID(2)))
	w.Do(w.Admin, "GET "+w.spansPath(), nil).Expect(200, "NEW", "model2", "past the retention period")
	w.send(span(agent, 1, 0, 0, 90000, tokens(10)))
	expect(t, "tokens", w.run().Usage.InputTokens, 10)

	w.Advance(25 * time.Hour)
	w.RunJobs("retention")
	w.expectStored(false, "NEW", "#OTLP#", "#TRACES#")
	expect(t, "blobs", len(w.blobs("")), 0)
}

func TestABackupHoldsSpansAndARestoredTraceGoesOn(t *testing.T) {
	w := start(t)
	w.keepContent(true)
	for i := range 405 { // more blobs than one part holds
		w.send(span(model, 2+i, 1, 0, 1, tokens(1), says("PROMPT")))
	}
	admin := w.principal(w.Admin)
	var backup []byte
	for cursor, more := "", true; more; more = cursor != "" {
		part, next, err := w.Archive.Backup(t.Context(), admin, cursor)
		if err != nil {
			t.Fatal(err)
		}
		backup, cursor = append(backup, part...), next
	}
	w.send(span(model, 900, 1, 0, 1, tokens(1), says("LATER")))

	contents, err := archive.Verify(bytes.NewReader(backup), app.RecordKinds)
	if err != nil || contents.Files != 405 {
		t.Fatalf("got %+v, %v", contents, err)
	}
	restore := apptest.Must(w.Archive.Begin(t.Context(), admin, archive.Order{Header: contents.Header, Overwrite: true}))
	for !restore.Cleared {
		restore = apptest.Must(w.Archive.Clear(t.Context(), admin, restore.ID))
	}
	for part, err := range archive.Parts(bytes.NewReader(backup), 0) {
		expect(t, "reading a part", err, nil)
		expect(t, "restoring it", w.Archive.Restore(t.Context(), admin, restore.ID, part), nil)
	}
	expect(t, "finishing", w.Archive.Finish(t.Context(), admin, restore.ID), nil)

	w.send(span(agent, 1, 0, 0, 9, tokens(405)))
	listed := allPages[rest.Span](w, w.spansPath())
	if len(listed) != 406 || listed[405].Content.Input[0].Parts[0].Text != "PROMPT" || len(w.blobs("")) != 406 {
		t.Errorf("got %d spans in %d blobs", len(listed), len(w.blobs("")))
	}
	expect(t, "tokens", w.run().Usage.InputTokens, 405)
}

func TestATraceThatFormat1BeganGoesOnInItsRun(t *testing.T) {
	w := start(t)
	for i, rest := range [][]trace.Span{
		{span(model, 2, 1, 1, 2, tokens(100)), span(model, 3, 1, 2, 3, tokens(5)), span(agent, 1, 0, 0, 9, tokens(105))},
		{span(plain, 1, 0, 0, 9)},
	} {
		w.traceID = traceID(1 + i)
		memo := table.Item{Key: table.Key{PK: "default#OTLP#" + table.Hash(w.traceID), SK: "MEMO"}, Data: []byte(`{"agent":"bot","meter":"model spans"}`)}
		expect(t, "storing the memo", w.Table.Write(t.Context(), table.Put(memo)), nil)
		target := fleet.Target{AgentName: "bot", RunID: w.traceID}
		apptest.Must(w.Fleet.ReportAll(t.Context(), w.by, []fleet.Report{
			{Target: target, Kind: fleet.KindStatus, State: fleet.Running, At: second(1)},
			{Target: target, Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 100}, IdempotencyKey: "otlp-" + table.Hash(spanID(2), "usage", w.traceID)},
		}))
		for _, s := range rest {
			in("renamed")(&s)
			w.send(s)
		}
		if run := w.run(); run.Outcome() != fleet.OutcomeSucceeded || run.Usage.InputTokens != []int64{105, 100}[i] || run.Duration() != 9*time.Second {
			t.Errorf("got %+v", run)
		}
		expect(t, "cuts", len(w.tree().Cuts), 1)
	}
}
