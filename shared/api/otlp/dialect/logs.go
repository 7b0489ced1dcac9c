package dialect

import (
	"cmp"
	"strconv"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/logs/v1"

	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/trace"
)

const logsAdvice = "Perch reads only coding clients' events, and the GenAI messages and exceptions of spans. " +
	"Export traces to it, and set OTEL_LOGS_EXPORTER=none or send logs elsewhere."

// ReadLogs reads an export of log records.
func ReadLogs(data *otlp.LogsData, keepContent bool) Batch {
	e := newReader(keepContent)
	for _, batch := range data.GetResourceLogs() {
		from := readResource(batch.GetResource().GetAttributes())
		for _, scope := range batch.GetScopeLogs() {
			for _, log := range scope.GetLogRecords() {
				e.readLog(from, scope.GetScope().GetName(), log)
			}
		}
	}
	return e.Batch
}

func (e *reader) readLog(from *resource, scope string, log *otlp.LogRecord) {
	r := e.newRecord(from, scope, "", log.GetAttributes())
	r.name, r.body = cmp.Or(r.take("event.name"), log.GetEventName()), log.GetBody()
	r.span.End = timeOf(cmp.Or(log.GetTimeUnixNano(), log.GetObservedTimeUnixNano()))
	if c := clientOf(r); c != nil {
		r.readClientEvent(c)
		return
	}
	r.span.TraceID, r.span.ID = idText(log.GetTraceId(), traceIDSize), idText(log.GetSpanId(), spanIDSize)
	inSpan := r.span.TraceID != "" && r.span.ID != ""
	switch {
	case inSpan && isGenAIEvent(r.name):
		r.understand(r.from)
		if r.keepContent {
			r.readGenAIEvent(&r.content, r.name, r.attributes, r.body)
			r.supplement()
		}
	case inSpan && isControlFlow(r.peek("exception.type")):
		r.understand(r.from)
	case inSpan && r.has("exception.type", "exception.message"):
		r.understand(r.from)
		r.span.Error = r.boundedError(trace.Error{
			Type: r.peek("exception.type"), Message: r.peek("exception.message"), StackTrace: r.peek("exception.stacktrace"),
		})
		r.supplement()
	default:
		r.leaveUnread(from, r.name, 1, logsAdvice)
	}
}

func (r *record) readClientEvent(c *client) {
	if c.readEvent == nil {
		r.leaveOut(c, r.from, r.name, 1)
		return
	}
	r.understand(r.from)
	inSession := r.joinSession(c)
	// Events have no tree, so those of a session make one trace, in which each is a root.
	r.span.TraceID = madeID(traceIDSize, r.span.Session)
	r.span.Meter, r.span.FromEvent = c.name+" events", true
	if c.readEvent(r) == skip {
		return
	}
	switch {
	case inSession:
		r.finish()
	case r.span.Kind == trace.KindModel:
		r.rejectSessionless()
	}
}

// identity is the same for a log record that is sent again, and for no other.
func (r *record) identity() string {
	return text.Hash(r.name, strconv.FormatInt(r.span.End.UnixNano(), 10), r.fingerprint(), textOf(r.body))
}

// becomeSpan makes the span of an event that tells of something which has just
// ended. id is the client's own for that, or "".
func (r *record) becomeSpan(kind trace.Kind, name, id string) {
	if id == "" {
		id = r.identity()
	}
	s := &r.span
	s.ID, s.Kind, s.Name, s.Start = madeID(spanIDSize, string(kind), id), kind, name, s.End
	millis, err := strconv.ParseFloat(r.take("duration_ms"), 64)
	if err == nil && isAmount(millis) && !s.End.IsZero() {
		s.Start = s.End.Add(-time.Duration(millis * float64(time.Millisecond)))
	}
}

// becomePrompt makes the span of a person's prompt, whose text the client may have withheld.
func (r *record) becomePrompt(prompt string) {
	r.becomeSpan(trace.KindStep, "prompt", "")
	if !isWithheld(prompt) {
		r.content.Input = r.said(roleUser, prompt)
	}
}

func isWithheld(value string) bool { return value == "<REDACTED>" || value == "[REDACTED]" }

// supplement adds the record's content and error to the span that it names.
func (r *record) supplement() {
	content := r.finishedContent()
	if content == nil && r.span.Error == nil || r.client != nil && r.span.Session == "" {
		return
	}
	r.Supplements = append(r.Supplements, trace.Supplement{
		TraceID: r.span.TraceID, SpanID: r.span.ID, Session: r.span.Session, Source: r.span.Source,
		ID: r.identity(), At: r.span.End, Index: len(r.Supplements),
		Content: content, Error: r.span.Error, Cuts: r.span.Cuts,
	})
}

// count adds usage that belongs to no span, unless it is malformed.
func (r *record) count(c Count) {
	switch {
	case r.malformed != "":
		r.reject(r.malformed)
	case r.span.Session != "":
		c.Source, c.Session, c.At, c.Meter = r.span.Source, r.span.Session, r.span.End, r.span.Meter
		c.Model = shortName(c.Model)
		r.Counts = append(r.Counts, c)
	case c.Usage != (fleet.Usage{}):
		r.rejectSessionless()
	}
}
