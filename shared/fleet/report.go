package fleet

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/fleet/vocab"
)

// The limits on what a caller sends.
const (
	MaxName          = vocab.MaxName
	MaxText          = 128 << 10
	MaxMetadata      = 64 << 10
	MaxMetadataDepth = 32
	MaxExpectSeconds = 366 * 24 * 3600
	maxCount         = 1_000_000_000_000 // of tokens, milliseconds or dollars: sums stay far from overflow
)

// Report is anything that an agent says.
type Report struct {
	Target
	Kind Kind
	// At is when it happened, if that was before it was sent.
	At time.Time
	// SentAt, if given, is when it was sent, by the clock that gave At and FinishBy.
	SentAt time.Time
	// IdempotencyKey makes a repeat of this report, for this agent, count once.
	IdempotencyKey string

	State      State
	WaitReason WaitReason
	Message    string
	Severity   Severity // empty means SeverityError
	StackTrace string
	Call       ToolCall // an empty Status means CallSuccess
	Metadata   json.RawMessage
	Model      string
	Usage      Usage
	// PrivateTo, unless empty, is the id of the one person who may read Call's input and output, beside admins.
	PrivateTo string
	// Provider is who served Model, if that is known. Only the estimate uses it.
	Provider string
	// Priced keeps Perch from estimating Usage: the sender has done so, or tells the cost in another report.
	Priced bool
	// Meter names the way in which Usage was measured, where a run may be measured
	// in several. Only the first meter that gives a run usage counts for it.
	// Usage with no meter always counts. A tool call that has a meter and is not
	// Enforced is one that telemetry tells of, and that a hook may tell of too.
	Meter string
	// ClaimsMeter makes Meter the one that counts, unless one does, though there is no usage yet.
	ClaimsMeter bool
	// HiddenFromHooks marks usage that hooks cannot see. It also counts where theirs is the meter.
	HiddenFromHooks bool
	// Origin replaces the run's, in the fields that it gives.
	Origin Origin

	// ExpectSeconds and FinishBy, if given, hold for the rest of the run.
	ExpectSeconds *int
	FinishBy      time.Time
	// Interactive, if given, says whether a person is at the run. Otherwise one
	// is taken to be if the run begins with a tool call or usage.
	Interactive *bool
	// Enforced says that the sender can make the run stop.
	Enforced bool
	// Resume says that a person typed a prompt. That can lift an earlier stop; see promptLifts.
	Resume bool
	// Background says that a tool call ran beside a wait, and so does not end it.
	Background bool
	// End says that the run's process or session is over, whatever its state.
	End bool
	// TakesMessages says that a model will read the receipt, which is therefore to deliver the run's messages.
	TakesMessages bool
	// ShownMessages has the ids of messages that the sender peeked at, and has since shown to the model.
	ShownMessages []string

	// author names who set a status by hand, which is audited.
	author string
	// question is the question that the report opens, if it has an ID.
	question OpenQuestion
	// observed is set on the reports of an Observation.
	observed bool
	// sendersAt is At as it was given, if SentAt has shifted it.
	sendersAt time.Time
	// arrived is when Perch received the report.
	arrived time.Time
}

// Receipt is the answer to a report.
type Receipt struct {
	AgentID string `json:"agent_id"`
	// RunID is empty if a Signal found no run.
	RunID   string `json:"run_id"`
	EventID string `json:"event_id,omitempty"`
	// StopRequested is set while a stop request awaits an answer, and on the
	// report that answers it.
	StopRequested bool `json:"-"`
	// Stop is the run's latest stop request. While it is InForce, the run's tool
	// calls are to be refused.
	Stop StopRequest `json:"-"`
	// PromptLifts says that a new prompt from this sender would lift that stop,
	// and StopOutstanding is the run's method of that name.
	PromptLifts, StopOutstanding bool `json:"-"`
	// Messages are for the model. Waiting has the ids of those that are not delivered yet.
	Messages []Event  `json:"-"`
	Waiting  []string `json:"-"`
	// KnownFix is what fixed the reported error before, if anyone has said.
	KnownFix string `json:"-"`
	// fingerprint is that of the reported error, if it has been computed.
	fingerprint string
}

// withSignalOf adds what the run has to tell its sender: its stop, and which messages wait.
func (r Receipt) withSignalOf(run Run, by access.Principal, now time.Time) Receipt {
	r.Stop, r.PromptLifts, r.StopOutstanding = run.Stop, run.promptLifts(by), run.StopOutstanding(now)
	if run.Live() && run.givesMessagesTo(by) {
		r.Waiting = run.Messages
	}
	return r
}

// prepare checks a report, fills in its defaults and redacts it.
func (r *Report) prepare() error {
	r.AgentName, r.Call.Name = strings.TrimSpace(r.AgentName), strings.TrimSpace(r.Call.Name)
	r.Severity, r.Call.Status = cmp.Or(r.Severity, SeverityError), cmp.Or(r.Call.Status, CallSuccess)
	r.Origin = r.Origin.redacted() // first, as a token can make a remote's URL too long
	err := fault.First(
		fault.OneOf("kind", r.Kind, vocab.Kinds),
		r.validateKind(),
		r.validate(),
		fault.MaxChars("Idempotency-Key", r.IdempotencyKey, MaxName),
		fault.MaxChars("meter", r.Meter, MaxName),
		checkExpect(r.ExpectSeconds, 1),
		checkShownMessages(r.ShownMessages),
		checkTime("at", r.At),
		checkTime("finish_by", r.FinishBy),
		r.event().validate(),
		fault.MaxChars("provider", r.Provider, MaxName),
		fault.MaxChars("client", r.Origin.Client, MaxName),
		fault.MaxChars("host", r.Origin.Host, MaxName),
		fault.MaxChars("repository", r.Origin.Repository, MaxName),
		fault.MaxChars("branch", r.Origin.Branch, MaxName),
	)
	if err != nil {
		return err
	}
	r.Message, r.StackTrace = redact.Text(r.Message), redact.Text(r.StackTrace)
	r.Call, r.Metadata = r.Call.redacted(), cleanMetadata(r.Metadata)
	return nil
}

func (r *Report) validateKind() error {
	switch r.Kind {
	case KindStatus:
		if fault.OneOf("state", r.State, States) != nil {
			return fault.Invalid("state", "Invalid state '%.200s'. Valid states: %s", r.State, fault.Choices(States))
		}
		return fault.OneOf("wait_reason", cmp.Or(r.WaitReason, WaitTurn), vocab.WaitReasons)
	case KindError:
		if strings.TrimSpace(r.Message) == "" {
			return fault.Invalid("message", "Error message is required")
		}
		return fault.OneOf("severity", r.Severity, Severities)
	case KindToolCall:
		if r.Call.Name == "" {
			return fault.Invalid("tool_name", "tool_name is required")
		}
		return fault.OneOf("status", r.Call.Status, vocab.CallStatuses)
	}
	return nil
}

// event is the report as history, with only the fields of its kind.
func (r *Report) event() Event {
	e := Event{Kind: r.Kind, Author: r.author, Metadata: r.Metadata, Model: r.Model, Usage: r.Usage}
	switch r.Kind {
	case KindStatus:
		e.State, e.Message, e.QuestionID = r.State, r.Message, r.question.ID
		if r.State.Health() == Waiting {
			e.WaitReason = r.WaitReason
		}
	case KindError:
		e.Severity, e.Message, e.StackTrace = r.Severity, r.Message, r.StackTrace
	case KindToolCall:
		e.Call, e.PrivateTo = r.Call, r.PrivateTo
	case KindHeartbeat:
		if r.Usage != (Usage{}) {
			e.Kind = KindUsage
		}
	}
	return e
}

func (e Event) validate() error {
	return fault.First(
		fault.MaxBytes("message", e.Message, MaxText),
		fault.MaxBytes("stack_trace", e.StackTrace, MaxText),
		fault.MaxBytes("input_summary", valueOf(e.Call.Input), MaxText),
		fault.MaxBytes("output_summary", valueOf(e.Call.Output), MaxText),
		fault.MaxChars("tool_name", e.Call.Name, MaxName),
		fault.MaxChars("input_hash", e.Call.InputHash, MaxName),
		fault.MaxChars("span_id", e.Call.SpanID, MaxName),
		fault.MaxChars("parent_span_id", e.Call.ParentSpanID, MaxName),
		fault.MaxChars("model", e.Model, MaxName),
		checkCount("duration_ms", float64(valueOf(e.Call.DurationMS))),
		checkCount("input_tokens", float64(e.Usage.InputTokens)),
		checkCount("output_tokens", float64(e.Usage.OutputTokens)),
		checkCount("cache_read_tokens", float64(e.Usage.CacheReadTokens)),
		checkCount("cache_write_tokens", float64(e.Usage.CacheWriteTokens)),
		checkCount("cost_usd", e.Usage.CostUSD),
		checkMetadata(e.Metadata),
	)
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func (c ToolCall) redacted() ToolCall {
	c.Name = redact.Text(c.Name) // some agents give a whole command line
	if c.Input != nil {
		c.Input = new(redact.Text(*c.Input))
	}
	if c.Output != nil {
		c.Output = new(redact.Text(*c.Output))
	}
	return c
}

func checkCount(field string, n float64) error {
	if n < 0 || n > maxCount || math.IsNaN(n) {
		return fault.Invalid(field, "%s must be from 0 to %d", field, int64(maxCount))
	}
	return nil
}

func checkExpect(seconds *int, least int) error {
	if seconds != nil && (*seconds < least || *seconds > MaxExpectSeconds) {
		return fault.Invalid("expect_within_seconds", "expect_within_seconds must be from 1 to %d", MaxExpectSeconds)
	}
	return nil
}

func checkTime(field string, t time.Time) error {
	if !t.IsZero() && (t.UTC().Year() < 2000 || t.UTC().Year() > 2200) {
		return fault.Invalid(field, "%s must be a time between the years 2000 and 2200", field)
	}
	return nil
}

func checkMetadata(data json.RawMessage) error {
	if err := fault.MaxBytes("metadata", string(data), MaxMetadata); err != nil || len(data) == 0 {
		return err
	}
	if !json.Valid(data) {
		return fault.Invalid("metadata", "metadata is not valid JSON")
	}
	tokens := json.NewDecoder(strings.NewReader(string(data)))
	tokens.UseNumber()
	for depth := 0; ; {
		switch token, _ := tokens.Token(); token {
		case json.Delim('{'), json.Delim('['):
			depth++
			if depth > MaxMetadataDepth {
				return fault.Invalid("metadata", "metadata is nested too deeply; the limit is %d levels", MaxMetadataDepth)
			}
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if depth == 0 {
			return nil
		}
	}
}

func cleanMetadata(data json.RawMessage) json.RawMessage {
	if len(data) == 0 || string(data) == "null" {
		return nil
	}
	return redact.JSON(data)
}
