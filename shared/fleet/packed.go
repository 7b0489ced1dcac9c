package fleet

import (
	"context"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// PackedCalls is how many consecutive tool calls of an Observation share one
// item, which has the keys of the last. An item for each would be most of what
// a trace costs.
const PackedCalls = 100

// packedEvent is an event's item: the event, and the calls that came just before it.
type packedEvent struct {
	Event
	Before []packedCall `json:"before,omitempty"`
}

type packedCall struct {
	// Micros is how long before the item's own event the call ended.
	Micros int64 `json:"t"`
	ToolCall
}

// store adds the item of the run's latest event to the write.
func (e *edit) store(event Event) {
	if !e.packs || event.Kind != KindToolCall || event.Usage != (Usage{}) {
		e.storeCalls()
		e.ops = append(e.ops, table.Overwrite(event.item(e.agent.Workspace, ordinal(e.run.Internal.Events), e.now)))
		return
	}
	e.calls, e.lastCall = append(e.calls, event), e.run.Internal.Events
	if len(e.calls) == PackedCalls {
		e.storeCalls()
	}
}

// storeCalls adds the calls that wait for their item.
func (e *edit) storeCalls() {
	if len(e.calls) == 0 {
		return
	}
	packed := packedEvent{Event: e.calls[len(e.calls)-1]}
	packed.Call.InputHash = "" // it has served to find loops
	for _, event := range e.calls[:len(e.calls)-1] {
		event.Call.InputHash = ""
		packed.Before = append(packed.Before, packedCall{Micros: packed.At.Sub(event.At).Microseconds(), ToolCall: event.Call})
	}
	item := packed.item(e.agent.Workspace, ordinal(e.lastCall), e.now)
	item.Data = table.Pack(packed)
	e.ops, e.calls = append(e.ops, table.Overwrite(item)), nil
}

// eventsIn returns the events of an item, oldest first.
func eventsIn(it table.Item) ([]Event, error) {
	packed, err := table.Decode[packedEvent](it)
	events := make([]Event, 0, len(packed.Before)+1)
	for i, call := range packed.Before {
		event := packed.Event
		event.At, event.Call = packed.At.Add(-time.Duration(call.Micros)*time.Microsecond), call.ToolCall
		event.ID = uuid7(event.At, uint64(i), crc32.ChecksumIEEE([]byte(packed.ID)))
		events = append(events, event)
	}
	return append(events, packed.Event), err
}

// placedEvent is an event with its position in a list. That is its item's or, if
// the item has older events, the item's, a tilde and the number of those.
type placedEvent struct {
	Event
	position string
}

// readEvents reads a page of the events that queries select, which all run backwards.
func (s *Service) readEvents(ctx context.Context, by access.Principal, r paging.Request, queries ...table.Query) (paging.Of[Event], error) {
	after, err := r.Position()
	if err != nil {
		return paging.Of[Event]{}, err
	}
	begun, count, _ := strings.Cut(after, "~")
	left, _ := strconv.Atoi(count) // zero for a cursor that is not inside an item
	items, positionOf := paging.Items(ctx, s.table, r, queries...)
	placed := inBatches(items, 1, func(items []table.Item) ([]placedEvent, error) {
		position := positionOf(items[0])
		events, err := eventsIn(items[0])
		if position == begun {
			events = events[:min(max(left, 0), len(events))]
		}
		var placed []placedEvent
		for i := len(events) - 1; i > 0; i-- {
			placed = append(placed, placedEvent{Event: events[i], position: position + "~" + strconv.Itoa(i)})
		}
		if len(events) > 0 {
			placed = append(placed, placedEvent{Event: events[0], position: position})
		}
		return placed, err
	})
	return paging.Take(r, placed, func(p placedEvent) string { return p.position }, func(p placedEvent) (Event, bool, error) {
		return p.seenBy(by), true, nil
	})
}
