// Package dialect reads what frameworks and coding clients export over
// OpenTelemetry into Perch's own terms. Each dialect and each client is one file,
// and a line in a list here. What becomes of a span is left to package trace.
//
// While content is off, no prompt, reply or argument leaves this package: an
// attribute is kept only if it is known to hold none.
package dialect

import (
	"slices"
	"time"

	"perch/shared/fleet"
	"perch/shared/trace"
)

// dialects are asked in this order. GenAI comes last, as the others borrow its names.
var dialects = []dialect{vercel, openInference, openLLMetry, genAI}

// clients are the coding clients that have telemetry of their own.
var clients = []client{claudeCode, codex, geminiCLI, copilot, opencode}

// dialect is one set of conventions for spans.
type dialect struct {
	name string
	// speaks reports whether a span follows them.
	speaks func(*record) bool
	// read fills in the span.
	read func(*record) verdict
}

// client is a coding client. A signal that has no function here is left out
// without notice, as the client sends it whether or not it is wanted.
type client struct {
	// name is the client as a run shows it, and the agent of a session that has no hooks.
	name string
	// sent recognises the client's spans, events and metrics.
	sent func(*record) bool
	// sessionKeys are the attributes that may hold the id by which its hooks know a session.
	sessionKeys []string

	readSpan func(*record) verdict
	// readEvent makes a span of a log record, or adds a Count or a Supplement.
	readEvent   func(*record) verdict
	readCounter func(*reader, counter)
	// advice, if there is any, makes a signal that has no function Unread.
	advice string
}

func clientOf(r *record) *client {
	for i := range clients {
		if clients[i].sent(r) {
			return &clients[i]
		}
	}
	return nil
}

// verdict is whether a record is kept as a span.
type verdict bool

const (
	keep verdict = true
	skip verdict = false
)

// Batch is all that one export says.
type Batch struct {
	// Spans has spans of every kind, whether or not their trace is an agent's.
	Spans       []trace.Span
	Supplements []trace.Supplement
	Counts      []Count
	// Subagents has the sessions that are known to be subagents', which some clients give ids of their own.
	Subagents map[string]Subagent

	// Rejected counts the records that were malformed, and Reason is the first one's fault.
	Rejected int
	Reason   string
	// Understood names the services that sent records of a known dialect or client, even if none was needed.
	Understood []string
	// Unread has, by service, the records that Perch has no use for, apart from those in Spans.
	Unread []trace.Unread
}

// Subagent is a session that another has started.
type Subagent struct {
	Parent string
	Source trace.Source
}

// Count is usage that a coding client tells outside any span.
type Count struct {
	Source  trace.Source
	Session string
	// ID is the same when the count is sent again. That of a cumulative count names its series.
	ID string
	// Cumulative says that Usage is the series' total so far.
	Cumulative bool
	At         time.Time
	Model      string
	// Usage is zero in a count that only announces that its Meter's figures will follow.
	Usage fleet.Usage
	// Meter, HiddenFromHooks and Priced are those of a fleet.Report.
	Meter           string
	HiddenFromHooks bool
	Priced          bool
}

// maxServices bounds those that a Batch names as Understood, and as Unread, where the last stands for the rest.
const maxServices = 20

// reader reads one export.
type reader struct {
	Batch
	keepContent bool
	// partsLeft is how many more parts of messages the export may have.
	partsLeft int
	// current is reused for each record.
	current *record
}

func newReader(keepContent bool) *reader {
	return &reader{keepContent: keepContent, partsLeft: maxParts, current: &record{}}
}

func (e *reader) reject(reason string) {
	e.Rejected++
	if e.Reason == "" {
		e.Reason = reason
	}
}

func (e *reader) understand(from *resource) {
	if len(e.Understood) < maxServices && !slices.Contains(e.Understood, from.source.Service) {
		e.Understood = append(e.Understood, from.source.Service)
	}
}

// leaveUnread notes records that Perch has no use for. name is that of one of them, or "".
func (e *reader) leaveUnread(from *resource, name string, count int, advice string) {
	i := slices.IndexFunc(e.Unread, func(u trace.Unread) bool { return u.Service == from.source.Service })
	if i < 0 && len(e.Unread) < maxServices {
		e.Unread = append(e.Unread, trace.Unread{Service: from.source.Service, Example: shortName(name), Advice: advice})
	}
	if i < 0 {
		i = len(e.Unread) - 1
	}
	e.Unread[i].Count += count
}

// leaveOut passes over records of a signal that Perch does not read from this client.
func (e *reader) leaveOut(c *client, from *resource, name string, count int) {
	if c.advice == "" {
		e.understand(from)
		return
	}
	e.leaveUnread(from, name, count, c.advice)
}
