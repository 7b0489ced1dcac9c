package otlp

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"perch/shared/trace"
)

const spansAdvice = "None has the attributes of OpenTelemetry GenAI, OpenInference, OpenLLMetry or the Vercel AI SDK, " +
	"and nor has any other span of their traces so far. Turn on your framework's instrumentation, or send this service's traces elsewhere."

// noteUse tells the dashboard which services were understood. If Perch could
// make nothing of the export, it says so there and in the reply.
func (e *export) noteUse(ctx context.Context, outcome trace.Outcome) error {
	for _, service := range e.Understood {
		if err := e.traces.NoteUnderstood(ctx, e.by.Workspace, service); err != nil {
			return err
		}
	}
	if len(e.Understood) > 0 || outcome.Kept > 0 {
		return nil
	}
	dropped, unread := 0, e.Unread
	for _, u := range unread {
		dropped += u.Count
	}
	if plain, found := e.plainTrace(); found {
		unread = append(unread, plain) // its spans are not dropped yet: they wait for an agent's
	}
	for _, u := range unread {
		u.Record = e.signal.record
		if err := e.traces.NoteUnread(ctx, e.by.Workspace, u); err != nil {
			return err
		}
	}
	if len(unread) > 0 {
		first := unread[0]
		e.reject(dropped, fmt.Sprintf("Perch made nothing of the %ss from %s. %s", e.signal.record, cmp.Or(first.Service, "a service with no name"), first.Advice))
	}
	return nil
}

// plainTrace describes an export of plain spans, if a trace's root is among them. A
// root ends last, so until then the trace may well turn out to be an agent's.
func (e *export) plainTrace() (u trace.Unread, found bool) {
	i := slices.IndexFunc(e.Spans, func(s trace.Span) bool { return s.ParentID == "" })
	if i < 0 {
		return trace.Unread{}, false
	}
	root := e.Spans[i]
	u = trace.Unread{Service: root.Source.Service, Example: root.Name, TraceID: root.TraceID, Advice: spansAdvice}
	for i := range e.Spans {
		if e.Spans[i].Source.Service == u.Service {
			u.Count++
		}
	}
	return u, true
}
