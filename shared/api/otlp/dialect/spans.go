package dialect

import (
	"cmp"
	"slices"
	"strings"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"

	"perch/shared/base/text"
	"perch/shared/trace"
)

// ReadTraces reads an export of spans.
func ReadTraces(data *otlp.TracesData, keepContent bool) Batch {
	e := newReader(keepContent)
	for _, batch := range data.GetResourceSpans() {
		from := readResource(batch.GetResource().GetAttributes())
		for _, scope := range batch.GetScopeSpans() {
			e.Spans = slices.Grow(e.Spans, len(scope.GetSpans()))
			for _, span := range scope.GetSpans() {
				e.readSpan(from, scope.GetScope().GetName(), span)
			}
		}
	}
	return e.Batch
}

func (e *reader) readSpan(from *resource, scope string, span *otlp.Span) {
	traceID, id := idText(span.GetTraceId(), traceIDSize), idText(span.GetSpanId(), spanIDSize)
	if traceID == "" || id == "" {
		e.reject("a span needs a trace id of 16 bytes and a span id of 8, in hex in JSON")
		return
	}
	r := e.newRecord(from, scope, span.GetName(), span.GetAttributes())
	r.events, r.incomplete = span.GetEvents(), span.GetDroppedAttributesCount() > 0
	s := &r.span
	s.TraceID, s.ID, s.ParentID = traceID, id, idText(span.GetParentSpanId(), spanIDSize)
	flags := otlp.SpanFlags(span.GetFlags())
	if s.ParentID != "" {
		s.RemoteParent = flags&otlp.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK != 0
		s.LocalParent = flags&otlp.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK != 0 && !s.RemoteParent
	}
	s.Start, s.End = timeOf(span.GetStartTimeUnixNano()), timeOf(span.GetEndTimeUnixNano())
	r.readFailure(span.GetStatus())
	if r.readByConvention() == skip {
		return
	}
	if r.keepContent {
		r.readEvents()
	}
	if r.incomplete {
		r.cut("The sender dropped %d attributes. Raise its OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.", span.GetDroppedAttributesCount())
	}
	if dropped := span.GetDroppedEventsCount(); dropped > 0 {
		r.cut("The sender dropped %d events. Raise its OTEL_SPAN_EVENT_COUNT_LIMIT.", dropped)
	}
	r.finish()
}

// readByConvention reads a span as its client or its dialect has it. Any other stays of KindOther.
func (r *record) readByConvention() verdict {
	if c := clientOf(r); c != nil {
		return r.readClientSpan(c)
	}
	for _, d := range dialects {
		if d.speaks(r) {
			r.understand(r.from)
			r.span.Dialect = d.name
			return d.read(r)
		}
	}
	return keep
}

func (r *record) readClientSpan(c *client) verdict {
	if c.readSpan == nil {
		r.leaveOut(c, r.from, r.name, 1)
		return skip
	}
	r.understand(r.from)
	inSession := r.joinSession(c)
	r.span.Meter = c.name + " spans"
	if c.readSpan(r) == skip {
		return skip
	}
	if !inSession && r.span.Kind == trace.KindModel {
		r.rejectSessionless()
	}
	return verdict(inSession)
}

const exceptionEvent = "exception"

// readFailure gives a span that failed its error, from its last exception if it has one.
func (r *record) readFailure(status *otlp.Status) {
	var exception attributes
	for _, event := range r.events {
		if event.GetName() == exceptionEvent {
			exception = appendAttributes(exception[:0], event.GetAttributes())
		}
	}
	errorType := r.take("error.type")
	if isControlFlow(cmp.Or(exception.peek("exception.type"), r.peek("exception.type"), errorType)) {
		r.keepControlFlow(exception)
		return
	}
	escaped := strings.EqualFold(exception.peek("exception.escaped"), "true")
	untold := status.GetCode() == otlp.Status_STATUS_CODE_UNSET
	failed := status.GetCode() == otlp.Status_STATUS_CODE_ERROR || untold && (errorType != "" || escaped)
	if !failed {
		r.keepHandled(exception)
		return
	}
	if exception == nil {
		exception = r.attributes // where a few senders put it
	}
	r.span.Error = r.boundedError(trace.Error{
		Type:       cmp.Or(exception.take("exception.type"), errorType),
		Message:    cmp.Or(exception.take("exception.message"), status.GetMessage(), r.take("error.message")),
		StackTrace: exception.take("exception.stacktrace", "error.stack"),
	})
}

// isControlFlow reports whether an exception is how a framework pauses for a person, hands over
// to another agent, or closes a stream that its reader has left. Some instrumentations record those as errors.
func isControlFlow(exceptionType string) bool {
	switch exceptionType[strings.LastIndex(exceptionType, ".")+1:] {
	case "GraphInterrupt", "NodeInterrupt", "ParentCommand", // LangGraph's
		"ApprovalRequired", "CallDeferred", // Pydantic AI's
		"GeneratorExit":
		return true
	}
	return false
}

// keepControlFlow shows such an exception. Its message is content: it holds a call's arguments, or a whole conversation.
func (r *record) keepControlFlow(exception attributes) {
	if name := exception.peek("exception.type"); name != "" {
		r.addAttribute(&r.span.Attributes, "exception.type", name, maxErrorMessage)
	}
	if message := exception.peek("exception.message"); message != "" && r.keepContent {
		r.addAttribute(&r.content.Attributes, "exception.message", message, maxContent)
	}
}

// keepHandled shows an exception that did not fail its span.
func (r *record) keepHandled(exception attributes) {
	for _, key := range []string{"exception.type", "exception.message", "exception.stacktrace"} {
		if value := exception.peek(key); value != "" {
			r.addAttribute(&r.span.Attributes, key, value, maxStackTrace)
		}
	}
}

func (r *record) boundedError(e trace.Error) *trace.Error {
	e.Type, e.Message = shortName(e.Type), r.bounded("The error's message", e.Message, maxErrorMessage)
	if len(e.StackTrace) > maxStackTrace {
		// The place of the error is at the start in some languages, and at the end in others.
		end := strings.ToValidUTF8(e.StackTrace[len(e.StackTrace)-maxStackTrace/2:], "")
		e.StackTrace = text.FirstBytes(e.StackTrace, maxStackTrace/2) + "\n…\n" + end
		r.cut("The middle of the stack trace was left out, as it was over %d KiB.", maxStackTrace>>10)
	}
	return &e
}

// readEvents keeps a span's events as content: messages as such, and the others as attributes.
func (r *record) readEvents() {
	var told trace.Content
	for _, event := range r.events {
		if event.GetName() == exceptionEvent {
			continue
		}
		members := &common.AnyValue{Value: &common.AnyValue_KvlistValue{KvlistValue: &common.KeyValueList{Values: event.GetAttributes()}}}
		if isGenAIEvent(event.GetName()) {
			r.readGenAIEvent(&told, event.GetName(), appendAttributes(nil, event.GetAttributes()), members)
		} else {
			r.addAttribute(&r.content.Attributes, "event "+event.GetName(), textOf(members), maxContent)
		}
	}
	// A sender may tell the same messages in attributes and in events.
	if len(r.content.Input) == 0 {
		r.content.Input = told.Input
	}
	if len(r.content.Output) == 0 {
		r.content.Output = told.Output
	}
}
