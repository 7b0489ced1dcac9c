package fleet

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"slices"
	"time"

	"perch/shared/store/table"
)

// Consecutive tool calls and usage events of one write share an item, which has
// the keys of the last. An item for each would be most of what a batch or a trace costs.

const (
	// PackedCalls is how many events share one item at most.
	PackedCalls = 100
	// packedBytes bounds the texts of reported events in one item.
	packedBytes = 16 << 10
	// packedSpan bounds the time between the first and the last of them. A page of
	// history that begins inside an item reads again what else happened in that time.
	packedSpan = time.Minute
)

// packedEvent is an event's item: the event, and those that came just before it.
type packedEvent struct {
	Event
	Before []earlierEvent `json:"before,omitempty"`
}

// earlierEvent is what sets an event apart from the last of its item.
type earlierEvent struct {
	// ID is empty for an observed call, whose id no receipt has told.
	ID string `json:"id,omitempty"`
	// Micros is how long before the last event it happened.
	Micros int64 `json:"t"`
	// Kind is empty for a tool call.
	Kind Kind `json:"kind,omitempty"`
	ToolCall
	Metadata  json.RawMessage `json:"metadata,omitempty"`
	PrivateTo string          `json:"private_to,omitempty"`
	Model     string          `json:"model,omitempty"`
	Usage     Usage           `json:"usage,omitzero"`
}

// pack is the events of an edit that wait for their item.
type pack struct {
	events []Event
	// last is the number of the last, and bytes the size of their texts.
	last  int64
	bytes int
}

func (e Event) textBytes() int {
	return len(e.Call.Name) + len(valueOf(e.Call.Input)) + len(valueOf(e.Call.Output)) + len(e.Metadata)
}

// packable reports whether an event may share an item. One that is ever read by its id may not.
func (e *edit) packable(event Event) bool {
	if e.observes {
		return event.Kind == KindToolCall && event.Usage == (Usage{})
	}
	return (event.Kind == KindToolCall || event.Kind == KindUsage) && event.Author == ""
}

// fitsPack reports whether an event can follow those that wait for their item.
func (e *edit) fitsPack(event Event) bool {
	waiting := e.pack.events
	if len(waiting) == 0 || e.observes {
		return len(waiting) < PackedCalls
	}
	inOrder := event.ID > waiting[len(waiting)-1].ID
	return inOrder && len(waiting) < PackedCalls && event.At.Sub(waiting[0].At) <= packedSpan && e.pack.bytes+event.textBytes() <= packedBytes
}

// store adds the run's latest event to the write.
func (e *edit) store(event Event) {
	if !e.packable(event) {
		e.storePack()
		e.ops = append(e.ops, e.config.putEvent(e.agent.Workspace, event, e.run.Internal.Events, e.now))
		return
	}
	if !e.fitsPack(event) {
		e.storePack()
	}
	if e.observes {
		event.Call.InputHash = "" // it has served to find loops
	}
	e.pack = pack{events: append(e.pack.events, event), last: e.run.Internal.Events, bytes: e.pack.bytes + event.textBytes()}
}

// putEvent stores an event, which has a number in its run, in an item of its own.
func (c Config) putEvent(workspace string, event Event, number int64, received time.Time) table.Op {
	return table.Overwrite(c.encode(event.keys(workspace, ordinal(number), received), event))
}

// storePack adds the events that wait for their item.
func (e *edit) storePack() {
	events, number := e.pack.events, e.pack.last
	e.pack = pack{}
	if len(events) == 0 {
		return
	}
	last := events[len(events)-1]
	if len(events) == 1 {
		e.ops = append(e.ops, e.config.putEvent(e.agent.Workspace, last, number, e.now))
		return
	}

	packed := packedEvent{Event: last}
	for _, event := range events[:len(events)-1] {
		earlier := earlierEvent{
			Micros: last.At.Sub(event.At).Microseconds(), ToolCall: event.Call,
			Metadata: event.Metadata, PrivateTo: event.PrivateTo, Model: event.Model, Usage: event.Usage,
		}
		if !e.observes {
			earlier.ID = event.ID
		}
		if event.Kind != KindToolCall {
			earlier.Kind = event.Kind
		}
		packed.Before = append(packed.Before, earlier)
	}
	if slices.ContainsFunc(events, func(event Event) bool { return event.Kind == KindToolCall }) {
		last.Kind = KindToolCall // the item belongs in the lists of calls
	}
	item := last.keys(e.agent.Workspace, ordinal(number), e.now)
	item.Data = table.Pack(packed)
	e.ops = append(e.ops, table.Overwrite(item))
}

// events returns the events of the item, oldest first.
func (p packedEvent) events() []Event {
	events := make([]Event, 0, len(p.Before)+1)
	for i, earlier := range p.Before {
		event := Event{
			ID: earlier.ID, Kind: cmp.Or(earlier.Kind, KindToolCall), At: p.At.Add(-time.Duration(earlier.Micros) * time.Microsecond),
			AgentID: p.AgentID, AgentName: p.AgentName, RunID: p.RunID,
			Call: earlier.ToolCall, Metadata: earlier.Metadata, PrivateTo: earlier.PrivateTo,
			Model: earlier.Model, Usage: earlier.Usage, Announced: earlier.Usage != (Usage{}),
		}
		if event.ID == "" {
			event.ID = uuid7(event.At, uint64(i), crc32.ChecksumIEEE([]byte(p.ID)))
		}
		events = append(events, event)
	}
	return append(events, p.Event)
}

func eventsIn(it table.Item) ([]Event, error) {
	packed, err := table.Decode[packedEvent](it)
	return packed.events(), err
}
