package trace

import (
	"cmp"
	"hash/fnv"
	"strings"
	"time"

	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/trace/price"
)

// pointer is one entry of a trace's log. It says where some of the trace's spans
// are, and outlines them, so that neither counting nor drawing the tree opens a blob.
type pointer struct {
	// At is when the export arrived.
	At time.Time `json:"at"`
	location
	// Waiting is set while the trace is not known to be an agent's. Such a pointer
	// expires, and has no outlines. Sender is the owner of the credential that sent it,
	// and Bytes about the size of its spans.
	Waiting bool   `json:"waiting,omitempty"`
	Sender  string `json:"sender,omitempty"`
	Bytes   int    `json:"bytes,omitempty"`

	// Run is set on the first pointer that is not Waiting.
	Run         *runRef         `json:"run,omitempty"`
	Spans       []outline       `json:"spans,omitempty"`
	Supplements []supplementRef `json:"supplements,omitempty"`
	// More is set if the same export has more for the trace.
	More bool `json:"more,omitempty"`
	// Waited says that nothing followed a likely end, which therefore stands.
	Waited bool `json:"waited,omitempty"`
}

// runRef is the run that a trace belongs to. The first span of an agent decides it.
type runRef struct {
	AgentID string `json:"agent"`
	RunID   string `json:"id"`
	// Joined is set if the run is a wrapper's or a session's, which no span ends.
	Joined bool `json:"joined,omitempty"`
	// Session is set if it is a coding client's.
	Session bool `json:"session,omitempty"`
	// Lost is set if some waiting spans did not last until now.
	Lost bool `json:"lost,omitempty"`
	// Memo is set if the trace began under format 1.
	Memo *memo `json:"memo,omitempty"`
}

// supplementRef says that a pointer's blob has a supplement.
type supplementRef struct {
	ID      string `json:"id"`
	SpanID  string `json:"span"`
	Content bool   `json:"content,omitempty"`
}

const (
	// outlineText bounds a name and a failure in an outline.
	outlineText = 160
	// wildAfter is how long a span may be, and how far ahead its sender's clock.
	wildAfter = 366 * 24 * time.Hour
)

// outline is what the table knows of a span. Its JSON names are short, as there is one for each.
type outline struct {
	ID           string `json:"i"`
	ParentID     string `json:"p,omitempty"`
	RemoteParent bool   `json:"r,omitempty"`
	LocalParent  bool   `json:"l,omitempty"`
	Kind         Kind   `json:"k"`
	Name         string `json:"n,omitempty"`
	Service      string `json:"v,omitempty"`
	// Start is a Unix microsecond, and Length counts microseconds. WildTimes is
	// set if they stand in for times that are missing or cannot be true.
	Start     int64 `json:"s"`
	Length    int64 `json:"d,omitempty"`
	WildTimes bool  `json:"w,omitempty"`
	// Failure is empty unless the span failed.
	Failure       string `json:"f,omitempty"`
	OutcomeUntold bool   `json:"t,omitempty"`

	Model string `json:"m,omitempty"`
	Meter string `json:"e,omitempty"`
	// Request is a checksum of the id of the model's response, or of a coding client's tool call, or zero.
	Request   uint64 `json:"q,omitempty"`
	FromEvent bool   `json:"g,omitempty"`
	// Usage has the estimate for all of it, by the prices of its day.
	Usage      fleet.Usage `json:"u,omitzero"`
	HasContent bool        `json:"c,omitempty"`

	// Reported is set if format 1 has told the run of the span, and Ended if it ended the run with it.
	Reported bool `json:"x,omitempty"`
	Ended    bool `json:"z,omitempty"`
}

func outlineOf(span *cleanSpan, prices price.Book, arrived time.Time) outline {
	start, end, wild := plausibleTimes(span.Start, span.End, arrived)
	o := outline{
		ID: span.ID, ParentID: span.ParentID, RemoteParent: span.RemoteParent, LocalParent: span.LocalParent,
		Kind: span.Kind, Name: text.Bytes(span.Name, outlineText), Service: text.Bytes(span.Source.Service, outlineText),
		Start: start.UnixMicro(), Length: end.UnixMicro() - start.UnixMicro(), WildTimes: wild,
		Model: span.Model, Meter: span.Meter, HasContent: span.content != nil, OutcomeUntold: span.OutcomeUntold, FromEvent: span.FromEvent,
	}
	if span.Error != nil {
		o.Failure = text.Bytes(span.Error.cause(), outlineText)
	}
	o.Usage = prices.Estimate(price.Call{Model: span.Model, Provider: span.Provider, At: end, Usage: span.Usage})
	if span.ResponseID != "" || (span.CallID != "" && span.Session != "") {
		sum := fnv.New64a()
		_, _ = sum.Write([]byte(string(span.Kind) + span.ResponseID + span.CallID)) // it never fails
		o.Request = sum.Sum64()
	}
	return o
}

// plausibleTimes keeps what it can of a span's times, and reports whether it had to replace one.
func plausibleTimes(start, end, arrived time.Time) (from, to time.Time, wild bool) {
	plausible := func(t time.Time) bool { return t.Year() > 2000 && t.Before(arrived.Add(wildAfter)) }
	switch {
	case plausible(start) && plausible(end) && !end.Before(start) && end.Sub(start) < wildAfter:
		return start, end, false
	case plausible(end) && (!plausible(start) || end.After(start)):
		return end, end, true
	case plausible(start):
		return start, start, true
	}
	return arrived, arrived, true
}

func (o *outline) end() int64 { return o.Start + o.Length }

func (o *outline) failed() bool { return o.Failure != "" }

// ofAgent reports whether the span is part of an agent's work, and so makes its trace a run.
func (o *outline) ofAgent() bool { return o.Kind != KindOther }

// size is about the bytes that the outline takes once packed, at most.
func (o *outline) size() int {
	const fixed = 100
	return fixed + len(o.Name) + len(o.Service) + len(o.Failure) + len(o.Model) + len(o.Meter)
}

// cause is the error in one text, as "ValueError: no such order".
func (e *Error) cause() string {
	if e.Type == "" || e.Message == "" || strings.HasPrefix(e.Message, e.Type) {
		return cmp.Or(e.Message, e.Type, "failed")
	}
	return e.Type + ": " + e.Message
}

func timeOf(unixMicro int64) time.Time { return time.UnixMicro(unixMicro).UTC() }
