package hook

import (
	"context"
	"io"
	"time"

	"perch/localdev/coding"
)

// OpenAt is Open with the test's clock, and with waits that no busy machine outlasts.
func OpenAt(stateDir string, now func() time.Time) *Store {
	s := Open(stateDir)
	s.now, s.waits = now, waits{input: time.Minute, answer: time.Minute, all: 3 * time.Minute}
	return s
}

// Flush is one round of a sender.
func (s *Store) Flush(ctx context.Context, destination string, deliver Deliver) error {
	return s.FlushTo(ctx, destination, Perch{Deliver: deliver})
}

// FlushTo is Flush for a sender that may also ask about a run.
func (s *Store) FlushTo(ctx context.Context, destination string, perch Perch) error {
	return s.flush(ctx, destination, perch)
}

// SpoolDir is where a destination's reports wait.
func (s *Store) SpoolDir(destination string) string { return s.spool(destination).dir }

// GiveUpAfter shortens the waits for the input and for Perch.
func (s *Store) GiveUpAfter(input, answer time.Duration) {
	s.waits.input, s.waits.answer = input, answer
}

// Follow is one round of a sender's following, and returns how many sessions are left to follow.
func (s *Store) Follow(ctx context.Context, destination string, perch Perch) (left int, err error) {
	f := follower{Store: s, destination: destination, perch: perch, pause: func(context.Context, time.Duration) bool { return true }}
	err = f.visitAll(ctx)
	f.questions.Wait()
	return len(s.spool(destination).followed()), err
}

// ReadFields and MaxString are for the tests of the input's scanner.
func ReadFields(input io.Reader, wait time.Duration) (coding.Fields, error) {
	fields, _, err := readFields(input, wait)
	return fields, err
}

// WithdrawOrphans is the sender's round over the questions of hooks that were killed.
func (s *Store) WithdrawOrphans(ctx context.Context, destination string, inbox Inbox) {
	s.spool(destination).withdrawOrphans(ctx, func() (Inbox, error) { return inbox, nil })
}

const MaxString = maxString
