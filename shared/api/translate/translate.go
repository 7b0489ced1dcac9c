// Package translate converts between the domains' types and those of v1, once
// for MCP and REST.
package translate

import (
	"cmp"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/knowledge"
)

// Report translates a report that came with what its request says of the sender.
func Report(r v1.Report, from fleet.Sender) fleet.Report {
	return fleet.Report{
		Target: from.Target(fleet.Target{AgentID: r.AgentID, AgentName: r.Agent, RunID: r.RunID}),
		Kind:   r.Kind, At: r.At, SentAt: from.SentAt, Origin: fleet.Origin(r.Origin), IdempotencyKey: r.IdempotencyKey,
		State: r.State, WaitReason: r.WaitReason, Message: r.Message, Severity: r.Severity, StackTrace: r.StackTrace,
		Call: fleet.ToolCall(r.ToolCall), Metadata: r.Metadata, Model: cmp.Or(r.Usage.Model, r.Model), Provider: r.Usage.Provider, Usage: Counts(r.Usage),
		ExpectSeconds: r.ExpectSeconds, FinishBy: r.FinishBy, Meter: r.Meter,
		Interactive: r.Interactive, Enforced: r.Enforced, Resume: r.Resume, Background: r.Background, End: r.End,
		TakesMessages: !r.LeaveMessages && !r.Enforced, ShownMessages: r.ShownMessages,
	}
}

// SentAt reads the header X-Perch-Sent-At, which may be empty.
func SentAt(header string) (time.Time, error) {
	if header == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, header)
	if err != nil {
		return time.Time{}, fault.Invalid(v1.SentAtHeader, "%s must be a time in RFC 3339, such as 2027-01-04T09:30:00.250Z", v1.SentAtHeader)
	}
	return at, nil
}

// Receipt translates a receipt.
func Receipt(r fleet.Receipt) v1.Receipt {
	return v1.Receipt{Status: "ok", ID: r.EventID, AgentID: r.AgentID, KnownFix: r.KnownFix, Signal: Signal(r)}
}

// Agent translates an agent.
func Agent(a fleet.AgentView) v1.Agent {
	out := v1.Agent{
		ID: a.ID, Name: a.Name, Description: a.Description, CurrentState: a.State,
		RegisteredAt: v1.TimestampOf(a.RegisteredAt), LastUpdateAt: v1.OptionalTimestamp(a.LastSeen),
		Health: a.Health, RunID: v1.Optional(a.Run.ID), HealthRunID: v1.Optional(a.Lead.ID),
		LiveRuns: a.LiveRuns, AttentionRuns: a.AttentionRuns, NextRunAt: a.NextRun,
		ExpectWithinSeconds: a.ExpectSeconds, Schedule: a.Schedule.Cron, Timezone: a.Schedule.Timezone, GraceSeconds: a.Schedule.GraceSeconds,
	}
	// The texts are copied, as a pointer into the view would move all of it to the heap.
	if !a.LastSeen.IsZero() {
		out.LastMessage = new(a.Message.Text)
	}
	if !a.LastError.At.IsZero() {
		out.LastErrorMessage = new(a.LastError.Text)
	}
	return out
}

// Run translates a run.
func Run(r fleet.RunView) v1.Run {
	return v1.Run{
		RunID: r.ID, AgentID: r.AgentID, AgentName: r.AgentName, Owner: r.Owner.Email, Origin: v1.Origin(r.Origin),
		Attention: r.Attention, Outcome: r.Outcome(), Failure: r.Failure().Text,
		State: r.State, Health: r.Health, LastMessage: r.Message.Text,
		StartedAt: r.StartedAt, LastSeenAt: r.LastSeen, EndedAt: v1.Optional(r.EndedAt), WaitReason: r.WaitReason,
		Interactive: r.Interactive, Enforced: r.Enforced, StopStatus: r.Stop.Status, Usage: Usage(r.Usage), UnpricedTokens: r.Usage.UnpricedTokens,
	}
}

// Activity translates an event.
func Activity(e fleet.Event) v1.Activity {
	a := v1.Activity{ID: e.ID, EventType: e.Kind, Message: e.Message, CreatedAt: v1.TimestampOf(e.At), At: e.At, RunID: e.RunID, Author: e.Author, Metadata: e.Metadata, Usage: Usage(e.Usage)}
	a.Usage.Model, a.UnpricedTokens = e.Model, e.Usage.UnpricedTokens
	switch e.Kind {
	case fleet.KindStatus:
		a.Severity = string(e.State)
	case fleet.KindError:
		a.Severity = string(e.Severity)
	case fleet.KindMessage:
		a.Severity, a.DeliveredAt = string(e.MessageStatus()), e.DeliveredAt
	case fleet.KindToolCall:
		a.Severity, a.Message = string(e.Call.Status), e.Call.Name
		if e.Call.Input != nil {
			a.Message += " — " + *e.Call.Input
		}
	}
	return a
}

// Signal translates a receipt's stop signal.
func Signal(r fleet.Receipt) v1.Signal {
	s := v1.Signal{RunID: r.RunID, StopRequested: r.StopRequested, StopInForce: r.Stop.InForce()}
	if s.StopInForce {
		s.Reason, s.RequestedAt = r.Stop.Reason, v1.TimestampOf(r.Stop.CreatedAt)
		s.StopID, s.StoppedBy = r.Stop.ID, r.Stop.Requester()
		s.PromptLifts, s.StopOutstanding = r.PromptLifts, r.StopOutstanding
	}
	s.MessagesWaiting = len(r.Waiting)
	for _, message := range r.Messages {
		s.Messages = append(s.Messages, Message(message))
	}
	return s
}

// Message translates the event of a message.
func Message(e fleet.Event) v1.Message {
	return v1.Message{ID: e.ID, From: e.Author, Text: e.Message, SentAt: e.At}
}

// Source translates a document's description.
func Source(s knowledge.Source) v1.Source {
	return v1.Source{
		Type: s.Type, Name: s.Name, Chunks: s.Chunks, LastUpdated: v1.TimestampOf(s.UpdatedAt),
		Pending: s.Pending, Bytes: s.Bytes, SHA256: s.SHA256, Origin: s.Origin, UpdatedBy: s.UpdatedBy,
		Project: s.Project, Path: s.Path, Format: s.Format, Parts: s.Parts, Extractor: s.ExtractorVersion, Notice: s.Notice,
	}
}
