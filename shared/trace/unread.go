package trace

import (
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/base/redact"
	"perch/shared/store/table"
)

// Unread is what one service sent in an export that Perch could make nothing of.
type Unread struct {
	// Service is empty for a sender that gave no name.
	Service string `json:"service,omitempty"`
	// Record says what came, such as "span", and Count how many. Example is the name of one, if it had any.
	Record  string `json:"record"`
	Count   int    `json:"count"`
	Example string `json:"example,omitempty"`
	// Advice says, in whole sentences, why they were of no use and what to do.
	Advice string `json:"advice"`
	// TraceID is that of the Example, if it is a span.
	TraceID string    `json:"trace,omitempty"`
	At      time.Time `json:"at"`
}

const (
	// unreadShownFor is how long after its last such export a service is named.
	unreadShownFor = 24 * time.Hour
	// understoodFor is how long a service that Perch has understood may send anything without being named.
	understoodFor = 30 * 24 * time.Hour
	// Each note is written at most this often, so that most exports cost one read.
	unreadEvery, understoodEvery = 10 * time.Minute, 24 * time.Hour
	// maxUnread is how many services are read for the dashboard.
	maxUnread = 20
)

func unreadPK(workspace string) string { return workspace + "#UNREAD" }

// readNotes returns the items of a service's unread export and of its last understood one.
func (s *Service) readNotes(ctx context.Context, workspace, service string) (unread, understood table.Item, err error) {
	name := table.Hash(service)
	items, err := s.table.Get(ctx, table.Key{PK: unreadPK(workspace), SK: name}, table.Key{PK: workspace + "#UNDERSTOOD", SK: name})
	if err != nil {
		return table.Item{}, table.Item{}, err
	}
	return items[0], items[1], nil
}

// NoteUnread has the dashboard name a service whose export was of no use, unless
// others of its exports are: an agent's service also has plain requests and logs.
func (s *Service) NoteUnread(ctx context.Context, workspace string, u Unread) error {
	now := s.now()
	unread, understood, err := s.readNotes(ctx, workspace, u.Service)
	if err != nil {
		return fmt.Errorf("note an unread export: %w", err)
	}
	if understood.Expires.After(now) || unread.Expires.After(now.Add(unreadShownFor-unreadEvery)) {
		return nil
	}
	u.At, u.Service, u.Example = now, redact.Text(u.Service), redact.Text(u.Example)
	unread.Expires = now.Add(unreadShownFor)
	if err := s.table.Write(ctx, table.Overwrite(unread.With(u))); err != nil {
		return fmt.Errorf("note an unread export: %w", err)
	}
	return nil
}

// NoteUnderstood says that a service has sent what Perch can read, which ends its notice.
func (s *Service) NoteUnderstood(ctx context.Context, workspace, service string) error {
	now := s.now()
	unread, understood, err := s.readNotes(ctx, workspace, service)
	if err != nil {
		return fmt.Errorf("note an understood export: %w", err)
	}
	if !unread.Exists() && understood.Expires.After(now.Add(understoodFor-understoodEvery)) {
		return nil
	}
	understood.Expires = now.Add(understoodFor)
	if err := s.table.Write(ctx, table.Overwrite(understood.With(struct{}{})), table.Remove(unread.Key)); err != nil {
		return fmt.Errorf("note an understood export: %w", err)
	}
	return nil
}

// Unread lists the services whose exports Perch has lately made nothing of, the latest first.
func (s *Service) Unread(ctx context.Context, workspace string) (shown []Unread, err error) {
	found, err := s.table.Query(ctx, table.Query{PK: unreadPK(workspace), Limit: maxUnread})
	if err != nil {
		return nil, fmt.Errorf("list unread exports: %w", err)
	}
	now := s.now()
	notes, err := table.DecodeAll[Unread](slices.DeleteFunc(found.Items, func(it table.Item) bool { return !it.Expires.After(now) }))
	if err != nil {
		return nil, fmt.Errorf("list unread exports: %w", err)
	}
	for _, note := range notes {
		waits := true
		if note.TraceID != "" { // the trace may since have turned out to be an agent's
			_, waits, err = s.peek(ctx, ref{workspace: workspace, id: note.TraceID})
			if err != nil {
				return nil, fmt.Errorf("list unread exports: %w", err)
			}
		}
		if waits {
			shown = append(shown, note)
		}
	}
	slices.SortStableFunc(shown, func(a, b Unread) int { return b.At.Compare(a.At) })
	return shown, nil
}
