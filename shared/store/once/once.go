// Package once runs a request's work one time, however many copies of the
// request arrive and at whichever instances, and gives each copy the first
// one's answer. An answer may hold a secret, so it is stored encrypted under a
// key that only a copy of the request yields. What makes two requests the same
// is left to the caller.
package once

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

const (
	// Remembered is how long a repeat is known for one.
	Remembered = 7 * 24 * time.Hour
	// Answered is how long a repeat gets the first answer.
	Answered = 10 * time.Minute
	// longestWork is a little under the time that a request has. A claim that
	// is this old and has no answer belongs to a request that was cut off.
	longestWork = 28 * time.Second
	pollEvery   = 100 * time.Millisecond
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("once", kind.List{
	{Name: "sent form", PK: "ONCE#{hash}", SK: claimSK, Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "form's answer", PK: "ONCE#{hash}", SK: answerSK + "{part}", Backup: kind.HostOnly, Retention: kind.Temporary},
})

const (
	claimSK  = "CLAIM"
	answerSK = "ANSWER#"
)

// ErrNoAnswer refuses a repeat whose first answer has expired or was never stored.
var ErrNoAnswer = fault.Conflict("This form was already sent, so it was not sent again. Reload the page to see whether it took effect.")

// Store keeps which requests have arrived, and their answers of type T.
type Store[T any] struct {
	table table.Table
	now   func() time.Time
	log   *slog.Logger
}

// New returns the store.
func New[T any](t table.Table, now func() time.Time, log *slog.Logger) *Store[T] {
	return &Store[T]{table: t, now: now, log: log}
}

// claim says that a request's work has begun.
type claim struct {
	At time.Time `json:"at"`
}

// Do runs work unless the same request has arrived before. A repeat waits for
// the first one's answer. request must be too hard to guess for a reader of the
// table. If work says that its answer is not final, a repeat runs it again.
func (s *Store[T]) Do(ctx context.Context, request string, work func() (answer T, final bool)) (T, error) {
	var none T
	box := boxOf(request)
	mine := table.Put(table.Item{Key: box.claimKey(), Expires: s.now().Add(Remembered)}.With(claim{At: s.now()}))
	for range longestWork / pollEvery {
		err := s.table.Write(ctx, mine)
		if err == nil {
			return s.run(ctx, box, work), nil
		}
		if !errors.Is(err, table.ErrConflict) {
			return none, fmt.Errorf("claim request: %w", err)
		}
		first, item, err := table.Load[claim](ctx, s.table, box.claimKey())
		if err != nil {
			return none, fmt.Errorf("load claim: %w", err)
		}
		if item.Version == mine.Item.Version { // a retried write met its own success
			return s.run(ctx, box, work), nil
		}
		if item.Exists() {
			answer, found, err := s.answerTo(ctx, box, first)
			if found || err != nil {
				return answer, err
			}
		}
		select {
		case <-ctx.Done():
			return none, ErrNoAnswer
		case <-time.After(pollEvery):
		}
	}
	return none, ErrNoAnswer
}

// run does the work. Its answer is due to the caller even if it cannot be stored.
func (s *Store[T]) run(ctx context.Context, box box, work func() (T, bool)) T {
	answer, final := work()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	var err error
	if final {
		err = box.write(ctx, s.table, table.Encode(answer), s.now().Add(Answered))
	} else {
		err = s.table.Write(ctx, table.Remove(box.claimKey()))
	}
	if err != nil {
		s.log.Warn("store a form's answer", "err", err)
	}
	return answer
}

// answerTo finds nothing, with no error, while the first request may still be at work.
func (s *Store[T]) answerTo(ctx context.Context, box box, first claim) (answer T, found bool, err error) {
	age := s.now().Sub(first.At)
	if age >= Answered {
		return answer, false, ErrNoAnswer
	}
	data, err := box.read(ctx, s.table)
	switch {
	case err != nil:
		return answer, false, fmt.Errorf("load answer: %w", err)
	case data == nil && age >= longestWork:
		return answer, false, ErrNoAnswer
	case data == nil:
		return answer, false, nil
	}
	answer, err = table.Decode[T](table.Item{Data: data})
	return answer, true, err
}
