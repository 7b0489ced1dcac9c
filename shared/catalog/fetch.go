package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"perch/shared/store/table"
)

const (
	// wholeEvery is how often a source is read from the start, which also finds
	// the servers that it removed without a trace.
	wholeEvery = 7 * 24 * time.Hour
	// clockSlack allows for a source whose clock is behind Perch's.
	clockSlack = 10 * time.Minute
	// maxRows and maxPages end a list that has no end.
	maxRows, maxPages = 300_000, 20_000

	// A pass saves its place this often, or after this many changes.
	saveEvery, saveChanges = 2 * time.Second, 5000

	// A page is asked for this many times if the source fails, or throttles.
	failedTries, throttledTries = 3, 10
	// firstPause doubles with each try, where the source names no time.
	firstPause = 200 * time.Millisecond
	// A turn sits out a pause of up to shortPause. No source gets more than longestPause.
	shortPause, longestPause = time.Minute, 24 * time.Hour
)

// A pass is one reading of a source, from its first page to its last.
type pass struct {
	StartedAt time.Time `json:"started_at"`
	// Since is zero when the whole list is read.
	Since     time.Time `json:"since,omitzero"`
	Newest    time.Time `json:"newest,omitzero"`
	Cursor    string    `json:"cursor,omitempty"`
	Pages     int       `json:"pages,omitempty"`
	Rows      int       `json:"rows,omitempty"`
	Malformed int       `json:"malformed,omitempty"`
	Parts     []string  `json:"parts,omitempty"`
	// Landmark is the cursor of the last page whose number was a power of two.
	// A cycle of any length comes back to it, as in Brent's algorithm.
	Landmark string    `json:"landmark,omitempty"`
	Tries    int       `json:"tries,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

func (held *sourceState) nextPass(source Source, now time.Time) *pass {
	p := &pass{StartedAt: now}
	if held.Address == table.Hash(source.Address()) && now.Sub(held.WholeAt) < wholeEvery {
		p.Since = held.Since
	}
	return p
}

// advance moves past a page, or says why the list cannot be trusted to end.
func (p *pass) advance(page Page) error {
	p.Pages, p.Tries, p.RetryAt = p.Pages+1, 0, time.Time{}
	p.Rows += len(page.Changes) + page.Malformed
	p.Malformed += page.Malformed
	if page.Newest.After(p.Newest) {
		p.Newest = page.Newest
	}
	switch {
	case page.Next != "" && (page.Next == p.Cursor || page.Next == p.Landmark):
		return fmt.Errorf("it repeated a cursor on page %d", p.Pages)
	case p.Rows > maxRows || p.Pages > maxPages:
		return fmt.Errorf("its list is past the limit of %d rows or %d pages", maxRows, maxPages)
	case page.Next == "" && p.Since.IsZero() && p.Malformed > 0 && p.Malformed == p.Rows:
		return fmt.Errorf("none of its %d rows could be read", p.Rows)
	}
	p.Cursor = page.Next
	if p.Pages&(p.Pages-1) == 0 {
		p.Landmark = page.Next
	}
	return nil
}

// postpone sets the time of the next try, or returns err if there is to be none.
func (p *pass) postpone(err error, now time.Time) error {
	busy, ok := errors.AsType[*Busy](err)
	p.Tries++
	if !ok || p.Tries >= throttledTries || p.Tries >= failedTries && !busy.Throttled {
		return err
	}
	pause := max(busy.RetryAt.Sub(now), firstPause<<(p.Tries-1))
	p.RetryAt = now.Add(min(pause, longestPause))
	return nil
}

// fetch takes a source's pass as far as it can go for now. The source's own
// failure is recorded, and is no error of the turn.
func (t *turn) fetch(ctx context.Context, source Source) error {
	held := t.Sources[source.Name()]
	for held.Pass != nil {
		if pause := held.Pass.RetryAt.Sub(t.now()); pause > min(shortPause, max(t.timeLeft(), 0)) {
			if pause <= shortPause {
				return errOutOfTime
			}
			return nil
		} else if pause > 0 {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(pause):
			}
		}
		// The state must never be ahead of the blobs, so the work is on a copy.
		p := *held.Pass
		changes, ended, failure := t.readPages(ctx, source, &p)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failure == nil && len(changes) > 0 {
			key, err := t.writePart(ctx, source.Name(), changes)
			if err != nil {
				return err
			}
			p.Parts = append(p.Parts, key)
		}
		held.Pass = &p
		if failure != nil {
			t.config.Log.Warn("catalog source failed", "source", source.Name(), "err", failure)
			held.Pass, held.Error = nil, failure.Error()
		} else if ended {
			t.Dirty = t.Dirty || len(p.Parts) > 0 || p.Since.IsZero()
			held.adopt(source, t.now())
		}
		if err := t.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// readPages reads until it is time to save, to pause or to stop.
func (t *turn) readPages(ctx context.Context, source Source, p *pass) (changes []Change, ended bool, failure error) {
	for start := t.now(); len(changes) < saveChanges && t.now().Sub(start) < saveEvery; {
		page, err := source.Page(ctx, p.Since, p.Cursor)
		if err != nil {
			return changes, false, p.postpone(err, t.now())
		}
		changes = append(changes, page.Changes...)
		if err := p.advance(page); err != nil || page.Next == "" {
			return changes, true, err
		}
	}
	return changes, false, nil
}

// adopt makes a finished pass part of the last good copy.
func (held *sourceState) adopt(source Source, now time.Time) {
	p := held.Pass
	if p.Since.IsZero() {
		*held = sourceState{Address: table.Hash(source.Address()), WholeAt: now, Entries: held.Entries}
	}
	held.Parts, held.Malformed = append(held.Parts, p.Parts...), held.Malformed+p.Malformed
	held.Pass, held.Error, held.SyncedAt = nil, "", now
	// A row that changed after its page was read may be older than the newest seen.
	since := p.Newest
	if safe := p.StartedAt.Add(-clockSlack); since.After(safe) {
		since = safe
	}
	if since.After(held.Since) {
		held.Since = since
	}
}
