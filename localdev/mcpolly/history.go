package mcpolly

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"perch/shared/api/rest"
	"perch/shared/base/text"
	"perch/shared/base/urlpath"
	"perch/shared/fleet"
)

// The size at which events are sent.
const batchEvents, batchBytes = 500, 512 << 10

var eventTables = []string{"status_updates", "errors", "tool_calls"}

func (im *importer) agents(ctx context.Context) error {
	return im.db.each("agents", "ORDER BY rowid", func(r row) error {
		im.advance(1)
		what := fmt.Sprintf("agent %.60q", r.text("name"))
		registered, err := r.time("registered_at")
		seen, seenErr := r.time("last_update_at")
		agent := fleet.ImportedAgent{
			Agent: fleet.Agent{ID: r.text("id"), Name: r.text("name"), Description: im.text(r, what, "description"), Metadata: im.metadata(r, what), RegisteredAt: registered},
			State: fleet.State(r.text("current_state")), Message: im.text(r, what, "last_message"), LastError: im.text(r, what, "last_error_message"), LastSeen: seen,
		}
		if err = errors.Join(err, seenErr); err == nil {
			err = im.send(ctx, &im.Agents, "/agents", 1, agent)
		}
		if err != nil {
			return errors.Join(im.skipRow(&im.Agents, what+", with its history", err), im.skipHistory(agent.ID))
		}
		return im.history(ctx, agent.ID)
	})
}

// skipHistory counts the events of an agent that was not taken.
func (im *importer) skipHistory(agentID string) error {
	for _, table := range eventTables {
		n, err := im.db.count(table, "WHERE agent_id = ?", agentID)
		if err != nil {
			return err
		}
		im.Events.Refused += int(n)
	}
	return nil
}

// history sends an agent's events. A row's rowid keeps the order of those that share a second.
func (im *importer) history(ctx context.Context, agentID string) error {
	var batch rest.ImportedHistory
	size := 0
	flush := func() error {
		n := len(batch.Events)
		if n == 0 {
			return nil
		}
		err := im.send(ctx, &im.Events, "/agents/"+urlpath.Segment(agentID)+"/events", n, batch)
		batch.Events, size = batch.Events[:0], 0
		im.advance(n)
		return err
	}
	for _, table := range eventTables {
		err := im.db.each(table, "WHERE agent_id = ? ORDER BY rowid", func(r row) error {
			what := table + " row " + r.text("id")
			event, err := im.event(table, what, r)
			if err != nil {
				return im.skipRow(&im.Events, what, err)
			}
			batch.Events = append(batch.Events, event)
			size += len(event.Message) + len(event.StackTrace) + len(event.Metadata) + length(event.Call.Input) + length(event.Call.Output)
			if len(batch.Events) == batchEvents || size > batchBytes {
				return flush()
			}
			return nil
		}, agentID)
		if err != nil {
			return err
		}
	}
	return flush()
}

func length(text *string) int { return len(*cmp.Or(text, new(""))) }

func (im *importer) event(table, what string, r row) (fleet.ImportedEvent, error) {
	at, err := r.time("created_at")
	if err != nil {
		return fleet.ImportedEvent{}, err
	}
	e := fleet.ImportedEvent{Event: fleet.Event{ID: r.text("id"), At: at, Message: im.text(r, what, "message")}, Order: r.number("rowid")}
	switch table {
	case "status_updates":
		e.Kind, e.State, e.Metadata = fleet.KindStatus, fleet.State(r.text("state")), im.metadata(r, what)
	case "errors":
		e.Kind, e.Severity, e.StackTrace = fleet.KindError, fleet.Severity(r.text("severity")), im.text(r, what, "stack_trace")
	default:
		e.Kind, e.Call = fleet.KindToolCall, fleet.ToolCall{Name: r.text("tool_name"), Status: fleet.CallStatus(r.text("status")), ParentSpanID: r.text("parent_span_id")}
		if r.optional("input_summary") != nil {
			e.Call.Input = new(im.text(r, what, "input_summary"))
		}
		if r.optional("output_summary") != nil {
			e.Call.Output = new(im.text(r, what, "output_summary"))
		}
		if ms := r.number("duration_ms"); ms < 0 {
			im.note("%s: its duration, which is below 0", what)
		} else if r.optional("duration_ms") != nil {
			e.Call.DurationMS = &ms
		}
	}
	if err := e.Validate(); err != nil {
		return e, refusal(err.Error())
	}
	return e, nil
}

// text cuts a column that is over Perch's limit, and says so, since the rest of its row is worth having.
func (im *importer) text(r row, what, column string) string {
	const limit, mark = fleet.MaxText / 2, " [cut on import]"
	whole := r.text(column)
	if len(whole) <= fleet.MaxText {
		return whole
	}
	im.note("%s: only the first %d KiB of the %d KiB in %s", what, limit>>10, len(whole)>>10, column)
	return text.FirstBytes(whole, limit) + mark
}

func (im *importer) metadata(r row, what string) json.RawMessage {
	text := json.RawMessage(r.text("metadata_json"))
	if len(text) > 0 && (len(text) > fleet.MaxMetadata || !json.Valid(text)) {
		im.note("%s: its metadata, which is not JSON of at most %d KiB", what, fleet.MaxMetadata>>10)
		return nil
	}
	return text
}
