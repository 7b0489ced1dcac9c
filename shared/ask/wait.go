package ask

import (
	"context"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	// PollEvery is the time between a waiter's reads. The answer may reach another
	// instance, and then only the table tells of it.
	PollEvery = 250 * time.Millisecond
	// replyReserve is the end of a request's time that a wait leaves for the reply.
	replyReserve = 2 * time.Second
)

// Get returns a question as it is now. It writes nothing.
func (s *Service) Get(ctx context.Context, by access.Principal, id string) (Question, error) {
	q, _, err := s.readFor(ctx, by, id)
	return q, err
}

// readFor is read for a principal, who does not find a question that they may not see.
func (s *Service) readFor(ctx context.Context, by access.Principal, id string) (q Question, stale bool, err error) {
	q, stale, err = s.read(ctx, by.Workspace, id)
	if err != nil {
		return Question{}, false, err
	}
	visible, err := s.maySee(ctx, by, q)
	if err != nil {
		return Question{}, false, err
	}
	if !visible {
		return Question{}, false, errNoQuestion
	}
	return q, stale, nil
}

// Wait returns a question once it is no longer pending, or as it is after a time
// of at most MaxWait. Its asker gets the answer as it was typed, and has thereby
// collected it. An approved call is collected only by Spend.
func (s *Service) Wait(ctx context.Context, by access.Principal, id string, d time.Duration) (Question, error) {
	end := time.Now().Add(min(d, MaxWait))
	if deadline, ok := ctx.Deadline(); ok && deadline.Add(-replyReserve).Before(end) {
		end = deadline.Add(-replyReserve)
	}
	changed, stopWaiting := s.waiters.add(id)
	defer stopWaiting()
	for {
		q, stale, err := s.readFor(ctx, by, id)
		switch {
		case err != nil:
			return Question{}, err
		case q.Status != Pending && q.parties().askedBy(by):
			return s.collect(ctx, q, stale)
		case q.Status != Pending || !time.Now().Before(end):
			return q, nil
		}
		select {
		case <-ctx.Done():
			return Question{}, ctx.Err()
		case <-s.waitsEnded:
			return q, nil
		case <-changed:
		case <-time.After(min(PollEvery, time.Until(end))):
		}
	}
}

// EndWaits makes each Wait return at once, so that a process can end. It may be called only once.
func (s *Service) EndWaits() { close(s.waitsEnded) }

// collect hands a closed question to its asker. It also stores an expiry that
// the job has yet to, so that the run is working again when its agent is.
func (s *Service) collect(ctx context.Context, q Question, stale bool) (_ Question, err error) {
	// The admins' answer stands for every run, until it lapses.
	collectable := func(q Question) bool { return !q.Internal.Finished && !q.Spendable() && q.Kind.holdsRun() }
	if stale || collectable(q) {
		q, err = s.update(ctx, q.Workspace, q.ID, func(q *Question) ([]table.Op, error) {
			if q.Status != Pending && collectable(*q) {
				q.Internal.Finished = true
			}
			return nil, nil
		})
		if err != nil {
			return Question{}, fmt.Errorf("collect answer: %w", err)
		}
	}
	if !q.Internal.Masked {
		return q, nil
	}
	items, err := s.Table.Get(ctx, q.replyKey())
	if err != nil {
		return Question{}, fmt.Errorf("read answer: %w", err)
	}
	if !items[0].Exists() {
		return Question{}, fault.Conflict("The answer of %s held a secret, and is no longer kept. Ask again", q.AnsweredBy)
	}
	exact, err := unseal[exactReply](ctx, s.Vault, items[0])
	q.Answer, q.Note = exact.Answer, exact.Note
	return q, err
}
