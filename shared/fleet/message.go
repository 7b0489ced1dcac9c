package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

// A message is an event of its run, and the run lists the ids of those that
// wait. A report has read the run already, so with none waiting it reads no more.
// Messages that still wait when the run ends are never delivered.

// MessageStatus is what has become of a message.
type MessageStatus string

// The statuses of a message.
const (
	MessageWaiting     MessageStatus = "waiting"
	MessageDelivered   MessageStatus = "delivered"
	MessageUndelivered MessageStatus = "undelivered" // the run ended first
)

// Message is text that a person sends to a run.
type Message struct {
	AgentID string
	// RunID may be empty if the sender manages just one live run of the agent.
	RunID string
	Text  string
}

// MessageStatus is that of an event of KindMessage. It is empty for any other,
// and for one that was read apart from its run and is not delivered.
func (e Event) MessageStatus() MessageStatus {
	if !e.DeliveredAt.IsZero() {
		return MessageDelivered
	}
	return e.StatusUntilDelivered
}

// withStatusIn returns the event with what its run tells of its delivery.
func (e Event) withStatusIn(run Run) Event {
	switch {
	case e.Kind != KindMessage:
	case slices.Contains(run.Messages, e.ID):
		e.StatusUntilDelivered = MessageWaiting
	default:
		e.StatusUntilDelivered = MessageUndelivered
	}
	return e
}

// TakesMessagesFrom reports whether a principal can send the run a message now.
func (r Run) TakesMessagesFrom(by access.Principal) bool {
	return r.Live() && by.Can(access.Act) && r.ManagedBy(by)
}

// SendMessage leaves a message for a live run, and returns its event.
func (s *Service) SendMessage(ctx context.Context, by access.Principal, m Message) (Event, error) {
	m.Text = strings.TrimSpace(m.Text)
	if m.Text == "" {
		return Event{}, fault.Invalid("text", "text is required")
	}
	if err := fault.First(by.Require(access.Act), fault.MaxBytes("text", m.Text, vocab.MaxMessage)); err != nil {
		return Event{}, err
	}
	agent, runs, err := s.addressed(ctx, by.Workspace, m.AgentID, m.RunID)
	if err != nil {
		return Event{}, err
	}
	if m.RunID == "" {
		runs = slices.DeleteFunc(runs, func(run Run) bool { return !run.TakesMessagesFrom(by) })
	}
	if len(runs) != 1 {
		return Event{}, fault.Invalid("run_id", "run_id is required: the agent has %d live runs that you can send a message to", len(runs))
	}

	var sent Event
	err = s.update(ctx, agent.Agent, runs[0].ID, func(e *edit) error {
		if !e.run.ManagedBy(by) {
			return e.run.errNotYours()
		}
		e.ops = append(e.ops, by.Audit(e.now, "sent a message to", agent.auditSubject(e.run.ID)))
		sent, err = e.addMessage(by.Name, m.Text)
		return err
	})
	if err != nil {
		return Event{}, fmt.Errorf("send message: %w", err)
	}
	return sent, nil
}

// PassOn leaves a run what a person has said to it in another way, as a message from them.
func (s *Service) PassOn(ctx context.Context, workspace string, to RunRef, author, said string) error {
	agent, err := s.Profile(ctx, workspace, to.AgentID)
	if err != nil {
		return err
	}
	return s.update(ctx, agent, to.RunID, func(e *edit) error {
		_, err := e.addMessage(author, text.Bytes(said, vocab.MaxMessage))
		return err
	})
}

func (e *edit) addMessage(author, said string) (Event, error) {
	run := &e.run
	switch {
	case !run.Live():
		return Event{}, fault.Conflict("The run '%s' has ended, so it would never get the message", run.ID)
	case len(run.Messages) >= vocab.MaxWaitingMessages:
		return Event{}, fault.Conflict("The run '%s' has %d messages waiting, which is the limit. It gets them when it next reports", run.ID, len(run.Messages))
	}
	sent := e.record(Event{Kind: KindMessage, Author: author, Message: redact.Text(said), PrivateTo: run.Owner.ID}, e.arrival())
	run.Messages = append(run.Messages, sent.ID)
	return sent.withStatusIn(*run), nil
}

// givesMessagesTo reports whether a credential may have the run's messages.
func (r Run) givesMessagesTo(by access.Principal) bool {
	return by.Can(access.Report) && r.takesReportsFrom(by)
}

// PeekMessages is Signal with the messages that wait for the run. They go on
// waiting until a report names them as shown.
func (s *Service) PeekMessages(ctx context.Context, by access.Principal, t Target) (Receipt, error) {
	receipt, err := s.Signal(ctx, by, t)
	if err != nil {
		return Receipt{}, err
	}
	receipt.Messages, err = s.readMessages(ctx, ref{by.Workspace, receipt.AgentID}, receipt.RunID, receipt.Waiting)
	return receipt, err
}

// storedMessage is a message with the item that it was read from.
type storedMessage struct {
	Event
	item table.Item
}

// loadMessages leaves out an id that is of no message to this run, or of one that retention has deleted.
func (s *Service) loadMessages(ctx context.Context, agent ref, runID string, ids []string) ([]storedMessage, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	var keys []table.Key
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		keys = append(keys, agent.eventKey(KindMessage, id))
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read messages: %w", err)
	}
	var messages []storedMessage
	for _, it := range items {
		event, err := table.Decode[Event](it)
		if err != nil {
			return nil, err
		}
		if it.Exists() && event.RunID == runID {
			messages = append(messages, storedMessage{Event: event, item: it})
		}
	}
	return messages, nil
}

// readMessages is loadMessages for a caller that changes none.
func (s *Service) readMessages(ctx context.Context, agent ref, runID string, ids []string) ([]Event, error) {
	stored, err := s.loadMessages(ctx, agent, runID, ids)
	var events []Event
	for _, message := range stored {
		events = append(events, message.Event)
	}
	return events, err
}

// deliveredBy returns the ids of the messages that a report delivers: those that
// its sender has shown, and those that its receipt is to carry.
func (r Run) deliveredBy(report *Report) []string {
	switch {
	case report.author != "":
		return nil
	case report.TakesMessages && !report.End:
		return slices.Concat(report.ShownMessages, r.Messages)
	}
	return report.ShownMessages
}

// deliverMessages adds to an edit the deliveries that a report makes, and returns the messages for its receipt.
func (s *Service) deliverMessages(ctx context.Context, e *edit, r *Report) (taken []Event, err error) {
	ids := e.run.deliveredBy(r)
	messages, err := s.loadMessages(ctx, e.agent.ref(), e.run.ID, ids)
	if err != nil {
		return nil, err
	}
	for _, message := range messages {
		if !message.DeliveredAt.IsZero() {
			continue
		}
		if slices.Contains(r.ShownMessages, message.ID) {
			e.markDelivered(message, e.timeOf(r))
		} else {
			e.markDelivered(message, e.arrival())
			taken = append(taken, message.Event)
		}
	}
	e.run.Messages = slices.DeleteFunc(slices.Clone(e.run.Messages), func(id string) bool { return slices.Contains(ids, id) })
	return taken, nil
}

// markDelivered also moves the message to the front of the feed, by which pages know of a change.
func (e *edit) markDelivered(message storedMessage, at time.Time) {
	message.DeliveredAt = later(at, message.At)
	e.ops = append(e.ops, table.Overwrite(message.Event.item(e.agent.Workspace, message.item.A.SK, e.now)))
}

func checkShownMessages(ids []string) error {
	if len(ids) > vocab.MaxWaitingMessages {
		return fault.Invalid("shown_messages", "shown_messages may have at most %d ids", vocab.MaxWaitingMessages)
	}
	for _, id := range ids {
		if err := fault.MaxChars("shown_messages", id, MaxName); err != nil {
			return err
		}
	}
	return nil
}

// addMessageStatuses gives a status to each message among a run's events. Those
// come from an index, which may not have a delivery yet, so one that neither waits nor is delivered is read again.
func (s *Service) addMessageStatuses(ctx context.Context, agent ref, run Run, events []Event) error {
	for i, event := range events {
		events[i] = event.withStatusIn(run)
		if events[i].MessageStatus() != MessageUndelivered {
			continue
		}
		current, _, err := table.Load[Event](ctx, s.table, agent.eventKey(KindMessage, event.ID))
		if err != nil {
			return fmt.Errorf("read message: %w", err)
		}
		events[i].DeliveredAt = current.DeliveredAt
	}
	return nil
}
