package fleet

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/base/text"
	"perch/shared/fleet/errorgroup"
	"perch/shared/store/table"
)

// Event is one entry of a run's history. Which fields it has depends on its Kind.
type Event struct {
	// ID is a UUIDv7 of At, so ids sort in the order that things happened.
	ID        string    `json:"id"`
	Kind      Kind      `json:"kind"`
	At        time.Time `json:"at"`
	AgentID   string    `json:"agent_id"`
	AgentName string    `json:"agent"`
	RunID     string    `json:"run_id"`
	// Author names the principal behind a stop, a cancellation, a message or a status set by hand.
	Author string `json:"author,omitempty"`

	State       State           `json:"state,omitempty"`
	WaitReason  WaitReason      `json:"wait,omitempty"`
	Message     string          `json:"message,omitempty"`
	Severity    Severity        `json:"severity,omitempty"`
	StackTrace  string          `json:"stack,omitempty"`
	Fingerprint string          `json:"fingerprint,omitempty"`
	Call        ToolCall        `json:"call,omitzero"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	// QuestionID is set on a status that opens or closes a question.
	QuestionID string `json:"question_id,omitempty"`
	// PrivateTo, unless empty, is the id of the person with whose own account the call was made, or whose run the message is for.
	PrivateTo string `json:"private_to,omitempty" hidden:"true"`
	// Model and Usage can ride on an event of any kind.
	Model string `json:"model,omitempty"`
	Usage Usage  `json:"usage,omitzero"`
	// Announced is set if the usage went into the outbox, as that of format 1 and of an import did not.
	Announced bool `json:"announced,omitempty" hidden:"true"`
	// DeliveredAt is when a message reached its run.
	DeliveredAt time.Time `json:"delivered,omitzero" hidden:"true"`

	// StatusUntilDelivered is a message's status until then, which only its run tells.
	StatusUntilDelivered MessageStatus `json:"-"`
}

// ToolCall is a finished call. Its event's time is when it ended.
type ToolCall struct {
	Name   string  `json:"name"`
	Input  *string `json:"input,omitempty"`
	Output *string `json:"output,omitempty"`
	// InputHash stands for an input that was not sent, or not sent whole.
	InputHash    string     `json:"input_hash,omitempty"`
	DurationMS   *int64     `json:"ms,omitempty"`
	Status       CallStatus `json:"status"`
	SpanID       string     `json:"span,omitempty"`
	ParentSpanID string     `json:"parent,omitempty"`
	// Refused is set on a call that was turned away because of a stop request,
	// which it thereby acknowledges.
	Refused bool `json:"refused,omitempty"`
}

// Withheld reports whether the call's input and output were left out for its reader.
func (e Event) Withheld() bool {
	return e.Kind == KindToolCall && e.PrivateTo != "" && e.Call.Input == nil
}

// seenBy leaves out what a private call sent and got, and the text of a message, unless the reader is its person or an admin.
func (e Event) seenBy(reader access.Principal) Event {
	if e.PrivateTo != "" && e.PrivateTo != reader.Owner.ID && !reader.Can(access.Manage) {
		e.Call.Input, e.Call.Output, e.Call.InputHash, e.Message = nil, nil, "", ""
	}
	return e
}

// IsError reports whether the event is an error report, or a status that tells of a new failure.
func (e Event) IsError() bool { return e.Fingerprint != "" }

// tellsOfError reports whether the event is an error report or a failing status, new or not.
func (e Event) tellsOfError() bool {
	return e.Kind == KindError || (e.Kind == KindStatus && e.State.Health() == Failed)
}

// ErrorSeverity is the severity of an error. A status has none of its own.
func (e Event) ErrorSeverity() Severity { return cmp.Or(e.Severity, SeverityError) }

// filedAs is the kind that the event is stored and listed with.
func (e Event) filedAs() Kind {
	if e.IsError() {
		return KindError
	}
	return e.Kind
}

func (e Event) item(workspace, timelineSK string, received time.Time) table.Item {
	return e.keys(workspace, timelineSK, received).With(e)
}

// keys places the event in its agent's history, its run's timeline, a feed
// and its error group.
func (e Event) keys(workspace, timelineSK string, received time.Time) table.Item {
	agent := ref{workspace, e.AgentID}
	it := table.Item{Key: agent.eventKey(e.filedAs(), e.ID), A: table.Key{PK: agent.runPK(e.RunID), SK: timelineSK}}
	// Feeds go by receipt, so that an event that comes late is still seen.
	arrival := table.Stamp(received) + e.ID
	switch e.filedAs() {
	case KindError:
		it.B = table.Key{PK: errorFeedPK(workspace), SK: arrival}
		it.C = table.Key{PK: errorgroup.Key(workspace, e.Fingerprint).PK, SK: e.ID}
	case KindMessage, KindStatus, KindToolCall:
		it.B = table.Key{PK: feedPK(workspace, table.Shard(e.ID, feedShards)), SK: arrival}
	}
	return it
}

// issued breaks ties between the ids that one instance makes in one instant.
var issued atomic.Uint32

func newID(at time.Time) string {
	fraction := uint64(at.Nanosecond()%1e6) << 12 / 1e6
	return uuid7(at, fraction<<30|uint64(issued.Add(1)&(1<<30-1)), rand.Uint32())
}

// uuid7 makes an id that sorts by millisecond, then by 42 bits of order.
func uuid7(at time.Time, order uint64, unique uint32) string {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], uint64(max(at.UnixMilli(), 0))<<16|0x7000|order>>30&0xfff)
	binary.BigEndian.PutUint64(id[8:], 1<<63|order&(1<<30-1)<<32|uint64(unique))
	return id.String()
}

// previewBytes is how much of a text is copied into runs and summaries.
const previewBytes = 1024

// Preview is the start of an event's message.
type Preview struct {
	// Text ends in an ellipsis if it is not all of the message.
	Text string `json:"text"`
	// Kind and EventID say where the whole message is, if Text is not it.
	Kind    Kind   `json:"kind,omitempty"`
	EventID string `json:"event,omitempty"`
	// At is kept only for errors, of which an agent shows the latest.
	At time.Time `json:"at,omitzero"`
}

// Cut reports whether the message is longer than the preview.
func (p Preview) Cut() bool { return p.EventID != "" }

func (e Event) preview() Preview {
	p := Preview{Text: text.Bytes(e.Message, previewBytes)}
	if len(e.Message) > previewBytes {
		p.Kind, p.EventID = e.filedAs(), e.ID
	}
	return p
}

func (e Event) errorPreview() Preview {
	p := e.preview()
	p.At = e.At
	return p
}
