package trace

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

// append writes a trace's next pointer, and with it all that this tells the run.
// After an error the log is of no further use.
func (s *Service) append(ctx context.Context, by access.Principal, p *pointer, t *telling) error {
	claim := table.Put(table.Item{Key: t.pointerKey(t.next), Data: table.Pack(p)})
	told := t.apply(p)
	t.last, t.reader = table.Item{Key: claim.Item.Key, Version: claim.Item.Version}, s.newReader()

	o, err := t.observation(ctx, told)
	if err != nil {
		return err
	}
	o.Claim = claim
	if p.Run != nil {
		o.With = append(o.With, table.Overwrite(t.listing(*p.Run, p.At)))
	}
	if told.likelyEnd != nil {
		later, err := t.endLater(ctx, by, told.likelyEnd, p.At)
		if err != nil {
			return err
		}
		o.With = append(o.With, later)
	}
	err = s.fleet.Observe(ctx, by, o)
	if fault.Is(err, fault.KindNotFound) { // the agent was deleted just now
		return table.ErrConflict
	}
	return err
}

// telling turns a pointer's news into reports.
type telling struct {
	*log
	// spans are those that the pointer outlines.
	spans []cleanSpan
	// endError, unless nil, is the error of a likely end that has come to stand.
	endError *Error
	reader   *reader
}

// inProgress is the status message of a trace's run until it ends.
const inProgress = "Trace in progress"

func (t *telling) observation(ctx context.Context, told news) (fleet.Observation, error) {
	o := fleet.Observation{AgentID: t.run.AgentID, RunID: t.run.RunID}
	o.First = fleet.Report{Kind: fleet.KindHeartbeat, Interactive: new(t.run.Session)}
	if told.start != 0 {
		o.First.At = timeOf(told.start)
	}
	if !t.run.Joined {
		o.First.Kind, o.First.State, o.First.Message = fleet.KindStatus, fleet.Running, inProgress
		o.Start, o.FormerStart = o.First.At, timeOf(told.formerStart)
	}
	if lead := (&batch{spans: t.spans}).lead(); lead != nil {
		o.First.Origin = lead.Source.Origin
	}

	if told.reopened != nil {
		o.Reports = append(o.Reports, fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, Message: inProgress, At: told.reopened.endTime()})
	}
	// Any span shows that the run is alive, whatever its time. A session's may come while it waits for its person.
	if !t.run.Session && len(t.spans) > 0 {
		o.Reports = append(o.Reports, fleet.Report{Kind: fleet.KindHeartbeat})
	}
	steps, err := t.steps(ctx, told)
	if err != nil {
		return o, err
	}
	o.Reports = append(o.Reports, steps...)
	for _, p := range told.postings {
		o.Reports = append(o.Reports, fleet.Report{Kind: fleet.KindUsage, At: timeOf(p.at), Model: p.model, Meter: p.meter, Usage: p.usage})
	}
	if told.ended == nil || told.ended.Ended {
		return o, nil
	}
	end := fleet.Report{Kind: fleet.KindStatus, State: fleet.Completed, Message: told.ended.Name, At: told.ended.endTime()}
	if cause := told.ended.cause(); cause != nil {
		end, err = t.failure(ctx, cause)
		end.Severity, end.End, end.At = fleet.SeverityError, true, told.ended.endTime()
	}
	o.Reports = append(o.Reports, end)
	return o, err
}

// steps returns the tool calls and the warnings, in the order that they ended.
func (t *telling) steps(ctx context.Context, told news) ([]fleet.Report, error) {
	var reports []fleet.Report
	for i := range t.spans {
		span, n := &t.spans[i], t.graph.span(t.spans[i].ID)
		if n.Reported {
			continue
		}
		var failure fleet.Report
		if t.warnsOf(n) || (n.failed() && n.Kind == KindTool) {
			var err error
			failure, err = t.failure(ctx, n)
			if err != nil {
				return nil, err
			}
		}
		if n.Kind == KindTool && strings.Contains(failure.Message, vocab.HeldNotice) {
			continue // the gateway records the call once it runs or is refused
		}
		if n.Kind == KindTool {
			call := n.call(cmp.Or(span.Tool, n.Name), failure.Message)
			call.Call.InputHash = span.InputHash
			reports = append(reports, call)
		}
		if t.warnsOf(n) {
			reports = append(reports, failure)
		}
	}
	for _, n := range told.subagents {
		var output string
		if cause := n.cause(); cause != nil {
			output = cause.Name + ": " + cause.Failure
		}
		// A coding client tells of its subagents as the tool calls that they are.
		if !n.Reported && !t.run.Session {
			reports = append(reports, n.call(n.Name, output))
		}
	}
	slices.SortStableFunc(reports, func(a, b fleet.Report) int { return a.At.Compare(b.At) })
	return reports, nil
}

// warnsOf reports whether a span's failure is a warning: the agent may yet recover from it. The
// spans around it mostly fail with the same error, which is told once more if it ends the run.
func (t *telling) warnsOf(n *node) bool {
	switch {
	case !n.failed() || !n.ofAgent():
		return false
	case t.run.Session: // where failing commands are part of the work
		return n.Kind == KindModel
	case n.ParentID == "":
		return t.run.Joined
	}
	return n.Kind == KindTool || n.Kind == KindModel
}

// call is the span as a tool call. output is empty unless it failed.
func (n *node) call(name, output string) fleet.Report {
	call := fleet.ToolCall{Name: cmp.Or(strings.TrimSpace(name), string(n.Kind)), SpanID: n.ID, ParentSpanID: n.ParentID}
	if !n.WildTimes {
		call.DurationMS = new(n.Length / time.Millisecond.Microseconds())
	}
	if output != "" {
		call.Status, call.Output = fleet.CallError, new(text.Bytes(output, maxCallOutput))
	}
	return fleet.Report{Kind: fleet.KindToolCall, At: n.endTime(), Call: call, Meter: n.Meter}
}

// The whole of an error is in its span. These keep many errors within one write.
const (
	maxCallOutput = 1 << 10
	maxMessage    = 16 << 10
	maxStackTrace = 96 << 10
)

// failure returns a failed span's error, as a warning.
func (t *telling) failure(ctx context.Context, n *node) (fleet.Report, error) {
	failed, err := t.errorOf(ctx, n)
	if err != nil {
		return fleet.Report{}, err
	}
	return fleet.Report{
		Kind: fleet.KindError, Severity: fleet.SeverityWarning, At: n.endTime(),
		Message: n.Name + ": " + failed.Message, StackTrace: failed.StackTrace,
	}, nil
}

// errorOf returns a failed span's error with its type in its message, shortened for a report.
func (t *telling) errorOf(ctx context.Context, n *node) (*Error, error) {
	if t.endError != nil {
		return t.endError, nil
	}
	var span Span
	var err error
	at := t.stored(n)
	i := slices.IndexFunc(t.spans, func(s cleanSpan) bool { return s.ID == n.ID })
	if i >= 0 && len(at.supplements) == 0 {
		span = t.spans[i].Span
	} else {
		span, err = t.reader.span(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	return &Error{Message: text.Bytes(span.Error.cause(), maxMessage), StackTrace: text.Bytes(span.Error.StackTrace, maxStackTrace)}, nil
}

// endTime is when the span ended, and no later than it arrived.
func (n *node) endTime() time.Time { return timeOf(n.end() - n.ahead()) }
