// Package trace keeps the spans of agents, and makes runs of them. It knows no
// dialect: the OTLP face turns what a sender exports into a Span.
package trace

import (
	"encoding/json"
	"time"

	"perch/shared/fleet"
)

// Kind is what a span did.
type Kind string

// The kinds of span.
const (
	// KindAgent is one execution of an agent, a subagent or a workflow.
	KindAgent Kind = "agent"
	// KindModel is one request to a model.
	KindModel Kind = "model"
	// KindTool is one tool call.
	KindTool Kind = "tool"
	// KindStep is any other part of an agent, such as a graph's node, a retrieval or a guardrail.
	KindStep Kind = "step"
	// KindOther is a span that no dialect knows, such as an HTTP request. A trace
	// that has no other kind is not an agent's.
	KindOther Kind = "other"
)

// Span is a span in Perch's own terms, which are the same for every dialect.
// Only its Content may hold a prompt, a reply or an argument. A dialect bounds
// its texts, and does not redact them.
type Span struct {
	// TraceID, ID and ParentID are in lower-case hex. A root has no ParentID.
	TraceID  string `json:"trace"`
	ID       string `json:"id"`
	ParentID string `json:"parent,omitempty"`
	// RemoteParent is set if the sender says that the parent is in another process. Not all SDKs say.
	RemoteParent bool `json:"remote,omitempty"`
	// LocalParent is set if the sender says that the parent is in the same process, so that its span is likely to follow.
	LocalParent bool `json:"local,omitempty"`

	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Dialect names the conventions by which the span was read. It is empty for KindOther.
	Dialect string `json:"dialect,omitempty"`
	// Start and End are by the sender's clock, and zero if it gave none.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`

	Source Source `json:"source,omitzero"`
	// Session is the id of a coding client's session, which its hooks use as the
	// run's id. All the traces of a session are one run, which no span ends. A
	// span without one belongs to the run of its trace.
	Session string `json:"session,omitempty"`

	// Agent is the agent's name, as far as the span tells it.
	Agent string `json:"agent,omitempty"`
	// Tool and CallID are those of a KindTool.
	Tool   string `json:"tool,omitempty"`
	CallID string `json:"call,omitempty"`
	// InputHash is equal for calls with equal arguments within a run, or empty.
	// It is given with content off too.
	InputHash string `json:"input_hash,omitempty"`

	Model    string `json:"model,omitempty"`
	Provider string `json:"provider,omitempty"`
	// ResponseID is the provider's id of a model's reply. Spans that share one tell of the same request.
	ResponseID string `json:"response,omitempty"`
	// Usage is what the span says, which may repeat what its children say. Its
	// input leaves out the cached tokens, and CostUSD is a cost that was told.
	Usage fleet.Usage `json:"usage,omitzero"`
	// Meter, if not empty, is the fleet.Report.Meter of this span's usage.
	Meter string `json:"meter,omitempty"`

	// Error is nil unless the span failed.
	Error *Error `json:"error,omitempty"`
	// OutcomeUntold is set if the sender ends this span as a success whatever
	// happens in it. It has failed if the last of its children to end has.
	OutcomeUntold bool `json:"untold,omitempty"`
	// FromEvent is set for a span that was made of a coding client's log record. The
	// client may also send a real span with the same ResponseID or CallID, which is the one to show.
	FromEvent bool `json:"from_event,omitempty"`
	// Attributes are those of the other attributes that are known to hold no content.
	Attributes []Attribute `json:"attributes,omitempty"`
	// Cuts say, each in a sentence for the reader, what was left out or shortened.
	Cuts []string `json:"cuts,omitempty"`

	// Content is nil while content is off, and for a span that has none.
	Content *Content `json:"content,omitempty"`
}

// Source is the process that sent a span.
type Source struct {
	// Service is the name that the sender gives its agent or itself, or empty if it has none.
	Service string `json:"service,omitempty"`
	// Wrapper is the run that `perch run` named to the process, or zero.
	Wrapper fleet.Target `json:"wrapper,omitzero"`
	Origin  fleet.Origin `json:"origin,omitzero"`
}

// Error is why a span failed. Any field may be empty.
type Error struct {
	Type       string `json:"type,omitempty"`
	Message    string `json:"message,omitempty"`
	StackTrace string `json:"stack,omitempty"`
}

// Attribute is an attribute with its value as text.
type Attribute struct {
	Key   string `json:"k"`
	Value string `json:"v"`
}

// Content is what is stored only while an admin has content turned on.
type Content struct {
	// Input is the conversation that a model or an agent was given, with the
	// system's instructions first. Output is its reply.
	Input  []Message `json:"input,omitempty"`
	Output []Message `json:"output,omitempty"`
	// Arguments and Result are those of a tool, or of a step that has no
	// conversation. Each is valid JSON: plain text is a JSON string.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	// Attributes are the attributes and events that are not known to be free of content.
	Attributes []Attribute `json:"attributes,omitempty"`
}

// Message is one turn of a conversation.
type Message struct {
	// Role is system, user, assistant or tool, or else what the sender called it.
	Role  string `json:"role"`
	Parts []Part `json:"parts,omitempty"`
}

// PartType is what a part of a message holds.
type PartType string

// The types of part.
const (
	PartText       PartType = "text"
	PartReasoning  PartType = "reasoning"
	PartToolCall   PartType = "tool_call"
	PartToolResult PartType = "tool_result"
	// PartOther is an image, a file or anything else, which Text names.
	PartOther PartType = "other"
)

// Part is a piece of a message.
type Part struct {
	Type PartType `json:"type"`
	Text string   `json:"text,omitempty"`
	// Tool and CallID are those of a call or a result, as far as the sender tells them.
	Tool   string `json:"tool,omitempty"`
	CallID string `json:"call,omitempty"`
	// JSON is a call's arguments or its result. It is valid JSON: plain text is a JSON string.
	JSON json.RawMessage `json:"json,omitempty"`
}

// Supplement is what a log record adds to a span, which may arrive before or after it.
type Supplement struct {
	TraceID string `json:"trace"`
	SpanID  string `json:"span"`
	// Session and Source are as in a Span, and lead to the same run.
	Session string `json:"session,omitempty"`
	Source  Source `json:"source,omitzero"`
	// ID is the same when the record is sent again.
	ID string `json:"id"`
	// At and then Index, the record's place in its export, order a span's supplements.
	At    time.Time `json:"at,omitzero"`
	Index int       `json:"index,omitempty"`
	// Content has messages, which count where the span has no Input, or no Output, of its own.
	Content *Content `json:"content,omitempty"`
	// Error fills the gaps in the error of a span that failed.
	Error *Error   `json:"error,omitempty"`
	Cuts  []string `json:"cuts,omitempty"`
}
