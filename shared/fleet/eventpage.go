package fleet

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"perch/shared/access"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// A list of events is read an item at a time, and an item may hold earlier events
// that belong between those of other items. They wait until the list has come to them.

// eventPlace orders an event in a list.
type eventPlace struct {
	// position is what an item of the event alone would have, or else that of its item.
	position string
	// index counts the events before it in its item.
	index int
}

func (p eventPlace) compare(other eventPlace) int {
	return cmp.Or(strings.Compare(p.position, other.position), cmp.Compare(p.index, other.index))
}

type placedEvent struct {
	Event
	eventPlace
	// item is its item's position.
	item string
	// resume, unless empty, is the position of the first item that has events after this one in the list.
	resume string
}

// cursor leads to the events after this one.
func (p placedEvent) cursor() string {
	if p.resume == "" {
		return p.position
	}
	return p.resume + " " + p.position + " " + strconv.Itoa(p.index)
}

// shownThrough returns the place of the last event of the page before, if that ended inside an item.
func shownThrough(cursor string) (last eventPlace, inside bool) {
	parts := strings.Split(cursor, " ")
	if len(parts) != 3 {
		return eventPlace{}, false
	}
	index, err := strconv.Atoi(parts[2])
	return eventPlace{position: parts[1], index: index}, err == nil
}

// readEvents reads a page of the events that queries select, which all run
// backwards. Only a run's timeline has usage.
func (s *Service) readEvents(ctx context.Context, by access.Principal, r paging.Request, queries ...table.Query) (paging.Of[Event], error) {
	after, err := r.Position()
	if err != nil {
		return paging.Of[Event]{}, err
	}
	shown, inside := shownThrough(after)
	timeline := queries[0].Index == table.ByA
	items, positionOf := paging.Items(ctx, s.table, r, queries...)
	return paging.Take(r, placeEvents(items, positionOf), placedEvent.cursor, func(p placedEvent) (Event, bool, error) {
		isNew := !inside || p.compare(shown) < 0
		return p.seenBy(by), isNew && (timeline || p.Kind != KindUsage), nil
	})
}

// placeEvents yields the events of items, both in descending order.
func placeEvents(items iter.Seq2[table.Item, error], positionOf func(table.Item) string) iter.Seq2[placedEvent, error] {
	return func(yield func(placedEvent, error) bool) {
		var waiting []placedEvent // in ascending order
		yieldDownTo := func(position string) bool {
			for len(waiting) > 0 && waiting[len(waiting)-1].position >= position {
				next := waiting[len(waiting)-1]
				waiting = waiting[:len(waiting)-1]
				for _, other := range waiting {
					next.resume = max(next.resume, other.item)
				}
				if !yield(next, nil) {
					return false
				}
			}
			return true
		}
		for it, err := range items {
			var packed packedEvent
			if err == nil {
				packed, err = table.Decode[packedEvent](it)
			}
			if err != nil {
				yield(placedEvent{}, err)
				return
			}
			position := positionOf(it)
			if !yieldDownTo(position) {
				return
			}
			waiting = append(waiting, packed.placed(position)...)
			slices.SortFunc(waiting, func(a, b placedEvent) int { return a.compare(b.eventPlace) })
			if !yieldDownTo(position) {
				return
			}
		}
		yieldDownTo("")
	}
}

// placed returns the events of an item that has a position in a list.
func (p packedEvent) placed(position string) []placedEvent {
	// The position ends in the event's id in all lists but a timeline, where an item's events are consecutive.
	start, byID := strings.CutSuffix(position, p.ID)
	placed := make([]placedEvent, len(p.Before)+1)
	for i, event := range p.events() {
		placed[i] = placedEvent{Event: event, eventPlace: eventPlace{position: position, index: i}, item: position}
		if byID && i < len(p.Before) && p.Before[i].ID != "" {
			placed[i].position = start + event.ID
		}
	}
	return placed
}
