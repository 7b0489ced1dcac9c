package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"

	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/trace"
)

// The limits on what a span keeps, in bytes or items.
const (
	maxErrorMessage = 16 << 10
	maxStackTrace   = 64 << 10
	maxSafeValue    = 1 << 10
	// maxContent is for each text, set of arguments, result or attribute.
	maxContent    = 1 << 20
	maxAttributes = 256
	// maxParts is for the parts of messages in a whole export.
	maxParts = 200_000
)

// resource is the process that sent some records.
type resource struct {
	source trace.Source
	// service is service.name, and agent the name that perch.agent.name gives in its place.
	service, agent string
	session        string
}

func readResource(pairs []*common.KeyValue) *resource {
	a := appendAttributes(nil, pairs)
	short := func(keys ...string) string { return shortName(a.peek(keys...)) }
	from := &resource{service: short("service.name"), agent: short("perch.agent.name"), session: short("session.id")}
	if strings.HasPrefix(from.service, "unknown_service") {
		from.service = ""
	}
	from.source.Service = cmp.Or(from.agent, from.service)
	from.source.Origin = fleet.Origin{
		Host: short("host.name"), Repository: short("vcs.repository.name"), Branch: short("vcs.ref.head.name"),
	}
	wrapper := fleet.Target{AgentID: short("perch.agent.id"), AgentName: from.agent, RunID: short("perch.run.id")}
	if wrapper.RunID != "" && wrapper.AgentID+wrapper.AgentName != "" {
		from.source.Wrapper = wrapper
	}
	return from
}

// shortName fits a name to the fleet's limit, and marks a cut.
func shortName(name string) string {
	name = strings.TrimSpace(name)
	if len(text.FirstChars(name, fleet.MaxName)) == len(name) {
		return name
	}
	return text.Chars(name, fleet.MaxName-1)
}

// record is a span, a log record or a data point, as it is being read.
type record struct {
	*reader
	attributes
	from  *resource
	scope string
	// client is nil unless a coding client sent it.
	client *client
	// name is that of the span, the event or the metric.
	name string
	// body is a log record's.
	body *common.AnyValue
	// events and incomplete are a span's. incomplete says that its sender dropped attributes.
	events     []*otlp.Span_Event
	incomplete bool

	span    trace.Span
	content trace.Content
	// overflowed is set once a part of a message has been left out.
	overflowed bool
	// malformed is why a figure could not be read.
	malformed string
}

// newRecord returns a record that lasts until the next one is made.
func (e *reader) newRecord(from *resource, scope, name string, pairs []*common.KeyValue) *record {
	*e.current = record{
		reader: e, attributes: appendAttributes(e.current.attributes[:0], pairs), from: from, scope: scope, name: name,
		span: trace.Span{Name: name, Kind: trace.KindOther, Source: from.source},
	}
	return e.current
}

// joinSession makes the record one of a client's session, and reports whether it names one.
func (r *record) joinSession(c *client) bool {
	session := shortName(r.take(c.sessionKeys...))
	r.span.Session = cmp.Or(session, r.from.session, r.from.source.Wrapper.RunID)
	r.span.Source.Service, r.span.Source.Origin.Client = cmp.Or(r.from.agent, c.name), c.name
	r.client, r.span.Dialect = c, c.name
	return r.span.Session != ""
}

// noteSubagent says that a session was started by another, if both are named.
func (r *record) noteSubagent(session, parent string) {
	if session == "" || parent == "" {
		return
	}
	if r.Subagents == nil {
		r.Subagents = map[string]Subagent{}
	}
	r.Subagents[shortName(session)] = Subagent{Parent: shortName(parent), Source: r.span.Source}
}

// rejectSessionless refuses usage that belongs to no run.
func (r *record) rejectSessionless() {
	r.reject(fmt.Sprintf("the telemetry of %s needs the attribute %s; leave OTEL_METRICS_INCLUDE_SESSION_ID unset", r.client.name, r.client.sessionKeys[0]))
}

// cut tells the span's reader, once, of something that was left out.
func (r *record) cut(format string, args ...any) {
	sentence := fmt.Sprintf(format, args...)
	if !slices.Contains(r.span.Cuts, sentence) {
		r.span.Cuts = append(r.span.Cuts, sentence)
	}
}

// bounded returns at most limit bytes of a text. what names it, to begin a sentence.
func (r *record) bounded(what, value string, limit int) string {
	if len(value) <= limit {
		return value
	}
	r.cut("%s was cut to its first %d KiB.", what, limit>>10)
	return text.Bytes(value, limit)
}

// finish adds the record to the batch as a span.
func (r *record) finish() {
	s := &r.span
	for _, name := range []*string{&s.Name, &s.Agent, &s.Tool, &s.CallID, &s.Model, &s.Provider, &s.ResponseID} {
		if len(text.FirstChars(*name, fleet.MaxName)) < len(*name) {
			r.cut("A name was cut to %d characters.", fleet.MaxName)
		}
		*name = shortName(*name)
	}
	if s.Kind == trace.KindTool {
		s.Tool = cmp.Or(s.Tool, s.Name, "tool")
	}
	if r.malformed != "" {
		r.cut("Its usage was left out: %s.", r.malformed)
		r.reject(r.malformed)
		s.Usage = fleet.Usage{}
	}
	r.keepAttributes()
	s.Content = r.finishedContent()
	r.Spans = append(r.Spans, *s)
}

// finishedContent is nil if there is none to keep.
func (r *record) finishedContent() *trace.Content {
	c := r.content
	if !r.keepContent || len(c.Input)+len(c.Output)+len(c.Arguments)+len(c.Result)+len(c.Attributes) == 0 {
		return nil
	}
	return &c
}

// keepAttributes sorts those that no dialect took into the safe ones and content.
func (r *record) keepAttributes() {
	for _, a := range r.attributes {
		switch {
		case a.taken:
		case r.isSafe(a):
			r.addAttribute(&r.span.Attributes, a.key, textOf(a.value), maxSafeValue)
		case r.keepContent:
			r.addAttribute(&r.content.Attributes, a.key, textOf(a.value), maxContent)
		}
	}
}

func (r *record) addAttribute(to *[]trace.Attribute, key, value string, limit int) {
	if len(*to) == maxAttributes {
		r.cut("Attributes and events past the first %d were left out.", maxAttributes)
		return
	}
	*to = append(*to, trace.Attribute{Key: shortName(key), Value: r.bounded("An attribute", value, limit)})
}
